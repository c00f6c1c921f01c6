import { namespaceCount } from "#api/mesh/ownership";
import { DEFAULT_SUBSET, type Table } from "#api/mesh/table";
import type { VirtualApp, VirtualAppStatus } from "#api/mesh/virtual-app";
import { withCondition } from "#kube/conditions";
import { type Wait, waitReason } from "#runtime/plan";
import { SYMPTOM } from "#workload/status/wait-reasons";
import { leaderOf, type OperatorPod, serves, subsetOf } from "./members.ts";

const NO_READY_POD = waitReason("NoReadyPod", "run a pod with the subset's labels", SYMPTOM);
const MOST_MESSAGES = 5;

function subsetNames(app: VirtualApp): string[] {
  return [DEFAULT_SUBSET, ...(app.spec.subsets ?? []).map(({ name }) => name)];
}

export function unserved(app: VirtualApp, pods: readonly OperatorPod[]): Wait[] {
  return subsetNames(app)
    .filter((name) => !pods.some((member) => subsetOf(member) === name && serves(member)))
    .map((name) => ({
      reason: NO_READY_POD,
      message: `${name ? `subset ${name}` : "the default subset"} has no ready pod, so nobody looks after what it owns`,
      passive: true,
    }));
}

export function statusOf(
  app: VirtualApp,
  { routes: [route], serial }: Table,
  pods: readonly OperatorPod[],
  obstacles: Readonly<Record<"Settled" | "Served", readonly Wait[]>>,
  now: number,
): VirtualAppStatus {
  const subsets = subsetNames(app).map((name) => {
    const own = pods.filter((member) => member.proxied && subsetOf(member) === name);
    const applied = own.flatMap(({ report }) => report?.applied ?? []);
    return {
      name,
      pods: own.map(({ pod }) => pod.metadata.name),
      leader: leaderOf(own)?.pod.metadata.name,
      namespaces: route ? namespaceCount(route, name) : 0,
      appliedRoute: applied.length > 0 ? Math.min(...applied) : undefined,
    };
  });
  let conditions = app.status?.conditions;
  for (const [type, waits] of Object.entries(obstacles)) {
    const messages = waits.slice(0, MOST_MESSAGES).map(({ message }) => message);
    const state = waits[0]
      ? { status: "False", reason: waits[0].reason.name, message: messages.join(". ") }
      : { status: "True", reason: type };
    conditions = withCondition(conditions, { type, ...state }, now);
  }
  return { observedGeneration: app.metadata.generation, route: serial, subsets, conditions };
}
