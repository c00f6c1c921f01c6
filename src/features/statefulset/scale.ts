/** Filling wanted ordinals and removing surplus pods. */
import { WantedOrdinals } from "../../api/statefulset/ordinals.ts";
import { isTerminating } from "../../kube/meta.ts";
import type { Wait } from "../../runtime/plan.ts";
import type { PodAction } from "../../workload/budget/spend.ts";
import { stateOf } from "../../workload/lifecycle/hooks.ts";
import { isReady } from "../../workload/pod/availability.ts";
import { CREATE_POD } from "../../workload/pod/new-pod.ts";
import { isFinished } from "../../workload/pod/pod.ts";
import { createPods } from "./create.ts";
import { retireMember } from "./retention.ts";
import type { OrdinalSlot, Snapshot, StatefulPod } from "./snapshot.ts";

export interface Scaling {
  readonly actions: readonly PodAction[];
  readonly waits: readonly Wait[];
}

function inTurn({ name }: OrdinalSlot, message: string): Wait {
  return { reason: "WaitingInOrder", subject: name, message: `OrderedReady ${message}`, event: "Normal" };
}

/** The wanted ordinals that are missing or unavailable, lowest first. */
export function placesDown({ wanted, gaps }: Snapshot): (OrdinalSlot | StatefulPod)[] {
  return [...gaps, ...wanted.filter(({ available }) => !available)].sort((a, b) => a.ordinal - b.ordinal);
}

function fill(snapshot: Snapshot): Scaling {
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
      : { reason: "ScaleUpLimited", message, event: "Normal" };
  return {
    actions: [...created.actions, ...cleared],
    waits: [...created.waits, ...(due.length < gaps.length ? [limited] : [])],
  };
}

function removal(snapshot: Snapshot, members: readonly StatefulPod[]): PodAction[] {
  return members.flatMap((member) => retireMember(snapshot, member, `ordinal ${member.ordinal} is no longer wanted`));
}

/** One at a time, from the highest. A pod that is at its hook has had its turn, and goes as soon as the hook lets it. */
function removeInOrder(snapshot: Snapshot): Scaling {
  const { surplus } = snapshot;
  const begun = surplus.filter(({ leaving, pod }) => leaving || isTerminating(pod));
  const highest = surplus.at(-1);
  if (begun.length > 0 || !highest) return { actions: removal(snapshot, begun), waits: [] };
  const finished = surplus.filter(({ pod }) => isFinished(pod));
  const unsteady = surplus.find(
    ({ pod, ordinal }) => ordinal < highest.ordinal && (!isReady(pod) || (stateOf(pod) ?? "Normal") !== "Normal"),
  );
  // A release never waits for the health of a revision that it has left behind.
  const superseded = snapshot.allowance !== undefined && !highest.updated;
  const goes = highest.available || finished.length > 0 || superseded;
  const blocker = placesDown(snapshot)[0] ?? (goes ? undefined : unsteady);
  if (blocker)
    return {
      actions: [],
      waits: [inTurn(blocker, `removes pod ${highest.name} once pod ${blocker.name} is available`)],
    };
  return { actions: removal(snapshot, [finished.at(-1) ?? highest]), waits: [] };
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
  return subject ? { reason: "StartOrdinalGateOff", subject, message, event: "Warning", passive: true } : undefined;
}

export function planScale(snapshot: Snapshot): Scaling {
  const { policy, surplus, context } = snapshot;
  const filling = fill(snapshot);
  const isCreation = ({ what }: { readonly what: string }): boolean => what === CREATE_POD;
  // New pods come first, unless they cannot be made: the surplus may hold the quota that they need.
  const creating = filling.actions.some(isCreation) && !context.failures?.some(isCreation);
  const removing = policy.ordered
    ? removeInOrder(snapshot)
    : { actions: creating ? [] : removal(snapshot, surplus), waits: [] };
  return { actions: [...filling.actions, ...removing.actions], waits: [...filling.waits, ...removing.waits] };
}
