/** Specified deletion and the rolling update. They share one budget. */

import { GATE_CONDITION, LABEL } from "#api/keys";
import { findCondition } from "#kube/conditions";
import { count } from "#kube/lists";
import { combinePatches } from "#kube/patch";
import { type PlanPart, type Wait, waitReason } from "#runtime/plan";
import type { PodAction } from "#workload/budget/spend";
import { inheritedObstacle } from "#workload/in-place/native-sidecars";
import { isInGrace } from "#workload/in-place/update";
import type { InPlaceVerdict } from "#workload/in-place/verdict";
import { enterState, isSpecifiedForDeletion, stateOf } from "#workload/lifecycle/hooks";
import { inPlaceJudge, updateInPlace } from "#workload/lifecycle/pod-actions";
import { whyUnfinishable } from "#workload/lifecycle/sync-pod";
import { isReady, type Pod } from "#workload/pod/pod";
import { byPriority } from "#workload/pod/update-order";
import { revisionHashOf } from "#workload/revisions/revisions";
import { FAILED_UPDATE_POD_IN_PLACE, PAUSED, UPDATE_LIMITED } from "#workload/status/wait-reasons";
import { revisionLabel } from "./create.ts";
import { awaitsMount, expand, heldClaims, isSettled, matchesTemplate, type TemplatedClaim } from "./expansion.ts";
import { expandsClaims } from "./policy.ts";
import { retireMember } from "./retention.ts";
import { placesDown } from "./scale.ts";
import { isStuck, pickedAmong, type Snapshot, type StatefulPod } from "./snapshot.ts";

const EXPANDING_CLAIM = waitReason("ExpandingClaim", "wait, or see `kubectl describe pvc` for why it does not grow", {
  passing: true,
});
const SPECIFIED_DELETE_IGNORED = waitReason(
  "SpecifiedDeleteIgnored",
  "delete the pod yourself, or change the type of updateStrategy",
);

export interface Updating extends PlanPart<PodAction> {
  /** By name, what is to become of the pods that are due, now or later. Any other pod at a hook goes back. */
  readonly due: ReadonlyMap<string, PodStep["means"]>;
}

/** What one pod needs next. */
interface PodStep {
  readonly means: "deletion" | "update";
  readonly actions: readonly PodAction[];
  readonly wait?: Wait;
  /** The pod keeps serving through it. */
  readonly harmless?: true;
  /** It cannot be done, and the rollout stops here. */
  readonly halts?: true;
}

/** None for pods that go back: the size may be the rejected template's, and no volume shrinks again. */
function followedClaims({ set, history, context }: Snapshot, member: StatefulPod): TemplatedClaim[] {
  return expandsClaims(set, context.gates) && !history.rejected ? heldClaims(member) : [];
}

function hasBegun({ leaving, pod }: StatefulPod): boolean {
  const gate = findCondition(pod.status.conditions, GATE_CONDITION.inPlaceUpdate);
  return leaving || stateOf(pod) === "PreparingUpdate" || gate?.status === "False";
}

/** The pods that the partition lets through and that need an update, in the order in which they get it. */
export function inScope(snapshot: Snapshot): StatefulPod[] {
  const { wanted, policy } = snapshot;
  const { unorderedUpdate } = policy.rolling;
  const behind = wanted
    .filter((member) => member.active && !(member.updated && followedClaims(snapshot, member).every(matchesTemplate)))
    .reverse();
  if (!policy.byCount) return behind.filter(({ rank = 0 }) => rank >= policy.partition);
  const byPod = new Map(behind.map((member) => [member.pod, member]));
  // Pods that are already being updated count against the partition's share first.
  const underWay = (member: StatefulPod): number => Number(hasBegun(member) || isSpecifiedForDeletion(member.pod));
  // Then, in a release, those that are down: lowest first, since an ordered set creates no pod above one.
  const down = behind.filter((member) => isUnreadyInRelease(snapshot, member)).reverse();
  const preferred = byPriority([...byPod.keys()], unorderedUpdate?.priorityStrategy).flatMap(
    (pod) => byPod.get(pod) ?? [],
  );
  // A pod at the hook keeps its place while another pod is missing.
  const room = policy.replicas - policy.partition - (count(wanted, ({ active }) => active) - behind.length);
  const atHook = Math.min(
    count(behind, ({ pod }) => stateOf(pod) === "PreparingUpdate"),
    room,
  );
  // Where the order is free, stable pods go last in a release, because its Service may be pinned to them.
  const mayBePinned = ({ pod }: StatefulPod): number =>
    Number(!!unorderedUpdate && !!snapshot.allowance && isReady(pod) && revisionHashOf(pod) === snapshot.current.hash);
  return [...new Set([...down, ...preferred])]
    .sort((a, b) => underWay(b) - underWay(a) || mayBePinned(a) - mayBePinned(b))
    .slice(0, Math.max(behind.length - policy.partition, atHook, pickedAmong(snapshot, down).length));
}

/** An old pod that is down in a release. It uses up the budget and blocks an ordered set, so it need not wait its turn. */
function isUnreadyInRelease({ allowance }: Snapshot, { pod, active, updated }: StatefulPod): boolean {
  return allowance !== undefined && active && !updated && !isReady(pod);
}

/** New pods beyond what a release allows, as after a scale-in. They come back on the stable revision. */
function beyondAllowance({ allowance, wanted, current, history }: Snapshot): StatefulPod[] {
  if (!allowance || current.hash === history.update.hash) return [];
  const updated = wanted.filter((member) => member.active && member.updated);
  return updated.sort((a, b) => Number(b.available) - Number(a.available)).slice(allowance.tolerated);
}

/** The pods whose update in place only a new pod can finish, with the reason. */
function unfinishable({ wanted, policy, history, context }: Snapshot): [StatefulPod, string][] {
  if (policy.method === "InPlaceOnly" || policy.paused) return [];
  return wanted.flatMap((member): [StatefulPod, string][] => {
    const underWay = member.active && member.updated && !member.available;
    const why = underWay && whyUnfinishable(member.pod, history.update.template.spec, context);
    return why ? [[member, why]] : [];
  });
}

/** The pods that are deleted whatever the partition says, with the reason. */
function markedPods(snapshot: Snapshot, due: readonly StatefulPod[]): Map<StatefulPod, string> {
  const isDue = new Set(due);
  const because = (reason: string, members: readonly StatefulPod[]): [StatefulPod, string][] =>
    members.toReversed().map((member) => [member, reason]);
  const superseded = ({ pod }: StatefulPod): boolean =>
    snapshot.policy.ordered && revisionHashOf(pod) !== snapshot.current.hash;
  const stranded = snapshot.wanted.filter(
    (member) => isUnreadyInRelease(snapshot, member) && superseded(member) && !isDue.has(member),
  );
  const specified = snapshot.wanted.filter(({ active, pod }) => active && isSpecifiedForDeletion(pod));
  return new Map([
    ...unfinishable(snapshot),
    ...because("it is down, on a revision that the release has left behind", stranded),
    ...because("more pods are new than the release allows", beyondAllowance(snapshot)),
    ...because("it is marked for deletion", specified),
  ]);
}

/** Grows a pod's claims, which comes before its update. Undefined once they need nothing more. */
function storageStep(snapshot: Snapshot, member: StatefulPod): PodStep | undefined {
  const claims = followedClaims(snapshot, member);
  const small = claims.filter((held) => !matchesTemplate(held));
  if (small.length > 0) {
    const { actions, impossible } = expand(snapshot, small);
    return { means: "update", actions, harmless: true, ...(impossible && { wait: impossible, halts: true }) };
  }
  // A claim that was never bound is not growing, and a new template may be just what its pod needs.
  const subject = claims.find((held) => held.claim.status?.capacity && !isSettled(held) && !awaitsMount(held))?.claim
    .metadata.name;
  const message = `pod ${member.name} is updated once claim ${subject} has grown`;
  return subject
    ? { means: "update", actions: [], harmless: true, wait: { reason: EXPANDING_CLAIM, subject, message } }
    : undefined;
}

function podStep(snapshot: Snapshot, member: StatefulPod, judge: (pod: Pod) => InPlaceVerdict): PodStep {
  const { set, policy, history, context } = snapshot;
  const { pod, name: subject } = member;
  const verdict: InPlaceVerdict =
    policy.method === "ReCreate" ? { inPlace: false, why: "the update policy is ReCreate" } : judge(pod);
  if (!verdict.inPlace && policy.method === "InPlaceOnly") {
    const message = `InPlaceOnly cannot update pod ${subject}: ${verdict.why}`;
    return {
      means: "update",
      actions: [],
      halts: true,
      wait: { reason: FAILED_UPDATE_POD_IN_PLACE, subject, message, event: "Warning" },
    };
  }
  if (!verdict.inPlace) {
    const reason = `it is due for revision ${history.update.name}, and ${verdict.why}`;
    return { means: "deletion", actions: retireMember(snapshot, member, reason) };
  }
  // One that was sent to the preDelete hook has to come back from there first.
  if (member.leaving || isInGrace(pod)) return { means: "update", actions: [] };
  const state = stateOf(pod) && enterState(pod, "Updating", context.now);
  const update = {
    revision: history.update.name,
    changes: verdict.changes,
    graceSeconds: policy.rolling.inPlaceUpdateStrategy?.gracePeriodSeconds ?? 0,
    marks: combinePatches({ metadata: { labels: revisionLabel(history.update) } }, state),
  };
  return { means: "update", actions: updateInPlace(pod, update, set.spec.lifecycle, context) };
}

/** Decides whether a step fits in `maxUnavailable`, and charges it if so. */
function budgetOf(snapshot: Snapshot): (member: StatefulPod, step: PodStep) => boolean {
  const { wanted, policy } = snapshot;
  const isGrowing = (member: StatefulPod): boolean => !followedClaims(snapshot, member).every(isSettled);
  let down = policy.replicas - wanted.filter(({ available }) => available).length;
  let charged = down + wanted.filter((member) => member.available && isGrowing(member)).length;
  return (member, { harmless }) => {
    if (!member.available) return true;
    // A pod whose claim is growing counts as down already. It still serves, so check the pods that really are down.
    const growing = isGrowing(member);
    if ((growing ? down : charged) >= policy.maxUnavailable) return false;
    charged += Number(!growing);
    down += Number(!harmless);
    return true;
  };
}

function standstill({ policy, history }: Snapshot, queue: readonly StatefulPod[]): Wait[] {
  if (policy.method === "OnDelete") {
    return queue
      .filter(({ pod }) => isSpecifiedForDeletion(pod))
      .map(({ name: subject }) => {
        const message = `the label ${LABEL.specifiedDelete} on pod ${subject} has no effect under OnDelete`;
        return { reason: SPECIFIED_DELETE_IGNORED, subject, message, event: "Warning", passive: true };
      });
  }
  const message = `the update to ${history.update.name}, and deletion by label, are paused`;
  return queue.length > 0 ? [{ reason: PAUSED, message, event: "Normal", passive: true }] : [];
}

/** The pods to update, and the history that names their target. */
function dueIn(whole: Snapshot): { snapshot: Snapshot; scope: StatefulPod[] } {
  const { wanted, allowance, history, current } = whole;
  const scope = inScope(whole);
  // The step comes first, so that a fix gets through even if the stable revision cannot start.
  const leftovers = wanted.filter(
    ({ active, pod }) => active && scope.length === 0 && allowance?.isLeftover?.(revisionHashOf(pod)),
  );
  return leftovers.length > 0
    ? {
        snapshot: { ...whole, history: { ...history, update: current, rejected: history.update } },
        scope: leftovers.reverse(),
      }
    : { snapshot: whole, scope };
}

export function planUpdate(whole: Snapshot): Updating {
  const { snapshot, scope } = dueIn(whole);
  const { surplus, policy, history, context } = snapshot;
  const marked = markedPods(whole, scope);
  const queue = [...marked.keys(), ...scope.filter((member) => !marked.has(member))];
  if (policy.method === "OnDelete" || policy.paused) return { waits: standstill(snapshot, queue), due: new Map() };

  const blocker = policy.ordered ? (placesDown(snapshot)[0] ?? surplus.at(-1)) : undefined;
  const judge = inPlaceJudge(history, history.update, context, (from) =>
    policy.method === "InPlaceOnly" ? inheritedObstacle(from, history.update) : undefined,
  );
  const fits = budgetOf(snapshot);
  const result = { actions: [] as PodAction[], waits: [] as Wait[], due: new Map<string, PodStep["means"]>() };
  let held = false;
  for (const member of queue) {
    // Updating a pod that is down costs no budget. Under OrderedReady it still has to wait for its turn.
    const mark = marked.get(member);
    const hadTurn = hasBegun(member) || mark !== undefined || isUnreadyInRelease(snapshot, member);
    // Stuck pods go one at a time, lowest first, since an ordered set creates no pod above one that is down.
    const free = !member.available && (!policy.ordered || hadTurn || (member === blocker && isStuck(snapshot, member)));
    held ||= blocker !== undefined && !free;
    if (held && !free) continue;
    const step: PodStep = mark
      ? { means: "deletion", actions: retireMember(snapshot, member, mark) }
      : (storageStep(snapshot, member) ?? podStep(snapshot, member, judge));
    if (!step.halts && !fits(member, step)) {
      held = true;
      continue;
    }
    if (step.wait) result.waits.push(step.wait);
    if (step.halts) break;
    result.due.set(member.name, step.means);
    result.actions.push(...step.actions);
  }
  const message = blocker
    ? `OrderedReady updates the next pod once pod ${blocker.name} is ${blocker.rank === undefined ? "gone" : "available"}`
    : `taking more pods for ${history.update.name} would exceed maxUnavailable (${policy.maxUnavailable})`;
  if (held) result.waits.push({ reason: UPDATE_LIMITED, subject: blocker?.name, message, event: "Normal" });
  return result;
}
