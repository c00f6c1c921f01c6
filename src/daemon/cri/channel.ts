/** Unary gRPC calls on a Unix socket. The connection is made again whenever it is lost. */
import { type ClientHttp2Session, connect, constants, type IncomingHttpHeaders } from "node:http2";
import { createConnection } from "node:net";
import { unescape } from "node:querystring";
import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { Clock } from "#kube/time";
import { RuntimeUnreachable } from "#workload/agent/runtime";
import { ClippedMessage } from "./clipped-message.ts";

export const GRPC = { deadlineExceeded: 4, notFound: 5, unimplemented: 12, unavailable: 14 } as const;

export const GRPC_HEADERS = { ":method": "POST", "content-type": "application/grpc", te: "trailers" } as const;

export const FRAME_HEADER = 5;
/** A connection has only so many stream IDs. Calls under way finish on the old one. */
const CALLS_PER_CONNECTION = 2 ** 24;
const LARGEST_REPLY = 16 * 2 ** 20;

/** The runtime's own verdict on a call. */
class GrpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** The connection stands, but the call got no answer in time. */
export class Silence extends RuntimeUnreachable {}

export function hasStatus(error: unknown, code: number): boolean {
  return error instanceof GrpcError && error.code === code;
}

export interface CallOptions {
  /** With no answer by then, the runtime counts as unreachable. */
  readonly seconds?: number;
  readonly signal?: AbortSignal;
  /** Keep only this many bytes of each field of the reply, which may then be of any size. */
  readonly keep?: number;
  /** The version of CRI; `v1` unless given. */
  readonly api?: string;
}

export function frame(body: Uint8Array): Buffer {
  const header = Buffer.alloc(FRAME_HEADER);
  header.writeUInt32BE(body.length, 1);
  return Buffer.concat([header, body]);
}

export class Channel {
  private session?: ClientHttp2Session;
  private calls = 0;

  constructor(
    readonly socket: string,
    private readonly clock: Clock,
  ) {}

  async call<In extends DescMessage, Out extends DescMessage>(
    { parent, name, input, output }: DescMethodUnary<In, Out>,
    request: MessageInitShape<In>,
    options: CallOptions,
  ): Promise<MessageShape<Out>> {
    const path = `/runtime.${options.api ?? "v1"}.${parent.name}/${name}`;
    return fromBinary(output, await this.send(path, toBinary(input, create(input, request)), options));
  }

  close(): void {
    this.session?.destroy();
  }

  private send(path: string, request: Uint8Array, { seconds, signal, keep }: CallOptions): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const stream = this.open().request({ ...GRPC_HEADERS, ":path": path });
      const reply = new ClippedMessage(keep);
      let [received, ending]: [number, IncomingHttpHeaders] = [0, {}];
      const unreachable = (why: string, Kind = RuntimeUnreachable): Error =>
        new Kind(`no answer from the container runtime at ${this.socket}: ${why}`);
      const finish = (error?: Error): void => {
        stopTimer?.();
        signal?.removeEventListener("abort", abort);
        stream.close(constants.NGHTTP2_CANCEL);
        if (error) reject(error);
        else resolve(reply.kept.finish());
      };
      const abort = (): void => finish(new Error("the call was cancelled"));
      const stopTimer =
        seconds === undefined
          ? undefined
          : this.clock.after(seconds * 1000, () => finish(unreachable(`silent for ${seconds} s`, Silence)));
      signal?.addEventListener("abort", abort);
      // A refusal has its status in the first headers, and no trailers.
      for (const event of ["response", "trailers"])
        stream.on(event, (fields: IncomingHttpHeaders) => (ending = fields));
      stream.on("data", (chunk: Buffer) => {
        try {
          reply.push(chunk.subarray(Math.max(FRAME_HEADER - received, 0)));
          received += chunk.length;
          if (keep === undefined && received > LARGEST_REPLY) throw new Error("it is over 16 MiB");
        } catch (cause) {
          finish(new Error(`cannot read the runtime's reply to ${path}`, { cause }));
        }
      });
      stream.on("error", (error: Error) =>
        finish(unreachable((error.cause instanceof Error ? error.cause : error).message)),
      );
      stream.on("close", () => {
        const code = Number(ending["grpc-status"] ?? GRPC.unavailable);
        const message = unescape(String(ending["grpc-message"] ?? "the connection was lost"));
        // containerd serves before it has loaded its containers, and says so with no code of its own.
        if (code === GRPC.unavailable || message === "server is not initialized yet") finish(unreachable(message));
        else if (code !== 0) finish(new GrpcError(code, message));
        else finish(reply.complete ? undefined : unreachable("the reply was cut off"));
      });
      stream.end(frame(request));
    });
  }

  private open(): ClientHttp2Session {
    if (++this.calls % CALLS_PER_CONNECTION === 0) this.session?.close();
    if (!this.session || this.session.closed || this.session.destroyed) {
      // Each call hears of a failure through its own stream.
      this.session = connect("http://localhost", { createConnection: () => createConnection(this.socket) }).on(
        "error",
        () => undefined,
      );
    }
    return this.session;
  }
}
