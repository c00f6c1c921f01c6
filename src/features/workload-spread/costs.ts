/** Deletion costs, which make the workload's own scale-in empty the subsets from the last one backwards. */
import { ANNOTATION } from "#api/keys";
import type { WorkloadSpread } from "#api/workload-spread/schema";
import { compareText } from "#kube/json";
import { groupBy } from "#kube/lists";
import type { Context } from "#runtime/context";
import { replicaSetSource, revisionNumber } from "#workload/native/deployment";
import { byController, deploymentSource, referenceKey, sourceOf } from "#workload/owners/controllers";
import { markedOffset } from "#workload/pod/deletion-cost";
import { inUpdateOrder } from "#workload/pod/order";
import { isReady, type Pod } from "#workload/pod/pod";
import { isOverflow, type SpreadPod, UNASSIGNED, versionOf } from "./membership.ts";
import type { Limits } from "./target.ts";

const STEP = 100;

export interface Cost {
  /** Undefined for a pod that should have none of ours. */
  readonly value?: number;
  readonly reason: string;
}

export function costWithin(at: number, subsets: number): number {
  return STEP * (subsets - at);
}

/** Undefined if every version counts as the newest. */
function newestVersion(spread: WorkloadSpread, active: readonly SpreadPod[], context: Context): string | undefined {
  const { namespace } = spread.metadata;
  const { targetRef } = spread.spec;
  if (sourceOf(targetRef) !== deploymentSource) {
    const created = ({ pod }: SpreadPod): string => pod.metadata.creationTimestamp;
    return active.toSorted((a, b) => compareText(created(a), created(b))).at(-1)?.version;
  }
  const sets = context.view.find(replicaSetSource, byController, referenceKey(namespace, targetRef));
  const [newest] = sets.toSorted((a, b) => revisionNumber(b) - revisionNumber(a));
  return newest && versionOf(spread, newest.spec.template, context);
}

/** The pods above the limit: those that a ReplicaSet would delete first and, among ready ones, the cheapest by a probe. */
function excessOf(pods: readonly Pod[], limit = pods.length): Pod[] {
  if (pods.length <= limit) return [];
  const marked = (pod: Pod): number => (isReady(pod) ? markedOffset(pod) : -STEP);
  return inUpdateOrder(pods)
    .sort((a, b) => marked(a) - marked(b))
    .slice(0, pods.length - limit);
}

export function costsOf(
  spread: WorkloadSpread,
  active: readonly SpreadPod[],
  limits: Limits,
  context: Context,
): Map<Pod, Cost> {
  const { subsets } = spread.spec;
  const newest = newestVersion(spread, active, context);
  const costs = new Map<Pod, Cost>();
  const set = (pod: Pod, base: number, reason: string): unknown =>
    costs.set(pod, { value: base + markedOffset(pod), reason });
  for (const [version, members] of groupBy(active, (member) => member.version)) {
    const podsAt = (position: number): Pod[] => members.filter(({ at }) => at === position).map(({ pod }) => pod);
    const isOld = version !== (newest ?? version);
    let overfull = false;
    for (const [at, { name }] of subsets.entries()) {
      // A rollout fills the first subset first, so that is where old pods must leave first.
      const rank = isOld ? subsets.length - 1 - at : at;
      const [pods, where] = [podsAt(at), `the limit of subset ${name}${isOld ? ", on an old version" : ""}`];
      const excess = excessOf(pods, limits[at]);
      for (const pod of pods) set(pod, costWithin(rank, subsets.length), `it is within ${where}`);
      for (const pod of excess) set(pod, -STEP * (rank + 1), `it is beyond ${where}`);
      overfull ||= excess.length > 0;
    }
    for (const pod of podsAt(UNASSIGNED)) {
      if (isOverflow(pod) && !overfull)
        costs.set(pod, { reason: "no subset had room for it, and none is over its limit" });
      else set(pod, -STEP * (subsets.length + 1), "it is in no subset");
    }
  }
  return costs;
}

/** A pod that we let go of gets back the cost that a marker asked for. */
export function releasePatch({ metadata }: Pod): object {
  const { deletionCost, deletionCostBy, markedDeletionCost } = ANNOTATION;
  const marked = metadata.annotations?.[markedDeletionCost] ?? null;
  return { metadata: { annotations: { [deletionCost]: marked, [deletionCostBy]: null, [markedDeletionCost]: null } } };
}

/** Undefined if the pod has its cost already. */
export function costPatch({ metadata: { name } }: WorkloadSpread, pod: Pod, { value }: Cost): object | undefined {
  const { deletionCost, deletionCostBy } = ANNOTATION;
  const own = pod.metadata.annotations ?? {};
  if (value === undefined) return own[deletionCostBy] === undefined ? undefined : releasePatch(pod);
  if (own[deletionCost] === String(value) && own[deletionCostBy] === name) return undefined;
  return { metadata: { annotations: { [deletionCost]: String(value), [deletionCostBy]: name } } };
}
