/** Admission's choice of a subset for a new pod, and the reservation that records it. */
import type { SpreadStatus, WorkloadSpread } from "#api/workload-spread/schema";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { entry, timestamp, withEntries } from "#kube/objects";
import type { Reservation, ReservationResult } from "#runtime/admission/reservations/reservation";
import { refusedBy, tooManyRequests } from "#runtime/admission/reservations/reservation";
import type { Context } from "#runtime/context";
import type { Index } from "#runtime/view";
import { costScale, costWithin, hasPercentages, matchOf, type Surge } from "#workload/placement/spread";
import { isActive, type Pod, podSource } from "#workload/pod/pod";
import { isOfVersion } from "./membership.ts";
import { isPassedOver, recorded, type Tally, taken, talliesOf } from "./places.ts";
import { limitsOf } from "./target.ts";

/** A pod that was admitted this long ago and is not stored yet has probably been refused. */
const IN_FLIGHT = 4000;
/** By now it surely has: a later webhook gets 10 s by default, and entries are rounded down to whole seconds. */
const ABANDONED = 11_000;

/** What a pod is awarded. With no `subset`, none has room. */
export interface Place {
  readonly subset?: string;
  readonly cost?: number;
}

export const awardOf = (place: Place): string => JSON.stringify(place);
export const placeIn = (award: string): Place => JSON.parse(award) as Place;

/** A pod that asks for a place. */
export interface Applicant {
  readonly version: string;
  /** Stands for the pod until the controller sees it. */
  readonly key: string;
  readonly surge: Surge;
  readonly dryRun: boolean;
}

function nextPlace({ spec: { subsets } }: WorkloadSpread, tallies: readonly Tally[], at: number): Place {
  const subset = subsets[at]?.name;
  if (subset === undefined) return {};
  if (!hasPercentages(subsets)) return { subset, cost: costWithin(at, subsets.length) };
  const counts = tallies.map((tally) => Math.max(taken(tally), 0));
  return { subset, cost: costScale(subsets, counts)(at, (counts[at] ?? 0) + 1) };
}

/** What a reservation is likely to be awarded, going by the cache alone. */
export function likelyPlace(spread: WorkloadSpread, version: string): Place {
  const stored = entry(spread.status?.versionedSubsetStatuses, version);
  const at = spread.spec.subsets.findIndex(
    (subset) =>
      subset.maxReplicas !== 0 &&
      stored?.find(({ name }) => name === subset.name)?.missingReplicas !== 0 &&
      !isPassedOver(spread, subset),
  );
  return nextPlace(spread, talliesOf(spread, version), at);
}

const termOf = (...parts: readonly (string | undefined)[]): string => JSON.stringify(parts);

/** Active pods by their subset, and by their key in it. */
const byPlace: Index<Pod> = (pod) => {
  const match = isActive(pod) ? matchOf(pod) : undefined;
  if (!match) return [];
  const { namespace, name } = pod.metadata;
  return [termOf(namespace, match.name, match.subset), termOf(namespace, match.name, match.subset, match.uid ?? name)];
};

/** How many pods of the version the subset really has, and the entries of those that it is still promised. */
function occupancyOf(
  { metadata }: WorkloadSpread,
  { name, creatingPods = {}, deletingPods }: Tally,
  version: string,
  { view, now }: Context,
): { pods: number; unseen: { key: string; age: number }[] } {
  const find = (...key: string[]): readonly Pod[] =>
    view.find(podSource, byPlace, termOf(metadata.namespace, metadata.name, name, ...key));
  const stays = (pod: Pod): boolean => isOfVersion(pod, version) && !entry(deletingPods, pod.metadata.name);
  return {
    pods: find().filter(stays).length,
    unseen: Object.entries(creatingPods)
      .filter(([key]) => !find(key).some(stays))
      .map(([key, time]) => ({ key, age: now - Date.parse(time) })),
  };
}

function withCreating(tally: Tally, entries: Readonly<Record<string, string | undefined>>): Tally {
  return { ...tally, creatingPods: withEntries(tally.creatingPods, entries) };
}

function undecided(
  { metadata }: WorkloadSpread,
  { name }: Tally,
  inFlight: boolean,
): ReservationResult<WorkloadSpread> {
  const message = `the last places in subset ${name} of WorkloadSpread ${metadata.name} went to pods that do not exist yet; if those were refused, the places are free again within ${ABANDONED / 1000} s`;
  const refusal = tooManyRequests(message, inFlight ? 1 : undefined);
  return { refusal: refusedBy(WORKLOAD_SPREADS, metadata.name, refusal), tentative: inFlight };
}

/**
 * Takes a place in the first subset with room. A pod never moves, so it passes a subset only when that is full of pods
 * that exist: a quota or a later webhook may yet refuse those that were only admitted.
 */
export function takePlace({ version, key, surge, dryRun }: Applicant): Reservation<WorkloadSpread>["decide"] {
  return (spread, context) => {
    const tallies = talliesOf(spread, version);
    const open = spread.spec.subsets.map((subset) => !isPassedOver(spread, subset));
    const held = tallies.findIndex(({ creatingPods }, at) => open[at] && entry(creatingPods, key));
    const awardAt = (at: number, tally: Tally): string => awardOf(nextPlace(spread, tallies.with(at, tally), at));
    const limits = limitsOf(spread, context);
    const time = timestamp(context.now);
    const entered = (tally: Tally): SpreadStatus =>
      recorded(spread, version, limits, withCreating(tally, { [key]: time }));
    const own = tallies[held];
    if (own) {
      // A repeated request renews its entry, or the next pod could take it for abandoned while this one is being stored.
      const status = entry(own.creatingPods, key) === time ? undefined : entered(own);
      return { award: awardAt(held, withCreating(own, { [key]: undefined })), status };
    }

    const take = (at: number, tally: Tally): ReservationResult<WorkloadSpread> => ({
      award: awardAt(at, tally),
      status: entered(tally),
      undo(later) {
        const now = talliesOf(later, version).find(({ name }) => name === tally.name);
        return now && entry(now.creatingPods, key) === time
          ? recorded(later, version, limits, withCreating(now, { [key]: undefined }))
          : undefined;
      },
    });

    let tentative = false;
    for (const [at, tally] of tallies.entries()) {
      const room = (limits[at] ?? Infinity) + (surge.get(tally.name) ?? 0);
      if (!open[at] || room === 0) continue;
      if (room === Infinity) return { award: awardAt(at, tally), tentative };
      if (taken(tally) < room) return { ...take(at, tally), tentative };
      const { pods, unseen } = occupancyOf(spread, tally, version, context);
      if (pods >= room) continue;
      if (taken(tally) - unseen.length >= room) {
        // The status counts pods that have gone or finished, and the controller is about to say so.
        tentative = true;
        continue;
      }
      if (dryRun) return { award: awardAt(at, tally) };
      const abandoned = unseen.filter(({ age }) => !(age < ABANDONED));
      const swept = withCreating(tally, Object.fromEntries(abandoned.map((each) => [each.key, undefined])));
      if (taken(swept) >= room)
        return undecided(
          spread,
          tally,
          unseen.some(({ age }) => age < IN_FLIGHT),
        );
      // The watch may be late, so only a new list proves that those pods never came.
      context.view.relist(podSource, spread.metadata.namespace);
      return { ...take(at, swept), tentative };
    }
    return { award: awardOf({}), tentative };
  };
}
