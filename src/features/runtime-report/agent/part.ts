/** Reports what pods' containers really run, and restarts those whose env an in-place update has outdated. */

import { ANNOTATION, GATE_CONDITION } from "#api/keys";
import type { ReportEntry } from "#api/metadata/pod";
import { findCondition } from "#kube/conditions";
import { messageOf } from "#kube/errors";
import { jsonEqual } from "#kube/json";
import { type Container, controllerOf, entry, isTerminating, keyOf, type WholePod } from "#kube/objects";
import { PODS } from "#kube/resource";
import { backoff } from "#kube/time";
import type { Requeue, WorkQueue } from "#runtime/controller/queue";
import { earliest } from "#runtime/plan";
import { type Agent, type AgentPart, follow, workQueue } from "#workload/agent/agent";
import type { RuntimeContainer } from "#workload/agent/runtime";
import { stopContainer } from "#workload/agent/stop";
import { envHash, impliedEnvHash, metadataVariables, plainHashes, readReport } from "#workload/in-place/runtime-report";
import { readState } from "#workload/in-place/state";
import { lastingContainers, lastingStatuses } from "#workload/pod/containers";
import { slimPod } from "#workload/pod/pod";
import { readEnv } from "./env.ts";

const COMPONENT = "kruise-daemon-containermeta";
/** A pod's containers start close together, and one write then covers them all. */
const REPORT_DELAY = 1000;
/** The kubelet must have seen the new metadata before it starts the replacement. */
const STOP_DELAY = 3000;

/** What the agent remembers about one pod. Losing it causes a delay and nothing worse. */
interface Memory {
  reportAt?: number;
  staleSince?: { readonly what: string; readonly at: number };
  /** By container ID. */
  unreadable: ReadonlyMap<string, { readonly tries: number; readonly retryAt: number }>;
  /** IDs of the containers that are being stopped, and whether their hooks have run. */
  readonly stops: Map<string, { busy: boolean; hookDone: boolean }>;
}

function isCovered(pod: WholePod): boolean {
  const ours = controllerOf(pod)?.apiVersion.startsWith("apps.kruise.io/");
  return !isTerminating(pod) && (ours || pod.metadata.annotations?.[ANNOTATION.sidecarHash] !== undefined);
}

/** Only an in-place update restarts a container for its env. It closes the readiness gate; an edit by hand does not. */
export function needsNewEnv(pod: WholePod, { name, hashes }: ReportEntry, live: RuntimeContainer): boolean {
  const container = pod.spec.containers.find((each) => each.name === name);
  const measured = hashes.extractedEnvFromMetadataHash;
  const updating = findCondition(pod.status?.conditions, GATE_CONDITION.inPlaceUpdate)?.status === "False";
  if (!container || !updating || isTerminating(pod) || live.state !== "running" || measured === undefined) return false;
  if (metadataVariables(container).length === 0 || measured === impliedEnvHash(container, pod.metadata)) return false;
  // The kubelet restarts a container whose image has changed too, and its hook should run once.
  const state = readState(slimPod(pod));
  if (typeof state !== "object" || !entry(state.lastContainerStatuses ?? undefined, name)) return true;
  const changedAt = Date.parse(state.containerBatchesRecord?.at(-1)?.timestamp ?? state.updateTimestamp);
  return plainHashes(container).includes(live.hash ?? -1) || live.startedAt > changedAt + 1000;
}

class Reporter {
  readonly queue: WorkQueue;
  private readonly memories = new Map<string, Memory>();

  constructor(private readonly agent: Agent) {
    this.queue = workQueue(agent, COMPONENT, (key) => this.pass(key));
  }

  private async pass(key: string): Promise<Requeue> {
    const { cache, sources, runtime, host, node } = this.agent;
    const pod = cache.informer(sources.pods).store.get(key);
    const statuses = pod ? lastingStatuses(pod) : [];
    const like = statuses.find(({ containerID }) => containerID)?.containerID;
    if (!pod || pod.spec.nodeName !== node || !isCovered(pod) || !like || !runtime.knows(like)) {
      this.memories.delete(key);
      return {};
    }
    const memory: Memory = this.memories.get(key) ?? { unreadable: new Map(), stops: new Map() };
    this.memories.set(key, memory);
    const containers = await runtime.containers(pod.metadata.uid, like);
    const stored = readReport(pod.metadata);
    const news = statuses.some(
      ({ name }) =>
        containers.has(name) && containers.get(name)?.id !== stored.find((each) => each.name === name)?.containerID,
    );
    memory.reportAt = news ? (memory.reportAt ?? host.clock.now() + REPORT_DELAY) : undefined;
    if (memory.reportAt && host.clock.now() < memory.reportAt) return { again: memory.reportAt - host.clock.now() };
    const current = new Set([...containers.values()].flatMap(({ id, state }) => (state === "running" ? [id] : [])));
    memory.unreadable = new Map([...memory.unreadable].filter(([id]) => current.has(id)));
    for (const id of memory.stops.keys()) if (!current.has(id)) memory.stops.delete(id);
    const report: ReportEntry[] = [];
    for (const { name } of statuses) {
      const [old, live] = [stored.find((each) => each.name === name), containers.get(name)];
      const container = lastingContainers(pod.spec).find((each) => each.name === name);
      if (live && container) report.push(await this.describe(pod, container, live, old, memory));
      else if (old) report.push(old);
    }
    if (!jsonEqual(report, stored)) await this.write(pod, report);
    const stopAt = await this.renewEnvs(pod, report, containers, memory);
    const wakeAt = earliest([stopAt, ...[...memory.unreadable.values()].map(({ retryAt }) => retryAt)]);
    return { again: wakeAt && wakeAt - host.clock.now() };
  }

  private async describe(
    pod: WholePod,
    container: Container,
    live: RuntimeContainer,
    old: ReportEntry | undefined,
    memory: Memory,
  ): Promise<ReportEntry> {
    const { name } = container;
    const known = old?.containerID === live.id ? old.hashes.extractedEnvFromMetadataHash : undefined;
    const tracksEnv = this.agent.gates.InPlaceUpdateEnvFromMetadata && pod.spec.containers.includes(container);
    const env = known ?? (tracksEnv ? await this.measure(pod, container, live, memory) : undefined);
    const hashes = { plainHash: live.hash, extractedEnvFromMetadataHash: env };
    return { name, containerID: live.id, restartCount: live.restartCount, hashes };
  }

  private async measure(
    pod: WholePod,
    container: Container,
    live: RuntimeContainer,
    memory: Memory,
  ): Promise<number | undefined> {
    const { runtime, events, host } = this.agent;
    const variables = metadataVariables(container);
    if (variables.length === 0) return envHash([], () => undefined);
    const { tries, retryAt } = memory.unreadable.get(live.id) ?? { tries: 0, retryAt: 0 };
    if (live.state !== "running" || host.clock.now() < retryAt) return undefined;
    const env = await readEnv(runtime, live.id);
    const others = [...memory.unreadable].filter(([id]) => id !== live.id);
    const setback = { tries: tries + 1, retryAt: host.clock.now() + backoff(tries, 3000, 600_000) };
    memory.unreadable = new Map(typeof env === "string" ? [...others, [live.id, setback]] : others);
    if (typeof env !== "string") return envHash(variables, ({ name }) => env.get(name));
    // The first failure may only mean that the container was ending.
    const message = `cannot read the env of container ${container.name}, so a change to it cannot finish in place: ${env}`;
    if (tries === 1)
      events.emit(COMPONENT, { resource: PODS, object: pod }, { type: "Warning", reason: "FailedReadEnv", message });
    return undefined;
  }

  private async write({ metadata }: WholePod, containers: readonly ReportEntry[]): Promise<void> {
    const annotations = { [ANNOTATION.runtimeContainers]: JSON.stringify({ containers }) };
    await this.agent.client.patch(
      PODS,
      metadata,
      { metadata: { uid: metadata.uid, annotations } },
      { subresource: "status" },
    );
  }

  /** Resolves with when to look again. */
  private async renewEnvs(
    pod: WholePod,
    report: readonly ReportEntry[],
    containers: ReadonlyMap<string, RuntimeContainer>,
    memory: Memory,
  ): Promise<number | undefined> {
    const { gates, host, client } = this.agent;
    const staleIn = (seen: WholePod): ReportEntry[] =>
      report.filter((each) => {
        const live = containers.get(each.name);
        return live && !memory.stops.get(live.id)?.busy && needsNewEnv(seen, each, live);
      });
    const stale = gates.InPlaceUpdateEnvFromMetadata ? staleIn(pod) : [];
    const what = stale.map(({ containerID }) => containerID).join();
    if (memory.staleSince?.what !== what) memory.staleSince = { what, at: host.clock.now() };
    if (stale.length === 0) return undefined;
    if (host.clock.now() < memory.staleSince.at + STOP_DELAY) return memory.staleSince.at + STOP_DELAY;
    // Our watch may be behind the kubelet's, and would then call a new container's env stale.
    const fresh = await client.get(PODS, pod.metadata);
    if (fresh?.metadata.uid === pod.metadata.uid)
      for (const each of staleIn(fresh)) if (stale.includes(each)) void this.restart(fresh, each, memory);
    memory.staleSince = undefined;
    return host.clock.now() + STOP_DELAY;
  }

  private async restart(pod: WholePod, { name, containerID: id }: ReportEntry, { stops }: Memory): Promise<void> {
    const progress = { busy: true, hookDone: stops.get(id)?.hookDone ?? false };
    stops.set(id, progress);
    const afterHook = (): void => void (progress.hookDone = true);
    const stop = {
      pod,
      name,
      id,
      component: COMPONENT,
      why: "an update has changed its env",
      hookDone: progress.hookDone,
      afterHook,
    };
    try {
      await stopContainer(this.agent, stop);
    } catch (error) {
      this.agent.host.log.warn(
        { pod: keyOf(pod.metadata), container: name, error: messageOf(error) },
        "cannot stop a container",
      );
    }
    progress.busy = false;
    this.queue.add(keyOf(pod.metadata));
  }
}

export const runtimeReporter: AgentPart = {
  reads: ["pods"],
  enabled: (gates) => gates.DaemonWatchingPod,
  start(agent) {
    const { queue } = new Reporter(agent);
    follow(agent, agent.sources.pods, (pod, { old }) => {
      if (pod.spec.nodeName === agent.node && (isCovered(pod) || (old && isCovered(old))))
        queue.add(keyOf(pod.metadata));
    });
  },
};
