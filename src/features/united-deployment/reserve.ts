/** Adaptive with `reserveUnschedulablePods`: pending pods stay, and later subsets run stand-ins for them. */

import { LABEL } from "#api/keys";
import { SCHEDULABLE } from "#api/topology";
import { type Adaptive, subsetsOf } from "#api/united-deployment/settings";
import { transition } from "#kube/conditions";
import { compareText } from "#kube/json";
import { sum } from "#kube/lists";
import { type Action, type ActionType, act } from "#runtime/actions";
import { earliest } from "#runtime/plan";
import { stuckAt } from "#workload/placement/placement";
import { isReady, type Pod, patchPod, readySince } from "#workload/pod/pod";
import { allocateInOrder, boundsOf, type Demand } from "./allocation.ts";
import { dueForUpdate, type Snapshot, type SubsetShare, type SubsetState, storedCondition } from "./members.ts";
import { FAILED } from "./rewrite.ts";
import { unavailableAllowed } from "./workload-kinds.ts";

const MARK_POD: ActionType = { what: "label pod", failed: FAILED };

interface Reservations {
  readonly member: SubsetState;
  /** The subset was unschedulable, or has just been added. */
  readonly wasClosed: boolean;
  readonly reserved: ReadonlyMap<Pod, string>;
  /** Old pods that are to be updated. */
  readonly due: ReadonlySet<Pod>;
  readonly wakeAt?: number;
}

const markOf = ({ metadata }: Pod): string | undefined => metadata.labels?.[LABEL.reservedPod];

export const isReserved = (pod: Pod): boolean => markOf(pod) === "true";

function reservationsOf(
  snapshot: Snapshot,
  member: SubsetState,
  settings: Adaptive,
  updatingSince: number,
): Reservations {
  const { united, now } = snapshot;
  const { criticalSeconds, durationSeconds } = settings;
  const known = united.status?.subsetStatuses;
  const added = !!known?.length && !known.some(({ name }) => name === member.subset.name);
  const wasClosed = added || storedCondition(united, member)?.status === "False";
  const ordered = member.pods.toSorted(
    (a, b) => Number(isReserved(b)) - Number(isReserved(a)) || compareText(a.metadata.name, b.metadata.name),
  );
  const due = new Set(dueForUpdate(snapshot, member, ordered));
  const times: number[] = [];
  function hasCome(time: number | undefined): boolean {
    if (time !== undefined && time > now) times.push(time);
    return time !== undefined && time <= now;
  }
  function whyReserved(pod: Pod): string | undefined {
    if (due.has(pod) && hasCome(updatingSince + criticalSeconds * 1000))
      return `it was not updated within ${criticalSeconds} s`;
    if (!due.has(pod) && hasCome(stuckAt(pod, criticalSeconds))) return `it found no node in ${criticalSeconds} s`;
    if (!isReserved(pod) && !(wasClosed && markOf(pod) === undefined)) return undefined;
    const provenAt = isReady(pod) && !due.has(pod) ? (readySince(pod) ?? now) + durationSeconds * 1000 : undefined;
    return hasCome(provenAt) ? undefined : `its subset was unschedulable, so it must be ready for ${durationSeconds} s`;
  }
  const reserved = new Map<Pod, string>();
  for (const pod of member.pods) {
    const why = whyReserved(pod);
    if (why) reserved.set(pod, why);
  }
  return { member, wasClosed, reserved, due, wakeAt: earliest(times) };
}

/**
 * Pending pods would use up the workload's `maxUnavailable`, and stall its update. Old pods that still serve are let
 * go as well, but only once stand-ins are ready for all of them.
 */
function raisedLimit(snapshot: Snapshot, found: Reservations, replicas: number, covered: boolean): number | undefined {
  const { subsetKind, template } = snapshot;
  const { member, reserved, due } = found;
  const { type } = template.spec[subsetKind.strategyField] ?? {};
  if (reserved.size === 0 || due.size === 0 || (type || "RollingUpdate") !== "RollingUpdate") return undefined;
  const replaced = covered ? [...due].filter((pod) => reserved.has(pod) && isReady(pod)).length : 0;
  const needed = Math.min(replicas - member.ready + replaced, replicas);
  return needed > unavailableAllowed(snapshot, replicas) ? needed : undefined;
}

/** `updatingSince` is when the UnitedDeploymentUpdated condition last changed. */
export function shareWithReserves(snapshot: Snapshot, settings: Adaptive, updatingSince: number): SubsetShare[] {
  const { united, total, members, now } = snapshot;
  const all = members.map((member) => reservationsOf(snapshot, member, settings, updatingSince));
  const demands = all.map(({ member, wasClosed, reserved }): Demand => {
    const { min, max } = boundsOf(member.subset, total);
    return {
      min,
      max: reserved.size > 0 ? Math.min(max, member.size) : max,
      counted: wasClosed || reserved.size > 0 ? member.pods.length - reserved.size : undefined,
    };
  });
  const sizes = allocateInOrder(total, subsetsOf(united.spec), demands);
  const serving = all.map(({ member, reserved }) => member.pods.filter((pod) => isReady(pod) && !reserved.has(pod)));
  const covered = sum(serving.map(({ length }) => length)) >= total;
  return all.map((found, at) => {
    const { member, wasClosed, reserved, wakeAt } = found;
    const [replicas, before] = [sizes[at] ?? 0, storedCondition(united, member)];
    // A subset that has just recovered stays unschedulable while it grows, until its new pods have run too.
    const closed = reserved.size > 0 || (wasClosed && replicas > member.pods.length);
    const reason =
      closed && reserved.size === 0 && (before?.reason ?? "created") === "created" ? "created" : "reschedule";
    const state = { type: SCHEDULABLE, status: closed ? "False" : "True", reason };
    const schedulable = transition(before && [before], state, now);
    const maxUnavailable = raisedLimit(snapshot, found, replicas, covered);
    return { member, replicas, schedulable, reserved, maxUnavailable, wakeAt };
  });
}

/** Sets the reserved-pod label on the subset's pods. Without `reserveUnschedulablePods`, it removes the label. */
export function markPods({ member, reserved }: SubsetShare): Action[] {
  return member.pods.flatMap((pod): Action[] => {
    const why = reserved?.get(pod);
    const mark = reserved && String(why !== undefined);
    if (mark === markOf(pod)) return [];
    const reason = why ?? (reserved ? "it counts towards replicas" : "pods are no longer reserved");
    const write = patchPod(pod, { metadata: { labels: { [LABEL.reservedPod]: mark ?? null } } }, "uid");
    const what = why ? "reserve pod" : isReserved(pod) ? "release pod" : MARK_POD.what;
    return [{ ...act(MARK_POD, pod.metadata.name, reason, write), what }];
  });
}
