/** The container runtime, over CRI v1. */

import type { ContainerRuntime, Execution, Output, Pull, RuntimeContainer } from "#workload/agent/runtime";
import { type Channel, GRPC, hasStatus, Silence } from "./channel.ts";
import { type ContainerStatus, ImageService, RuntimeService } from "./generated/cri_pb.ts";
import type { Sockets } from "./sockets.ts";

const RUNTIME = RuntimeService.method;
const IMAGES = ImageService.method;
/** In the order of the `ContainerState` enum. */
const STATES = ["created", "running", "exited"] as const;
/** Seconds for a call that does no more than look something up, and for the runtime to act on a timeout of its own. */
const CALL_TIMEOUT = 30;
const REMEMBERED = 2048;

function split(container: string): [runtime: string, id: string] {
  const [runtime = "", id = ""] = container.split("://");
  return [runtime, id];
}

function containerOf(runtime: string, status: ContainerStatus): RuntimeContainer {
  const { annotations } = status;
  const hash = Number.parseInt(annotations["io.kubernetes.container.hash"] ?? "", 16);
  return {
    id: `${runtime}://${status.id}`,
    state: STATES.at(status.state) ?? "unknown",
    startedAt: Number(status.startedAt / 1_000_000n),
    exitCode: status.exitCode,
    restartCount: Number(annotations["io.kubernetes.container.restartCount"] ?? status.metadata?.attempt ?? 0),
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
    const filter = { labelSelector: { "io.kubernetes.pod.uid": podUid } };
    const { containers } = await channel.call(RUNTIME.listContainers, { filter }, { seconds: CALL_TIMEOUT });
    const oldestFirst = containers.sort((a, b) => Number(a.createdAt - b.createdAt));
    const found = new Map<string, RuntimeContainer>();
    for (const [name, { id, state }] of new Map(oldestFirst.map((each) => [each.metadata?.name ?? "", each]))) {
      let known = this.statuses.get(id);
      if (!known || known.state !== STATES.at(state)) {
        const { status } = await channel.call(RUNTIME.containerStatus, { containerId: id }, { seconds: CALL_TIMEOUT });
        if (!status) throw new Error(`the runtime gave no status for container ${id}`);
        known = containerOf(runtime, status);
        if (this.statuses.size >= REMEMBERED) this.statuses.clear();
        this.statuses.set(id, known);
      }
      found.set(name, known);
    }
    return found;
  }

  async stop(container: string, seconds: number): Promise<void> {
    const request = { containerId: split(container)[1], timeout: BigInt(seconds) };
    try {
      await this.runtimeOf(container).channel.call(RUNTIME.stopContainer, request, {
        seconds: seconds + 4 * CALL_TIMEOUT,
      });
    } catch (error) {
      if (!hasStatus(error, GRPC.notFound)) throw error;
    }
  }

  async exec({ container, command, seconds, keep }: Execution): Promise<Output | "timeout"> {
    const request = { containerId: split(container)[1], cmd: [...command], timeout: BigInt(seconds) };
    const { channel } = this.runtimeOf(container);
    try {
      const reply = await channel.call(RUNTIME.execSync, request, { seconds: seconds + CALL_TIMEOUT, keep });
      return { stdout: Buffer.from(reply.stdout), stderr: Buffer.from(reply.stderr), exitCode: reply.exitCode };
    } catch (error) {
      if (hasStatus(error, GRPC.deadlineExceeded)) return "timeout";
      if (!(error instanceof Silence)) throw error;
      // A runtime may wait past its own timeout for a child that holds the output open. That is no outage if it
      // answers other calls, and a hook that counted as one would be run again for ever.
      await channel.call(RUNTIME.version, { version: "0.1.0" }, { seconds: CALL_TIMEOUT });
      return "timeout";
    }
  }

  async imageId(image: string, signal: AbortSignal): Promise<string | undefined> {
    const reply = await this.runtimeOf().channel.call(IMAGES.imageStatus, { image: { image } }, { signal });
    return reply.image?.id || undefined;
  }

  async pull({ image, login, labels, annotations }: Pull, signal: AbortSignal): Promise<string> {
    const request = { image: { image }, auth: login, sandboxConfig: { labels, annotations } };
    const reply = await this.runtimeOf().channel.call(IMAGES.pullImage, request, { signal });
    // Some runtimes answer with a name and a digest rather than the ID.
    return (await this.imageId(image, signal)) ?? reply.imageRef;
  }

  private runtimeOf(container?: string): { name: string; channel: Channel } {
    const runtime = this.sockets.named(container === undefined ? undefined : split(container)[0]);
    if (!runtime) throw new Error(`none of this node's container runtimes has container ${container}`);
    return runtime;
  }
}
