/** The container runtime and pod network of simulated nodes. Containers are read from, and stopped in, pods' statuses. */

import type { Client } from "#kube/client/client";
import { hasCode } from "#kube/errors";
import { normalizeImage, parseImage } from "#kube/image";
import { type ContainerStatus, entry, type WholePod } from "#kube/objects";
import { PODS } from "#kube/resource";
import { type Clock, sleep, untilAborted } from "#kube/time";
import type { Store } from "#runtime/cache/store";
import type { Index } from "#runtime/view";
import {
  type ContainerRuntime,
  type Endpoint,
  type Execution,
  type HttpGet,
  type Output,
  type PodNetwork,
  type Pull,
  type RuntimeContainer,
  RuntimeUnreachable,
} from "#workload/agent/runtime";
import { metadataVariables, plainHashes } from "#workload/in-place/runtime-report";
import { lastingContainers, lastingStatuses } from "#workload/pod/containers";
import { ended, imageIdOf, sleepSeconds } from "./containers.ts";

/** On a pod: `all`, or a list of container names, ports, paths, gRPC services and words of commands. */
const FAILING = "sandbox.trimtab.io/failing-probes";
const PULL_TIME = 200;

const byUid: Index<WholePod> = ({ metadata }) => [metadata.uid];
const byContainer: Index<WholePod> = (pod) => lastingStatuses(pod).flatMap((each) => each.containerID ?? []);
export const byAddress: Index<WholePod> = ({ status }) => (status?.podIP ? [status.podIP] : []);

function fails(pod: WholePod, ...words: readonly string[]): boolean {
  const listed = pod.metadata.annotations?.[FAILING]?.split(",").map((word) => word.trim()) ?? [];
  return listed.some((word) => word === "all" || (word !== "" && words.includes(word)));
}

function statusIn(pod: WholePod | undefined, id: string): ContainerStatus | undefined {
  return pod && lastingStatuses(pod).find(({ containerID }) => containerID === id);
}

/** What all simulated nodes share: it is keyed by IDs and addresses that are unique in the cluster. */
export class SimulatedContainers implements Omit<ContainerRuntime, "imageId" | "pull">, PodNetwork {
  /** By ID. A container keeps the env that it started with, and a stop shows before the watch delivers it. */
  private readonly memory = new Map<string, { readonly env: string; stopped?: true }>();

  constructor(
    private readonly pods: Store<WholePod>,
    private readonly client: Client,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {
    pods.listen((old, next) => this.remember(old, next), signal);
    for (const pod of pods.all()) this.remember(undefined, pod);
  }

  knows = (container: string): boolean => container.startsWith("containerd://");

  containers = async (podUid: string): Promise<ReadonlyMap<string, RuntimeContainer>> => {
    const [pod] = this.pods.find(byUid, podUid);
    const found = new Map<string, RuntimeContainer>();
    for (const { name, containerID: id, image, imageID, restartCount, state, lastState } of pod
      ? lastingStatuses(pod)
      : []) {
      if (!id) continue;
      const wanted = (pod && lastingContainers(pod.spec).find((container) => container.name === name)?.image) ?? "";
      const end = state?.terminated ?? lastState?.terminated;
      const running = this.memory.get(id)?.stopped ? undefined : state?.running;
      found.set(name, {
        id,
        state: running ? "running" : "exited",
        startedAt: Date.parse((state?.running ?? end)?.startedAt ?? "") || 0,
        exitCode: state?.running ? 0 : (end?.exitCode ?? 0),
        restartCount,
        hash: plainHashes({ name, image: imageID === imageIdOf(wanted) ? wanted : image })[0],
      });
    }
    return found;
  };

  stop = async (id: string): Promise<void> => {
    const [cached] = this.pods.find(byContainer, id);
    try {
      const pod = cached && (await this.client.get(PODS, cached.metadata));
      if (pod && statusIn(pod, id)?.state?.running) {
        const containerStatuses = pod.status?.containerStatuses?.map((status) =>
          status.containerID === id ? ended(status, 0, this.clock.now()) : status,
        );
        const body = { metadata: { resourceVersion: pod.metadata.resourceVersion }, status: { containerStatuses } };
        await this.client.patch(PODS, pod.metadata, body, { subresource: "status" });
      }
    } catch (cause) {
      if (hasCode(cause, 409)) return this.stop(id);
      throw new RuntimeUnreachable("cannot write the pod's status", { cause });
    }
    const known = this.memory.get(id);
    if (known) known.stopped = true;
  };

  exec = async ({ container, command, seconds }: Execution): Promise<Output | "timeout"> => {
    const [pod] = this.pods.find(byContainer, container);
    const status = statusIn(pod, container);
    if (!pod || !status?.state?.running) throw new Error(`container ${container} is not running`);
    const output = (exitCode: number, stdout: string, stderr = ""): Output => {
      return { exitCode, stdout: Buffer.from(stdout), stderr: Buffer.from(stderr) };
    };
    if (command[0] === "env") return output(0, this.memory.get(container)?.env ?? "");
    const takes = sleepSeconds(command) ?? 0;
    if (takes > 0) await sleep(this.clock, Math.min(takes, seconds) * 1000, this.signal);
    if (takes > seconds) return "timeout";
    return fails(pod, status.name, ...command.flatMap((part) => part.split(/\s+/)))
      ? output(1, "", `told to fail by ${FAILING}`)
      : output(0, "");
  };

  connect = async ({ host, port }: Endpoint): Promise<void> => {
    const [pod] = this.pods.find(byAddress, host);
    if (!pod || fails(pod, String(port))) throw new Error(`connect ECONNREFUSED ${host}:${port}`);
  };

  get: PodNetwork["get"] = async ({ host, port, path }: HttpGet) => {
    const [pod] = this.pods.find(byAddress, host);
    return { code: !pod || fails(pod, String(port), path) ? 503 : 200, body: Buffer.alloc(0) };
  };

  health: PodNetwork["health"] = async ({ host, port, service }) => {
    const [pod] = this.pods.find(byAddress, host);
    return !pod || fails(pod, String(port), service) ? "NOT_SERVING" : "SERVING";
  };

  private remember(old: WholePod | undefined, next: WholePod | undefined): void {
    for (const id of old ? byContainer(old) : []) if (!statusIn(next, id)) this.memory.delete(id);
    for (const { name, containerID } of next?.status?.containerStatuses ?? []) {
      const container = next?.spec.containers.find((each) => each.name === name);
      if (!container || !containerID || this.memory.has(containerID)) continue;
      const pairs = metadataVariables(container).map(
        (variable) => `${variable.name}=${entry(next?.metadata[variable.from], variable.key) ?? ""}\0`,
      );
      this.memory.set(containerID, { env: pairs.join("") });
    }
  }
}

/** One node's runtime. Three tags misbehave: `missing` is not found, `private` needs any login, `stuck` never ends. */
export function simulatedRuntime(shared: SimulatedContainers, clock: Clock): ContainerRuntime {
  const { knows, containers, stop, exec } = shared;
  const images = new Map<string, string>();
  async function pull({ image, login }: Pull, signal: AbortSignal): Promise<string> {
    const { tag } = parseImage(image);
    const name = normalizeImage(image);
    await (tag === "stuck" ? untilAborted(signal) : sleep(clock, PULL_TIME, signal));
    signal.throwIfAborted();
    if (tag === "missing") throw new Error(`failed to resolve reference "${name}": not found`);
    if (tag === "private" && !login) throw new Error(`failed to resolve reference "${name}": 401 Unauthorized`);
    const id = imageIdOf(image).replace(/^.*@/, "");
    images.set(name, id);
    return id;
  }
  return { knows, containers, stop, exec, pull, imageId: async (image) => images.get(normalizeImage(image)) };
}
