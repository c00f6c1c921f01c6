/** Runs a probe's or a hook's handler against a container. */
import { type NamedPort, type ProbeHandler, portNumber } from "#api/handlers";
import { messageOf } from "#kube/errors";
import type { Agent } from "./agent.ts";

const LONGEST_MESSAGE = 1024;

export interface HandlerTarget {
  readonly container: string;
  readonly podIP?: string;
  readonly ports?: readonly NamedPort[];
  readonly seconds: number;
}

export interface HandlerResult {
  readonly passed: boolean;
  readonly message: string;
}

/** Output need not be text. Whatever it is, the message is valid UTF-8 of at most 1,024 bytes. */
function result(passed: boolean, output: Buffer | string): HandlerResult {
  const bytes = Buffer.from(output.toString()).subarray(0, LONGEST_MESSAGE);
  return { passed, message: new TextDecoder().decode(bytes, { stream: true }) };
}

async function overNetwork(
  { network }: Agent,
  { httpGet, tcpSocket, grpc }: ProbeHandler,
  target: HandlerTarget,
): Promise<HandlerResult> {
  const address: ProbeHandler["tcpSocket"] = httpGet ?? tcpSocket ?? (grpc && { port: grpc.port });
  if (!address) return result(false, "there is no exec, httpGet, tcpSocket or grpc");
  const [host, port] = [address.host || target.podIP, portNumber(address.port, target.ports)];
  // With no host, the call would go to the node itself.
  if (!host) return result(false, "the pod has no address");
  if (port === undefined) return result(false, `the container has no port named ${address.port}`);
  const endpoint = { host, port, seconds: target.seconds };
  if (!httpGet && !tcpSocket) {
    const status = await network.health({ ...endpoint, service: grpc?.service ?? "" });
    return status === "SERVING" ? result(true, "") : result(false, `the gRPC service is ${status}`);
  }
  if (!httpGet) return network.connect(endpoint).then(() => result(true, ""));
  const { scheme, path = "/", httpHeaders: headers = [] } = httpGet;
  const { code, body } = await network.get({
    ...endpoint,
    secure: scheme === "HTTPS",
    path,
    headers,
    keep: LONGEST_MESSAGE,
  });
  return code >= 200 && code < 400 ? result(true, body) : result(false, `the HTTP request got the status ${code}`);
}

/** Rejects if the runtime could not run the command at all, which says nothing about the container. */
export async function runHandler(agent: Agent, handler: ProbeHandler, target: HandlerTarget): Promise<HandlerResult> {
  if (!handler.exec)
    return overNetwork(agent, handler, target).catch((error: unknown) => result(false, messageOf(error)));
  const { container, seconds } = target;
  const output = await agent.runtime.exec({
    container,
    seconds,
    command: handler.exec.command ?? [],
    keep: LONGEST_MESSAGE,
  });
  if (output === "timeout") return result(false, `the command took longer than ${seconds} s`);
  return output.exitCode === 0 ? result(true, output.stdout) : result(false, output.stderr);
}
