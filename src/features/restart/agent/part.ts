/** Carries out the node's ContainerRecreateRequests, one at a time for each pod. */
import { isCompleted, nodeLabel, RESTART_LABEL, type Restart } from "#api/restart/schema";
import { hasOpenStop, type StopTarget } from "#api/restart/stop";
import { messageOf } from "#kube/errors";
import { compareText } from "#kube/json";
import { isTerminating, keyOf, timestamp, type WholePod } from "#kube/objects";
import type { Requeue, WorkQueue } from "#runtime/controller/queue";
import type { Index } from "#runtime/view";
import { type Agent, type AgentPart, follow, StatusWriter, workQueue } from "#workload/agent/agent";
import { RuntimeUnreachable } from "#workload/agent/runtime";
import { stopContainer } from "#workload/agent/stop";
import { type Attempt, progressOf, statesAfterEnd } from "./progress.ts";

const COMPONENT = "kruise-daemon-crr";
const POLL = 1000;

const byPodUid: Index<Restart> = ({ metadata }) => {
  const uid = metadata.labels?.[RESTART_LABEL.podUid];
  return uid ? [uid] : [];
};

/** The ID of one of the pod's containers, which names its runtime. */
const sampleId = ({ spec }: Restart): string => spec.containers[0]?.statusContext?.containerID ?? "";

function placeInLine({ metadata, status }: Restart): string {
  const rank = status?.phase === "Recreating" ? 0 : status?.phase === "Pending" ? 1 : 2;
  return `${rank}${metadata.creationTimestamp}${metadata.name}`;
}

class Restarter {
  /** Its keys are pods' UIDs. */
  readonly queue: WorkQueue;
  private readonly requests: StatusWriter<Restart>;
  private readonly attempts = new Map<string, Attempt>();

  constructor(private readonly agent: Agent) {
    this.queue = workQueue(agent, COMPONENT, (uid) => this.pass(uid));
    this.requests = new StatusWriter(agent, agent.sources.restarts);
  }

  private async pass(podUid: string): Promise<Requeue> {
    const { cache, sources } = this.agent;
    const requests = cache
      .informer(sources.restarts)
      .store.find(byPodUid, podUid)
      .flatMap(({ metadata }) => this.requests.get(keyOf(metadata)) ?? [])
      .filter((request) => !isTerminating(request));
    const overdue = requests.filter((request) => isCompleted(request) && hasOpenStop(request));
    for (const request of overdue) await this.seeThrough(request, podUid);
    const [first, ...queued] = requests
      .filter((request) => !isCompleted(request))
      .sort((a, b) => compareText(placeInLine(a), placeInLine(b)));
    if (!first) {
      if (overdue.length > 0) return { again: POLL };
      if (this.attempts.get(podUid)?.outcome) this.attempts.delete(podUid);
      return {};
    }
    const begun = first.status?.phase === "Recreating";
    const request = begun ? first : await this.requests.write(first, { ...first.status, phase: "Recreating" });
    for (const each of queued)
      if (!each.status?.phase) await this.requests.write(each, { ...each.status, phase: "Pending" });
    const pod = cache
      .informer(sources.pods)
      .store.get(keyOf({ namespace: request.metadata.namespace, name: request.spec.podName }));
    // If the pod has gone, the manager says so.
    if (pod?.metadata.uid === podUid && !isTerminating(pod)) await this.advance(request, pod);
    return { again: POLL };
  }

  /** Reports on a stop that has outlasted its request. */
  private async seeThrough(request: Restart, podUid: string): Promise<void> {
    const { runtime, host } = this.agent;
    const attempt = this.attempts.get(podUid);
    const containers = await runtime.containers(podUid, sampleId(request));
    const states = statesAfterEnd({ request, containers, attempt, now: host.clock.now() });
    await this.requests.write(request, { ...request.status, containerRecreateStates: states });
  }

  private async advance(request: Restart, pod: WholePod): Promise<void> {
    const { runtime, host } = this.agent;
    const { uid } = pod.metadata;
    const like = sampleId(request);
    const completed = (message?: string): object => ({
      phase: "Completed",
      completionTime: timestamp(host.clock.now()),
      message,
    });
    if (!runtime.knows(like)) {
      await this.requests.write(request, {
        ...request.status,
        ...completed(`the node agent has no socket for the runtime of container "${like}"; set its --cri-socket`),
      });
      return;
    }
    // Read the attempt before listing, or a stop that ends meanwhile would be judged by an outdated list.
    const attempt = this.attempts.get(uid);
    const containers = await runtime.containers(uid, like);
    const { states, stop, ending } = progressOf({ request, pod, containers, attempt, now: host.clock.now() });
    const status = { ...request.status, containerRecreateStates: states, ...(ending && completed(ending.message)) };
    await this.requests.write(request, status);
    // A stop goes on when its request ends, and the next request waits for it.
    if (attempt && !attempt.outcome) return;
    this.attempts.delete(uid);
    if (stop) void this.stop(request, pod, stop);
  }

  private async stop(request: Restart, pod: WholePod, { name, id, hookDone, killAt }: StopTarget): Promise<void> {
    const { uid } = pod.metadata;
    let attempt: Attempt = { id, hookDone };
    const note = (news: Partial<Attempt>): void => {
      attempt = { ...attempt, ...news };
      this.attempts.set(uid, attempt);
      if (news.outcome !== "unreachable") this.queue.add(uid);
    };
    const afterHook = (seconds: number): void => {
      const at = this.agent.host.clock.now();
      // Timestamps in the status are in whole seconds.
      note({ hookDone: true, sent: { at, killAt: at + (seconds + 1) * 1000 } });
    };
    note({});
    const graceSeconds = killAt === undefined ? request.spec.strategy?.terminationGracePeriodSeconds : 0;
    const why = `request ${request.metadata.name} asks for a restart`;
    try {
      await stopContainer(this.agent, { pod, name, id, graceSeconds, component: COMPONENT, why, hookDone, afterHook });
      note({ outcome: "stopped" });
    } catch (error) {
      note({ outcome: error instanceof RuntimeUnreachable ? "unreachable" : { error: messageOf(error) } });
    }
  }
}

export const restarter: AgentPart = {
  reads: ["restarts", "pods"],
  enabled: () => true,
  start(agent) {
    const { queue } = new Restarter(agent);
    const own = nodeLabel(agent.node);
    follow(agent, agent.sources.restarts, (request) => {
      if (request.metadata.labels?.[RESTART_LABEL.node] === own) for (const uid of byPodUid(request)) queue.add(uid);
    });
  },
};
