/** One call of gRPC's health check, on a connection of its own and without TLS, as the kubelet makes it. */
import { connect, type IncomingHttpHeaders } from "node:http2";
import { createConnection, isIPv6 } from "node:net";
import { unescape } from "node:querystring";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { HealthCheck } from "#workload/agent/runtime";
import { FRAME_HEADER, frame, GRPC, GRPC_HEADERS } from "./cri/channel.ts";
import { HealthCheckRequestSchema, HealthCheckResponseSchema, ServingStatus } from "./cri/generated/health_pb.ts";

/** A real reply has seven bytes. */
const LARGEST_REPLY = 4096;

function statusIn(reply: Buffer, ending: IncomingHttpHeaders): string {
  const code = ending["grpc-status"];
  if (code === undefined) throw new Error("the port did not answer in gRPC");
  if (Number(code) === GRPC.unimplemented) throw new Error("the server does not implement grpc.health.v1.Health");
  if (Number(code) !== 0)
    throw new Error(
      `the health check got the gRPC status ${String(code)}: ${unescape(String(ending["grpc-message"] ?? ""))}`,
    );
  const { status } = fromBinary(HealthCheckResponseSchema, reply.subarray(FRAME_HEADER));
  return ServingStatus[status] ?? String(status);
}

/** Resolves with the name of the serving status. */
export async function checkHealth({ host, port, service }: HealthCheck, signal: AbortSignal): Promise<string> {
  const socket = createConnection({ host, port, signal });
  const session = connect(`http://${isIPv6(host) ? `[${host}]` : host}:${port}`, { createConnection: () => socket });
  let [reply, ending]: [Buffer, IncomingHttpHeaders] = [Buffer.alloc(0), {}];
  await new Promise<void>((resolve, reject) => {
    const fail = (error: Error): void => reject(error.cause instanceof Error ? error.cause : error);
    session.on("error", fail);
    const stream = session.request({
      ...GRPC_HEADERS,
      ":path": "/grpc.health.v1.Health/Check",
      "user-agent": "kube-probe",
    });
    // A refusal has its status in the first headers, and no trailers.
    for (const event of ["response", "trailers"]) stream.on(event, (fields: IncomingHttpHeaders) => (ending = fields));
    stream.on("data", (chunk: Buffer) => {
      reply = Buffer.concat([reply, chunk]);
      if (reply.length > LARGEST_REPLY) reject(new Error("the reply is too long for a health check"));
    });
    stream.on("error", fail).on("close", resolve);
    stream.end(frame(toBinary(HealthCheckRequestSchema, create(HealthCheckRequestSchema, { service }))));
  }).finally(() => {
    session.destroy();
    socket.destroy();
  });
  return statusIn(reply, ending);
}
