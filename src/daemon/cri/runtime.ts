/** The container runtime over CRI v1. The numbers are those of the fields in Kubernetes' `api.proto`. */
import type { ContainerRuntime, Execution, Output, Pull, RuntimeContainer } from "../../workload/agent/runtime.ts";
import { type Channel, GRPC, hasStatus, Silence } from "./channel.ts";
import { type Field, type Message, mapField } from "./protobuf.ts";
import type { Sockets } from "./sockets.ts";

const RUNTIME = "/runtime.v1.RuntimeService";
const IMAGES = "/runtime.v1.ImageService";
const STATES = ["created", "running", "exited"] as const;
/** Seconds for a call that does no more than look something up, and for the runtime to act on a timeout of its own. */
const CALL_TIMEOUT = 30;
const REMEMBERED = 2048;

function split(container: string): [runtime: string, id: string] {
  const [runtime = "", id = ""] = container.split("://");
  return [runtime, id];
}

function containerOf(runtime: string, status: Message): RuntimeContainer {
  const annotations = status.map(13);
  const hash = Number.parseInt(annotations.get("io.kubernetes.container.hash") ?? "", 16);
  return {
    id: `${runtime}://${status.text(1)}`,
    state: STATES[Number(status.integer(3))] ?? "unknown",
    startedAt: Number(status.integer(5) / 1_000_000n),
    exitCode: Number(status.integer(7)),
    restartCount: Number(annotations.get("io.kubernetes.container.restartCount") ?? status.message(2).integer(2)),
    hash: Number.isNaN(hash) ? undefined : hash,
  };
}

export class CriRuntime implements ContainerRuntime {
  /** By ID. What we read of a status changes only with the state, which the list shows. */
  private readonly statuses = new Map<string, RuntimeContainer>();

  constructor(private readonly sockets: Sockets) {}

  knows(container: string): boolean {
    return this.sockets.named(split(container)[0]) !== undefined;
  }

  async containers(podUid: string, like?: string): Promise<ReadonlyMap<string, RuntimeContainer>> {
    const { name: runtime, channel } = this.runtimeOf(like);
    const filter = mapField(4, { "io.kubernetes.pod.uid": podUid });
    const listed = (await channel.call(`${RUNTIME}/ListContainers`, [[1, filter]], { seconds: CALL_TIMEOUT })).messages(
      1,
    );
    const oldestFirst = listed.sort((a, b) => Number(a.integer(7) - b.integer(7)));
    const found = new Map<string, RuntimeContainer>();
    for (const [name, container] of new Map(oldestFirst.map((each) => [each.message(3).text(1), each]))) {
      const id = container.text(1);
      let known = this.statuses.get(id);
      if (!known || known.state !== STATES[Number(container.integer(6))]) {
        const reply = await channel.call(`${RUNTIME}/ContainerStatus`, [[1, id]], { seconds: CALL_TIMEOUT });
        known = containerOf(runtime, reply.message(1));
        if (this.statuses.size >= REMEMBERED) this.statuses.clear();
        this.statuses.set(id, known);
      }
      found.set(name, known);
    }
    return found;
  }

  async stop(container: string, seconds: number): Promise<void> {
    const request: Field[] = [
      [1, split(container)[1]],
      [2, seconds],
    ];
    try {
      await this.runtimeOf(container).channel.call(`${RUNTIME}/StopContainer`, request, {
        seconds: seconds + 4 * CALL_TIMEOUT,
      });
    } catch (error) {
      if (!hasStatus(error, GRPC.notFound)) throw error;
    }
  }

  async exec({ container, command, seconds, keep }: Execution): Promise<Output | "timeout"> {
    const request: Field[] = [[1, split(container)[1]], ...command.map((word): Field => [2, word]), [3, seconds]];
    const { channel } = this.runtimeOf(container);
    try {
      const reply = await channel.call(`${RUNTIME}/ExecSync`, request, { seconds: seconds + CALL_TIMEOUT, keep });
      return { stdout: reply.bytes(1), stderr: reply.bytes(2), exitCode: Number(reply.integer(3)) };
    } catch (error) {
      if (hasStatus(error, GRPC.deadlineExceeded)) return "timeout";
      if (!(error instanceof Silence)) throw error;
      // A runtime may wait past its own timeout for a child that holds the output open. That is no outage if it
      // answers other calls, and a hook that counted as one would be run again for ever.
      await channel.call(`${RUNTIME}/Version`, [[1, "0.1.0"]], { seconds: CALL_TIMEOUT });
      return "timeout";
    }
  }

  async imageId(image: string, signal: AbortSignal): Promise<string | undefined> {
    const reply = await this.runtimeOf().channel.call(`${IMAGES}/ImageStatus`, [[1, [[1, image]]]], { signal });
    return reply.message(1).text(1) || undefined;
  }

  async pull({ image, login, labels, annotations }: Pull, signal: AbortSignal): Promise<string> {
    const request: Field[] = [
      [1, [[1, image]]],
      [
        2,
        login && [
          [1, login.username],
          [2, login.password],
        ],
      ],
      [3, [...mapField(6, labels), ...mapField(7, annotations)]],
    ];
    const reply = await this.runtimeOf().channel.call(`${IMAGES}/PullImage`, request, { signal });
    // Some runtimes answer with a name and a digest rather than the ID.
    return (await this.imageId(image, signal)) ?? reply.text(1);
  }

  private runtimeOf(container?: string): { name: string; channel: Channel } {
    const runtime = this.sockets.named(container === undefined ? undefined : split(container)[0]);
    if (!runtime) throw new Error(`failed to find runtime service for container ${container}`);
    return runtime;
  }
}
