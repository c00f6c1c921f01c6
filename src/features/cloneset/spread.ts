/**
 * Keeps the shape of a WorkloadSpread over the set. A surge ends with some old pods leaving unreplaced, so new pods must
 * go where those are. The pods' deletion costs may lag behind a pass, so the order is worked out from the spread itself.
 */
import { CLONESETS } from "#api/cloneset/schema";
import { ANNOTATION } from "#api/keys";
import type { WorkloadSpread } from "#api/workload-spread/schema";
import { groupBy, groupToMap } from "#kube/lists";
import type { StringMap } from "#kube/objects";
import { referenceKey, referenceTo } from "#workload/owners/controllers";
import { costOutside, costScale, isOverflow, matchOf } from "#workload/placement/spread";
import { deletionCost } from "#workload/pod/order";
import { spreadSource } from "#workload/sources";
import { backlogOf, type CloneSetPod, pinnedAmong, type Snapshot } from "./snapshot.ts";

/** It only peeks, so a cluster that serves no WorkloadSpreads is never asked for one. */
function spreadOf({ set, members, context }: Snapshot): WorkloadSpread | undefined {
  if (!context.gates.WorkloadSpread) return undefined;
  const { namespace } = set.metadata;
  const own = referenceKey(namespace, referenceTo(CLONESETS, set.metadata));
  for (const { pod } of members) {
    const name = matchOf(pod)?.name;
    const spread = name ? context.view.peek(spreadSource, { namespace, name }) : undefined;
    if (spread?.spec?.subsets && referenceKey(namespace, spread.spec.targetRef) === own) return spread;
  }
  return undefined;
}

/**
 * The candidates in the order in which the spread can spare them, once those in `gone` have left. Within a subset they
 * keep their order. Undefined if the set has no spread.
 */
function sparedFirst(
  snapshot: Snapshot,
  candidates: readonly CloneSetPod[],
  gone: readonly CloneSetPod[],
): CloneSetPod[] | undefined {
  const spread = candidates.length > 0 ? spreadOf(snapshot) : undefined;
  if (!spread) return undefined;
  const { subsets } = spread.spec;
  const positions = new Map(subsets.map(({ name }, at) => [name, at]));
  const positionOf = ({ pod }: CloneSetPod): number | undefined => {
    const match = matchOf(pod);
    return match?.name === spread.metadata.name ? (positions.get(match.subset) ?? -1) : undefined;
  };
  const left = new Set(gone);
  const staying = groupToMap(
    snapshot.members.filter((member) => !left.has(member)),
    positionOf,
  );
  const counts = subsets.map((_, at) => staying.get(at)?.length ?? 0);
  const scale = costScale(subsets, [...counts]);
  const costOf = (member: CloneSetPod): number => {
    const at = positionOf(member);
    if (at === undefined && !isOverflow(member.pod)) return deletionCost(member.pod);
    if (at === undefined || at < 0) return costOutside(subsets.length);
    const nth = counts[at] ?? 0;
    counts[at] = nth - 1;
    return scale(at, nth);
  };
  const last = pinnedAmong(snapshot, candidates);
  return [candidates.filter((member) => !last.has(member)), [...last]].flatMap((group) =>
    group
      .map((member) => ({ member, cost: costOf(member) }))
      .sort((a, b) => a.cost - b.cost)
      .map(({ member }) => member),
  );
}

/**
 * Reorders pods that are in deletion order. Unavailable ones still go first, unless a surge is winding down: the
 * update is about to reach those, and other pods have lent their places.
 */
export function inSpreadOrder(
  snapshot: Snapshot,
  lineUp: readonly CloneSetPod[],
  gone: readonly CloneSetPod[],
): readonly CloneSetPod[] {
  const { members, policy } = snapshot;
  const ordered = sparedFirst(snapshot, lineUp, gone);
  if (!ordered) return lineUp;
  const surging =
    members.length <= policy.replicas + policy.maxSurge && backlogOf(snapshot, ({ updated }) => updated).count > 0;
  return surging ? ordered : ordered.sort((a, b) => Number(a.available) - Number(b.available));
}

/** Of the pods that wait for an update, in their order, those that the end of the surge should remove instead. */
export function endOfSurge(snapshot: Snapshot, waiting: readonly CloneSetPod[]): ReadonlySet<CloneSetPod> {
  const { members, policy } = snapshot;
  const going = members.filter(({ marked, leaving }) => marked || leaving);
  const surge = Math.min(members.length - going.length - policy.replicas, policy.maxSurge);
  const candidates = surge > 0 ? waiting.filter(({ marked }) => !marked).reverse() : [];
  return new Set(sparedFirst(snapshot, candidates, going)?.slice(0, surge));
}

/** Tells admission whose places new pods may share: those of the `surge` pods that will leave with no replacement. */
export function surgeAnnotations(snapshot: Snapshot, outdated: readonly CloneSetPod[], surge: number): StringMap {
  const { members, policy } = snapshot;
  const uncounted = policy.excludeLeaving ? members.filter(({ leaving }) => leaving) : [];
  if (surge + uncounted.length === 0 || !spreadOf(snapshot)) return {};
  const going = members.filter(({ marked, leaving }) => marked || (leaving && !policy.excludeLeaving));
  const others = outdated.filter(({ marked, leaving }) => !marked && !leaving);
  const surplus = [...going, ...(sparedFirst(snapshot, others, [...uncounted, ...going]) ?? [])].slice(0, surge);
  const names = [...uncounted, ...surplus].flatMap(({ pod }) => matchOf(pod)?.subset ?? []);
  const counts = groupBy(names, (name) => name).map(([name, same]) => [name, same.length]);
  return counts.length > 0 ? { [ANNOTATION.spreadSurge]: JSON.stringify(Object.fromEntries(counts)) } : {};
}
