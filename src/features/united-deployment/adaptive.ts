/** Adaptive, with no reserved pods: a subset that cannot schedule shrinks to its ready pods, and is retried later. */
import { SCHEDULABLE } from "#api/topology";
import { type Adaptive, subsetsOf } from "#api/united-deployment/settings";
import type { Condition } from "#kube/conditions";
import { sum } from "#kube/lists";
import { timestamp } from "#kube/objects";
import { earliest } from "#runtime/plan";
import { isStuck, stuckAt } from "#workload/placement/placement";
import { allocateInOrder, boundsOf, type Demand } from "./allocation.ts";
import type { Snapshot, SubsetShare, SubsetState } from "./members.ts";
import { dueForUpdate, partitionFor, storedCondition } from "./members.ts";
import { heldBack, unavailableAllowed } from "./workload-kinds.ts";

function outlookOf({ united, now }: Snapshot, member: SubsetState, settings: Adaptive): Omit<SubsetShare, "replicas"> {
  const { criticalSeconds, durationSeconds } = settings;
  const reopensAt = (condition: Condition | undefined): number =>
    condition?.status === "False"
      ? Date.parse(condition.lastTransitionTime ?? "") + Math.max(durationSeconds, 1) * 1000
      : 0;
  const before = storedCondition(united, member);
  const changed = { type: SCHEDULABLE, lastTransitionTime: timestamp(now) };
  const message = `a pod found no node in ${criticalSeconds} s`;
  let schedulable = before;
  if (!(now < reopensAt(before))) {
    if (member.pods.some((pod) => isStuck(pod, criticalSeconds, now)))
      schedulable = { ...changed, status: "False", reason: "reschedule", message };
    else if (before?.status === "False") schedulable = { ...changed, status: "True", reason: "recover" };
  }
  const times = [reopensAt(schedulable), ...member.pods.map((pod) => stuckAt(pod, criticalSeconds) ?? 0)];
  return { member, schedulable, wakeAt: earliest(times.filter((time) => time > now)) };
}

/** Surge pods, and those that a scale-in has yet to remove, must not be taken out of another subset's share. */
const keptBy = ({ ready, size }: SubsetState): number => Math.min(ready, size);

/** A new patch makes no revision, so only the workload's status tells of that update. */
function isUpdating(snapshot: Snapshot, member: SubsetState): boolean {
  const { replicas = 0, updatedReplicas = 0 } = member.workload?.status ?? {};
  const held = heldBack(snapshot, partitionFor(snapshot.united, member, member.size));
  return replicas - updatedReplicas > held || dueForUpdate(snapshot, member).length > 0;
}

export function shareAdaptively(snapshot: Snapshot, settings: Adaptive): SubsetShare[] {
  const { united, total, members } = snapshot;
  const outlooks = members.map((member) => outlookOf(snapshot, member, settings));
  // A workload that is shrunk by the pods that its update took down takes down the next ones, so a broken template
  // would empty it. It keeps those pods. Only if they find no node, and all others are ready, do they move on.
  const updating = new Set(members.filter((member) => isUpdating(snapshot, member)));
  const paced = (member: SubsetState): number =>
    updating.has(member)
      ? Math.min(member.size, member.ready + unavailableAllowed(snapshot, member.size))
      : keptBy(member);
  const othersReady = sum(members.map(paced)) >= total;
  const demands = outlooks.map(({ member, schedulable }): Demand => {
    const { min, max } = boundsOf(member.subset, total);
    const closed = schedulable?.status === "False";
    const kept = Math.max(min, Math.min(closed && othersReady ? keptBy(member) : paced(member), max));
    return { min: kept, max: closed ? kept : max };
  });
  const sizes = allocateInOrder(total, subsetsOf(united.spec), demands);
  return outlooks.map((outlook, at) => ({ ...outlook, replicas: sizes[at] ?? 0 }));
}
