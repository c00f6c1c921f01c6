/** Filling wanted ordinals and removing surplus pods. */
import { WantedOrdinals } from "#api/statefulset/ordinals";
import { isTerminating } from "#kube/objects";
import type { Action } from "#runtime/actions";
import { mergePlans, type PlanPart, type Wait, waitReason } from "#runtime/plan";
import type { PodAction } from "#workload/budget/spend";
import { stateOf } from "#workload/lifecycle/hooks";
import { CREATE_POD } from "#workload/pod/new-pod";
import { isFinished, isReady } from "#workload/pod/pod";
import { SCALE_UP_LIMITED, SYMPTOM } from "#workload/status/wait-reasons";
import { createPods } from "./create.ts";
import { retireMember } from "./retention.ts";
import { isStuck, type OrdinalSlot, type Snapshot, type StatefulPod } from "./snapshot.ts";

const WAITING_IN_ORDER = waitReason("WaitingInOrder", "make that pod available", SYMPTOM);
const START_ORDINAL_GATE_OFF = waitReason("StartOrdinalGateOff", "turn the gate on, or remove spec.ordinals.start");

function inTurn({ name }: OrdinalSlot, message: string): Wait {
  return { reason: WAITING_IN_ORDER, subject: name, message: `OrderedReady ${message}`, event: "Normal" };
}

/** The wanted ordinals that are missing or unavailable, lowest first. */
export function placesDown({ wanted, gaps }: Snapshot): (OrdinalSlot | StatefulPod)[] {
  return [...gaps, ...wanted.filter(({ available }) => !available)].sort((a, b) => a.ordinal - b.ordinal);
}

function fill(snapshot: Snapshot): PlanPart<PodAction> {
  const { policy, gaps, wanted } = snapshot;
  const down = placesDown(snapshot);
  const admitted = new Set(down.slice(0, policy.scaleLimit));
  const due = gaps.filter((gap) => admitted.has(gap));
  const created = createPods(snapshot, due);
  const finished = wanted.filter((member) => isFinished(member.pod) && (!policy.ordered || admitted.has(member)));
  const cleared = finished.flatMap((member) =>
    retireMember(snapshot, member, "it has finished, and its replacement needs its name"),
  );
  const [first] = down;
  const message = `scaleStrategy.maxUnavailable lets only ${policy.scaleLimit} pods be unavailable at a time`;
  const limited: Wait =
    policy.ordered && first
      ? inTurn(first, `creates the next pod once pod ${first.name} is available`)
      : { reason: SCALE_UP_LIMITED, message, event: "Normal" };
  return mergePlans(created, { actions: cleared, waits: due.length < gaps.length ? [limited] : [] });
}

function removal(snapshot: Snapshot, members: readonly StatefulPod[]): PodAction[] {
  return members.flatMap((member) => retireMember(snapshot, member, `ordinal ${member.ordinal} is no longer wanted`));
}

/** Removes pods one at a time, highest first. One that is at its preDelete hook goes as soon as the hook allows. */
function removeInOrder(snapshot: Snapshot): PlanPart<PodAction> {
  const { surplus } = snapshot;
  const begun = surplus.filter(({ leaving, pod }) => leaving || isTerminating(pod));
  const highest = surplus.at(-1);
  if (begun.length > 0 || !highest) return { actions: removal(snapshot, begun) };
  const finished = surplus.filter(({ pod }) => isFinished(pod));
  const unsteady = surplus.find(
    ({ pod, ordinal }) => ordinal < highest.ordinal && (!isReady(pod) || (stateOf(pod) ?? "Normal") !== "Normal"),
  );
  // A release never waits for the health of a revision that it has left behind.
  const superseded = snapshot.allowance !== undefined && !highest.updated;
  const goes = highest.available || finished.length > 0 || superseded || isStuck(snapshot, highest);
  const blocker = placesDown(snapshot)[0] ?? (goes ? undefined : unsteady);
  if (blocker) return { waits: [inTurn(blocker, `removes pod ${highest.name} once pod ${blocker.name} is available`)] };
  return { actions: removal(snapshot, [finished.at(-1) ?? highest]) };
}

/**
 * The pods are numbered from `ordinals.start`, but its gate is off, as after a take-over with other gates. Reading the
 * start as 0 would then delete them, and under `whenScaled: Delete` their data too.
 */
export function renumbering({ set, members, surplus, context }: Snapshot): Wait | undefined {
  const start = set.spec.ordinals?.start ?? 0;
  if (context.gates.StatefulSetStartOrdinal || members.some(({ ordinal }) => ordinal < start)) return undefined;
  const meant = new WantedOrdinals(set.spec, { StatefulSetStartOrdinal: true });
  const subject = surplus.find(({ active, ordinal }) => active && meant.rankOf(ordinal) !== undefined)?.name;
  const message = `the StatefulSetStartOrdinal gate is off, which would delete pod ${subject}; no pod is touched until the gate is on or spec.ordinals.start is removed`;
  return subject ? { reason: START_ORDINAL_GATE_OFF, subject, message, event: "Warning", passive: true } : undefined;
}

export function planScale(snapshot: Snapshot): PlanPart<PodAction> {
  const { policy, surplus, context } = snapshot;
  const filling = fill(snapshot);
  const isCreation = ({ type }: Pick<Action, "type">): boolean => type === CREATE_POD;
  // New pods come first, unless they cannot be made: the surplus may hold the quota that they need.
  const creating = filling.actions?.some(isCreation) && !context.failures?.some(isCreation);
  return mergePlans(
    filling,
    policy.ordered ? removeInOrder(snapshot) : { actions: creating ? [] : removal(snapshot, surplus) },
  );
}
