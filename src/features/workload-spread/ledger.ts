/** Reconciles the pods that admission counted into subsets with the pods that exist. */
import type { SpreadStatus, SubsetStatus, WorkloadSpread } from "#api/workload-spread/schema";
import { accepted } from "#kube/client/client";
import type { ApiResponse } from "#kube/client/transport";
import { jsonEqual } from "#kube/json";
import { groupBy } from "#kube/lists";
import { entry, isSubdomain, type StringMap, type WholePod } from "#kube/objects";
import { PODS } from "#kube/resource";
import type { Context } from "#runtime/context";
import type { EventNote } from "#runtime/telemetry/events";
import { askFor } from "#runtime/view";
import { isActive, podSource, slimPod } from "#workload/pod/pod";
import type { SpreadPod } from "./membership.ts";
import { type Tally, taken, talliesOf } from "./places.ts";

const CREATION_TIMEOUT = 30_000;
const DELETION_TIMEOUT = 15_000;
/** Beyond this many pods, one list is asked for in place of a read of each. */
const MOST_READS = 50;
/** A burst is this many admitted pods not yet seen. It ends after `quiet` with no new one, or else after `longest`. */
const BURST = { places: 8, quiet: 2000, longest: 5000 };

export interface PlaceLedger {
  /** By version, one tally for each subset. */
  readonly versions: ReadonlyMap<string, readonly Tally[]>;
  readonly notices: readonly EventNote[];
  /** When each remaining entry expires. */
  readonly deadlines: readonly number[];
}

const createdSince = ({ pod }: SpreadPod, time: string): boolean =>
  Date.parse(pod.metadata.creationTimestamp) >= Date.parse(time);

/** The free room in each subset, which is all that admission reads. Seeing an admitted pod does not change it. */
function roomIn({ observedGeneration, versionedSubsetStatuses = {} }: SpreadStatus): unknown {
  const room = (each: SubsetStatus): unknown => [each.name, taken(each), each.missingReplicas, each.conditions];
  const versions = Object.entries(versionedSubsetStatuses).map(([version, list]) => [version, list.map(room)]);
  return [observedGeneration, Object.fromEntries(versions)];
}

/** Until when to delay a status write that only marks pods as seen. In a burst, each write makes admission conflict. */
export function heldUntil({ status = {} }: WorkloadSpread, next: SpreadStatus, now: number): number | undefined {
  const times = Object.values(status.versionedSubsetStatuses ?? {})
    .flat()
    .flatMap(({ creatingPods = {} }) => Object.values(creatingPods).map((time) => Date.parse(time)));
  if (times.length < BURST.places || !jsonEqual(roomIn(status), roomIn(next))) return undefined;
  const until = Math.min(Math.max(...times) + BURST.quiet, Math.min(...times) + BURST.longest);
  return until > now ? until : undefined;
}

/**
 * A pod under deletion that the cache lacks may be gone, or not seen yet. If the latter were struck from the status, a
 * repeated request to delete it would free a second place.
 */
export function catchUpWithDeletions({ metadata: { namespace }, status }: WorkloadSpread, { view }: Context): void {
  const absent = Object.values(status?.versionedSubsetStatuses ?? {})
    .flat()
    .flatMap(({ deletingPods = {} }) => Object.keys(deletingPods).filter(isSubdomain))
    .map((name) => ({ namespace, name }))
    .filter((address) => !view.get(podSource, address));
  const isThere = (reply: ApiResponse): boolean => reply.code !== 404 && isActive(slimPod(accepted(reply) as WholePod));
  if (absent.length > MOST_READS || askFor(view, PODS, absent).some(isThere)) view.relist(podSource, namespace);
}

export function settleLedger(
  spread: WorkloadSpread,
  members: readonly SpreadPod[],
  { view, now }: Context,
): PlaceLedger {
  const notices: EventNote[] = [];
  const deadlines: number[] = [];
  const byKey = new Map(members.map((member) => [member.key, member]));
  const byName = new Map(members.map((member) => [member.pod.metadata.name, member]));

  function remaining(
    entries: StringMap = {},
    isOpen: (key: string, time: string) => boolean,
    timeout: number,
    expired: (key: string) => EventNote,
  ): StringMap | undefined {
    const kept = Object.entries(entries).filter(([key, time]) => {
      if (!isOpen(key, time)) return false;
      const deadline = Date.parse(time) + timeout;
      // The watch may be late, so only a list made after the deadline proves that the pod never came or went.
      const waits = now < deadline || view.relist(podSource, spread.metadata.namespace) < deadline;
      if (waits) deadlines.push(deadline);
      else notices.push(expired(key));
      return waits;
    });
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  }

  function settled({ name, creatingPods, deletingPods }: Tally, active: readonly SpreadPod[]): Tally {
    const here = new Set(active);
    // A name can be used again, so the pod that bears it may be the one before.
    const isUnseen = (key: string, time: string): boolean => {
      const member = byKey.get(key);
      if (!member || key !== member.pod.metadata.name) return !member;
      return !createdSince(member, time) && !(here.has(member) && !entry(deletingPods, key));
    };
    const isStaying = (key: string, time: string): boolean => {
      const member = byName.get(key);
      // A generated name is not used again, so its pod is this one even if it was created within the same second.
      return member !== undefined && here.has(member) && (member.key !== key || !createdSince(member, time));
    };
    return {
      name,
      replicas: active.length,
      creatingPods: remaining(creatingPods, isUnseen, CREATION_TIMEOUT, (key) => ({
        type: "Warning",
        reason: "CreatePodFailed",
        message: `pod ${key} was given a place in subset ${name} but was never created, so the place is free again`,
      })),
      deletingPods: remaining(deletingPods, isStaying, DELETION_TIMEOUT, (key) => ({
        type: "Warning",
        reason: "DeletePodFailed",
        message: `the deletion of pod ${key} was admitted but did not happen, so it counts in subset ${name} again`,
      })),
    };
  }

  const active = new Map<string, readonly SpreadPod[]>(
    groupBy(
      members.filter(({ pod }) => isActive(pod)),
      ({ version }) => version,
    ),
  );
  const names = new Set([...Object.keys(spread.status?.versionedSubsetStatuses ?? {}), ...active.keys()]);
  const versions = [...names].flatMap((version) => {
    const pods = active.get(version) ?? [];
    const tallies = talliesOf(spread, version).map((tally, i) =>
      settled(
        tally,
        pods.filter(({ at }) => at === i),
      ),
    );
    return pods.length > 0 || tallies.some(({ creatingPods }) => creatingPods) ? [[version, tallies] as const] : [];
  });
  return { versions: new Map(versions), notices, deadlines };
}
