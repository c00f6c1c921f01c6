/** Deletion costs, which make the workload's own scale-in leave the subsets as the spread asks for them. */
import { ANNOTATION } from "#api/keys";
import type { WorkloadSpread } from "#api/workload-spread/schema";
import { compareText } from "#kube/json";
import { groupToMap } from "#kube/lists";
import { controllerOf, type DraftMeta } from "#kube/objects";
import type { Context } from "#runtime/context";
import { replicaSetSource, revisionNumber } from "#workload/native/deployment";
import { byController, deploymentSource, referenceKey, sourceOf } from "#workload/owners/controllers";
import {
  COST_STEP,
  costBeyond,
  costOutside,
  costScale,
  costWithin,
  hasPercentages,
  isOverflow,
} from "#workload/placement/spread";
import { markedOffset } from "#workload/pod/deletion-cost";
import { inUpdateOrder, deletionCost as storedCost } from "#workload/pod/order";
import { isReady, type Pod } from "#workload/pod/pod";
import { type SpreadPod, UNASSIGNED, versionOf } from "./membership.ts";
import { type Limits, targetKindOf } from "./target.ts";

export interface Cost {
  /** Undefined for a pod that should have none of ours. */
  readonly value?: number;
  readonly reason: string;
}

/** Whether costs count in the pod's scale-in. A custom kind may leave that to a ReplicaSet or CloneSet of its own. */
export function isCosted({ spec }: WorkloadSpread, pod: { readonly metadata: DraftMeta }): boolean {
  const owner = controllerOf(pod);
  return (targetKindOf(spec.targetRef) ?? (owner && targetKindOf(owner)))?.costed ?? false;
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

/** A ReplicaSet deletes unready pods first whatever they cost. Among ready ones, a probe may say which are worth least. */
const worth = (pod: Pod): number => (isReady(pod) ? markedOffset(pod) : -COST_STEP);

const leastWorthFirst = (pods: readonly Pod[]): Pod[] => inUpdateOrder(pods).sort((a, b) => worth(a) - worth(b));

/**
 * Gives each pod one of these falling costs, the worthier pods the higher ones. Among equals a pod keeps the cost that
 * it has, so one that comes or goes costs a write or two, and not one for each pod.
 */
function dealt(pods: readonly Pod[], costs: readonly number[]): Map<Pod, number> {
  const hands = new Map<Pod, number>();
  for (const equals of groupToMap(leastWorthFirst(pods).reverse(), worth).values()) {
    const holders = groupToMap(equals, storedCost);
    const spare = costs.slice(hands.size, hands.size + equals.length).filter((cost) => {
      const holder = holders.get(cost)?.pop();
      if (holder) hands.set(holder, cost);
      return !holder;
    });
    for (const [i, pod] of equals.filter((each) => !hands.has(each)).entries()) hands.set(pod, spare[i] ?? 0);
  }
  return hands;
}

export function costsOf(
  spread: WorkloadSpread,
  active: readonly SpreadPod[],
  limits: Limits,
  context: Context,
): Map<Pod, Cost> {
  const costs = new Map<Pod, Cost>();
  if (active.length === 0) return costs;
  const { subsets } = spread.spec;
  const newest = newestVersion(spread, active, context);
  const set = (pod: Pod, base: number, reason: string): unknown =>
    costs.set(pod, { value: base + markedOffset(pod), reason });
  const everyVersion = groupToMap(active, ({ at }) => at);
  const counts = subsets.map((_, at) => everyVersion.get(at)?.length ?? 0);
  const scale = hasPercentages(subsets) ? costScale(subsets, counts) : undefined;
  // Under percentages old pods line up behind the new ones of their subset, so they leave from where those arrive.
  const ahead = subsets.map(() => 0);
  const versions = [...groupToMap(active, (member) => member.version)].sort(
    ([a], [b]) => Number(b === newest) - Number(a === newest) || compareText(a, b),
  );
  for (const [version, members] of versions) {
    const bySubset = groupToMap(members, ({ at }) => at);
    const podsAt = (position: number): Pod[] => bySubset.get(position)?.map(({ pod }) => pod) ?? [];
    const isOld = version !== (newest ?? version);
    let overfull = false;
    for (const [at, { name }] of subsets.entries()) {
      // A rollout fills the first subset first, so that is where old pods must leave first.
      const rank = isOld ? subsets.length - 1 - at : at;
      const [pods, where] = [podsAt(at), `the limit of subset ${name}${isOld ? ", on an old version" : ""}`];
      const [within, first] = [Math.min(limits[at] ?? Infinity, pods.length), ahead[at] ?? 0];
      const [inside, beyond] = [`it is within ${where}`, `it is beyond ${where}`];
      if (scale) {
        const wanted = pods.map((_, i) => (i < within ? scale(at, first + i + 1) : costBeyond(rank)));
        for (const [pod, value] of dealt(pods, wanted))
          if (value > 0) costs.set(pod, { value, reason: `${inside}, and a scale-in must keep the percentages` });
          else set(pod, value, beyond);
      } else {
        for (const pod of pods) set(pod, costWithin(rank, subsets.length), inside);
        if (within < pods.length)
          for (const pod of leastWorthFirst(pods).slice(0, pods.length - within)) set(pod, costBeyond(rank), beyond);
      }
      ahead[at] = first + pods.length;
      overfull ||= within < pods.length;
    }
    for (const pod of podsAt(UNASSIGNED)) {
      if (isOverflow(pod) && !overfull)
        costs.set(pod, { reason: "no subset had room for it, and none is over its limit" });
      else set(pod, costOutside(subsets.length), "it is in no subset");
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
