/** How many pods each subset has, by the status, and the reservation that frees a place in one. */

import type { SubsetMatch } from "#api/metadata/pod";
import { SCHEDULABLE } from "#api/topology";
import type { SpreadSpec, SpreadStatus, Subset, SubsetStatus, WorkloadSpread } from "#api/workload-spread/schema";
import { findCondition } from "#kube/conditions";
import { entry, isTerminating, type KubeObject, timestamp, withEntries } from "#kube/objects";
import { PODS, pathOf } from "#kube/resource";
import type { Reservation } from "#runtime/admission/reservations/reservation";
import { readLive } from "#runtime/view";
import { spreadSource } from "#workload/sources";
import { type Limits, limitsOf } from "./target.ts";

export type Tally = Omit<SubsetStatus, "missingReplicas">;

/** After how many seconds a pod is stuck, or undefined if rescheduling is off. */
export function criticalSecondsOf({ scheduleStrategy: { type, adaptive } = {} }: SpreadSpec): number | undefined {
  const seconds = adaptive?.rescheduleCriticalSeconds ?? 0;
  return type === "Adaptive" && seconds > 0 ? seconds : undefined;
}

export function isPassedOver({ spec, status }: WorkloadSpread, subset: Subset): boolean {
  if (criticalSecondsOf(spec) === undefined || subset === spec.subsets.at(-1)) return false;
  const conditions = status?.subsetStatuses?.find(({ name }) => name === subset.name)?.conditions;
  return findCondition(conditions, SCHEDULABLE)?.status === "False";
}

export function taken({ replicas, creatingPods = {}, deletingPods = {} }: Tally): number {
  return replicas + Object.keys(creatingPods).length - Object.keys(deletingPods).length;
}

export function withMissing(tally: Tally, limit: number | undefined): SubsetStatus {
  return { ...tally, missingReplicas: limit === undefined ? -1 : Math.min(Math.max(limit - taken(tally), 0), limit) };
}

/** One for each subset of the spec. */
export function talliesOf({ spec, status }: WorkloadSpread, version: string): Tally[] {
  const stored = entry(status?.versionedSubsetStatuses, version);
  return spec.subsets.map(({ name }) => stored?.find((each) => each.name === name) ?? { name, replicas: 0 });
}

export function recorded(spread: WorkloadSpread, version: string, limits: Limits, changed: Tally): SpreadStatus {
  const list = talliesOf(spread, version).map((each, i) =>
    withMissing(each.name === changed.name ? changed : each, limits[i]),
  );
  return { ...spread.status, versionedSubsetStatuses: { ...spread.status?.versionedSubsetStatuses, [version]: list } };
}

/** Limits form consecutive ranges of ordinals. */
export function subsetForOrdinal(spread: WorkloadSpread, ordinal: number): string | undefined {
  let end = 0;
  const found = spread.spec.subsets.find((subset) => {
    if (isPassedOver(spread, subset)) return false;
    end += Number(subset.maxReplicas ?? Infinity);
    return ordinal < end;
  });
  return found?.name;
}

/** Frees the place of a pod that is about to be deleted, so that its replacement finds it. */
export function freePlace({ metadata }: KubeObject, match: SubsetMatch, version: string): Reservation<WorkloadSpread> {
  const { namespace, name } = metadata;
  return {
    source: spreadSource,
    address: { namespace, name: match.name },
    optional: true,
    reads: [{ method: "GET", path: pathOf(PODS, metadata) }],
    decide(spread, context) {
      const tallies = talliesOf(spread, version);
      const at = tallies.findIndex((each) => each.name === match.subset);
      const [tally, limits] = [tallies[at], limitsOf(spread, context)];
      // If another request has deleted it meanwhile, the controller may have freed its place already.
      const live = readLive(context.view, PODS, metadata);
      if (!tally || live?.metadata.uid !== metadata.uid || isTerminating(live)) return {};
      const key = match.uid ?? name;
      const unseen = entry(tally.creatingPods, key) !== undefined;
      if (!unseen && (tally.replicas === 0 || entry(tally.deletingPods, name))) return {};
      // A pod that the controller has not counted yet is counted here, so that a repeated request frees nothing more.
      const counted = unseen
        ? {
            ...tally,
            replicas: tally.replicas + 1,
            creatingPods: withEntries(tally.creatingPods, { [key]: undefined }),
          }
        : tally;
      const freed = { ...counted, deletingPods: withEntries(tally.deletingPods, { [name]: timestamp(context.now) }) };
      // This counts in a subset that stays full too: a surge has room beyond the limit, and further deletions add up.
      return { status: recorded(spread, version, limits, freed) };
    },
  };
}
