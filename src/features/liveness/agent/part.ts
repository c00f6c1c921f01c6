/** Runs the liveness probes that were taken from the kubelet, and reports failures on the pod. It stops nothing. */
import { LIVENESS_CONDITION } from "#api/keys";
import { agentProbes, failuresIn } from "#api/probes/liveness";
import { findCondition, transition } from "#kube/conditions";
import { isTerminating, keyOf, type WholePod } from "#kube/objects";
import { PODS } from "#kube/resource";
import type { Requeue, WorkQueue } from "#runtime/controller/queue";
import { type Agent, type AgentPart, follow, workQueue } from "#workload/agent/agent";
import { Checker, COMPONENT, type Target } from "./checker.ts";

function targetsIn(pod: WholePod): Target[] {
  return [...(isTerminating(pod) ? [] : agentProbes(pod))].flatMap(([container, probe]) => {
    const status = pod.status?.containerStatuses?.find(({ name }) => name === container.name);
    const startedAt = Date.parse(status?.state?.running?.startedAt ?? "");
    // The startup probe stays with the kubelet, which reports its success as `started`.
    if (!status?.containerID || Number.isNaN(startedAt) || (container.startupProbe && !status.started)) return [];
    return [{ pod, container, probe, containerID: status.containerID, restartCount: status.restartCount, startedAt }];
  });
}

class Liveness {
  /** Its keys are pods. */
  private readonly reports: WorkQueue;
  /** Its keys are a pod's and a container's ID, so a check that hangs holds up no other. */
  private readonly checks: WorkQueue;
  /** By pod, and then by container ID: each run of a container starts a fresh count. */
  private readonly checkers = new Map<string, ReadonlyMap<string, Checker>>();

  constructor(private readonly agent: Agent) {
    this.reports = workQueue(agent, COMPONENT, (key) => this.report(key));
    this.checks = workQueue(agent, COMPONENT, (key) => this.check(key));
  }

  assign(key: string, pod: WholePod | undefined): void {
    const known = this.checkers.get(key);
    const stored = failuresIn(pod?.status?.conditions);
    const checkers = (pod ? targetsIn(pod) : []).map((target): [string, Checker] => {
      const id = target.containerID;
      const checker =
        known?.get(id) ??
        new Checker(
          this.agent,
          target,
          stored.find((each) => each.containerID === id),
        );
      checker.target = target;
      if (!known?.has(id)) this.checks.add(`${key} ${id}`);
      return [id, checker];
    });
    if (checkers.length > 0) this.checkers.set(key, new Map(checkers));
    else this.checkers.delete(key);
    if (checkers.length > 0 || stored.length > 0) this.reports.add(key);
  }

  private async check(key: string): Promise<Requeue> {
    const [pod = "", id = ""] = key.split(" ");
    const checker = this.checkers.get(pod)?.get(id);
    if (!checker) return {};
    const { failure } = checker;
    const again = await checker.step();
    if (checker.failure !== failure) this.reports.add(pod);
    return { again };
  }

  private async report(key: string): Promise<Requeue> {
    const { cache, sources, client, host } = this.agent;
    const pod = cache.informer(sources.pods).store.get(key);
    if (!pod || isTerminating(pod)) return {};
    const failures = [...(this.checkers.get(key)?.values() ?? [])].flatMap(({ failure }) => failure ?? []);
    const { conditions = [] } = pod.status ?? {};
    const type = LIVENESS_CONDITION.failed;
    const message = JSON.stringify(failures);
    if (message === (findCondition(conditions, type)?.message ?? "[]")) return {};
    const condition = transition(
      conditions,
      { type, status: failures.length > 0 ? "True" : "False", message },
      host.clock.now(),
    );
    const { uid, resourceVersion } = pod.metadata;
    const body = { metadata: { uid, resourceVersion }, status: { conditions: [condition] } };
    await client.patch(PODS, pod.metadata, body, { type: "strategic", subresource: "status" });
    return {};
  }
}

export const livenessProber: AgentPart = {
  reads: ["pods"],
  // Pods that have lost their probes need it whatever the gate says now.
  enabled: () => true,
  start(agent) {
    const liveness = new Liveness(agent);
    follow(agent, agent.sources.pods, ({ metadata, spec }, { old, next }) => {
      if (spec.nodeName === agent.node) liveness.assign(keyOf(metadata), next);
      else if (old?.spec.nodeName === agent.node) liveness.assign(keyOf(metadata), undefined);
    });
  },
};
