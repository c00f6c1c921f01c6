/** Finds the node's container runtimes, and keeps track of whether they answer. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "#kube/errors";
import type { Clock } from "#kube/time";
import { RuntimeUnreachable } from "#workload/agent/runtime";
import { Channel, GRPC, hasStatus } from "./channel.ts";
import { ImageService, RuntimeService } from "./generated/cri_pb.ts";

export const HOST_SOCKETS = "/hostvarrun";

const NAMES = ["containerd", "crio", "cri-dockerd"];
const LIMIT = { seconds: 10 };

export function usualSockets(): string[] {
  return NAMES.flatMap((name) => [join(HOST_SOCKETS, `${name}.sock`), join(HOST_SOCKETS, name, `${name}.sock`)]);
}

interface Candidate {
  readonly channel: Channel;
  /** The prefix of its containers' IDs. Once known it stays, so an outage never shifts work to another runtime. */
  name?: string;
  trouble?: string;
  /** It answers, but will never do. */
  unfit?: boolean;
}

async function whyUnfit(channel: Channel): Promise<string> {
  const old = await channel
    .call(RuntimeService.method.version, {}, { ...LIMIT, api: "v1alpha2" })
    .catch(() => undefined);
  return old
    ? `${old.runtimeName} ${old.runtimeVersion} at ${channel.socket} offers only CRI v1alpha2. Trimtab needs CRI v1: containerd 1.6, CRI-O 1.23, cri-dockerd 0.3 or later`
    : `${channel.socket} does not offer CRI v1; is its CRI plugin disabled?`;
}

async function examine(candidate: Candidate): Promise<void> {
  const { channel } = candidate;
  try {
    const version = await channel.call(RuntimeService.method.version, { version: "0.1.0" }, LIMIT);
    if (!candidate.name) await channel.call(ImageService.method.imageFsInfo, {}, LIMIT);
    Object.assign(candidate, { name: version.runtimeName, trouble: undefined, unfit: false });
  } catch (error) {
    candidate.unfit = hasStatus(error, GRPC.unimplemented);
    candidate.trouble = candidate.unfit ? await whyUnfit(channel) : messageOf(error);
  }
}

export class Sockets {
  private readonly candidates: readonly Candidate[];

  private constructor(paths: readonly string[], clock: Clock) {
    this.candidates = paths.map((path) => ({ channel: new Channel(path, clock) }));
  }

  /** Rejects if waiting cannot help: there is no socket, or none speaks CRI v1. */
  static async find(paths: readonly string[], clock: Clock): Promise<Sockets> {
    const sockets = new Sockets(
      paths.filter((path) => existsSync(path)),
      clock,
    );
    await sockets.check();
    if (sockets.candidates.some(({ unfit }) => !unfit)) return sockets;
    sockets.close();
    const none = `there is no container runtime socket at ${paths.join(", ")}; set --cri-socket, or the chart's daemon.socketLocation and daemon.socketFile`;
    throw new Error(sockets.trouble() || none);
  }

  async check(): Promise<void> {
    await Promise.all(this.candidates.map(examine));
  }

  /** Undefined while the runtime answers. */
  trouble(): string | undefined {
    const main = this.candidates.find(({ name }) => name);
    return main ? main.trouble : this.candidates.flatMap(({ trouble }) => trouble ?? []).join("; ");
  }

  /** The runtime with this name, or the first. Throws until some runtime has answered once. */
  named(wanted?: string): { name: string; channel: Channel } | undefined {
    const known = this.candidates.flatMap(({ name, channel }) => (name ? [{ name, channel }] : []));
    if (known.length === 0) throw new RuntimeUnreachable(this.trouble());
    return known.find(({ name }) => wanted === undefined || name === wanted);
  }

  close(): void {
    for (const { channel } of this.candidates) channel.close();
  }
}
