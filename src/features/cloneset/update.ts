import { ANNOTATION, LABEL } from "#api/keys";
import { count } from "#kube/lists";
import { combinePatches } from "#kube/patch";
import { type ActionType, act } from "#runtime/actions";
import { mergePlans, type PlanPart } from "#runtime/plan";
import type { PodAction } from "#workload/budget/spend";
import { inheritedObstacle } from "#workload/in-place/native-sidecars";
import { isInGrace } from "#workload/in-place/update";
import type { InPlaceVerdict } from "#workload/in-place/verdict";
import { enterState, stateOf } from "#workload/lifecycle/hooks";
import { inPlaceJudge, updateInPlace } from "#workload/lifecycle/pod-actions";
import { whyUnfinishable } from "#workload/lifecycle/sync-pod";
import { inUpdateOrder } from "#workload/pod/order";
import { patchPod } from "#workload/pod/pod";
import { byPriority, scattered } from "#workload/pod/update-order";
import type { Revision } from "#workload/revisions/revisions";
import { FAILED_UPDATE_POD_IN_PLACE, PAUSED, UPDATE_LIMITED } from "#workload/status/wait-reasons";
import { revisionLabels } from "./create.ts";
import type { Scaling } from "./scale.ts";
import { backlogOf, type CloneSetPod, disruptionBudget, mayBePinned, type Snapshot } from "./snapshot.ts";
import { endOfSurge } from "./spread.ts";

export const UPDATE_BY_RECREATION: ActionType = {
  what: "request the recreation of pod",
  done: "SuccessfulUpdatePodReCreate",
  failed: "FailedUpdatePodReCreate",
};

const PLACE_LENT: InPlaceVerdict = { inPlace: false, why: "a surge pod has taken its place in its subset" };

export interface Updating extends PlanPart<PodAction> {
  /** Names of the pods that are to be updated in place, now or later. */
  readonly due: ReadonlySet<string>;
  /** Why a pod cannot be updated at all. */
  readonly impossible?: string;
}

function claimsDiffer(from: Revision, to: Revision): boolean {
  const [old, next] = [from, to].map(({ annotations }) => annotations?.[ANNOTATION.claimTemplatesHash]);
  return old !== undefined && next !== undefined && old !== next;
}

function judge({ policy, history, context }: Snapshot, target: Revision): (member: CloneSetPod) => InPlaceVerdict {
  if (policy.method === "ReCreate") return () => ({ inPlace: false, why: "the update policy is ReCreate" });
  const followsClaims = context.gates.RecreatePodWhenChangeVCTInCloneSetGate;
  const verdictOf = inPlaceJudge(history, target, context, (from) => {
    if (policy.method === "InPlaceOnly") return inheritedObstacle(from, target);
    return followsClaims && claimsDiffer(from, target) ? "spec.volumeClaimTemplates changed" : undefined;
  });
  return ({ pod }) => verdictOf(pod);
}

/** Pods that are already on their way come first, so that they are counted before any other is disturbed. */
function inOrder(snapshot: Snapshot, waiting: readonly CloneSetPod[]): CloneSetPod[] {
  const { policy, members, history } = snapshot;
  const { priorityStrategy, scatterStrategy } = policy.rolling;
  const byPod = new Map(waiting.map((member) => [member.pod, member]));
  const all = members.map(({ pod }) => pod);
  const pods = scattered(byPriority(inUpdateOrder([...byPod.keys()]), priorityStrategy), all, scatterStrategy);
  // Broken pods are repaired first: a pod marked for deletion may be waiting for the budget that they use up.
  const repairsFirst = history.rejected !== undefined || members.some(({ marked, available }) => marked && available);
  const stage = (member: CloneSetPod): number => {
    const { marked, available, pod } = member;
    if (marked) return 2;
    if (stateOf(pod) === "PreparingUpdate") return 0;
    // A pod whose last update has stalled can be ready, and yet use up the budget.
    if (stateOf(pod) === "Updating" || (repairsFirst && !available)) return 1;
    return mayBePinned(snapshot, member) ? 4 : 3;
  };
  return pods.flatMap((pod) => byPod.get(pod) ?? []).sort((a, b) => stage(a) - stage(b));
}

/**
 * The leading pods that may be taken now. A pod that is already down costs no budget, but only so many may be down on
 * the target revision: broken old pods get the update, while a broken new revision halts it.
 */
function paced(
  snapshot: Snapshot,
  due: readonly CloneSetPod[],
  target: Revision,
  stalled: boolean,
): readonly CloneSetPod[] {
  const { members, policy } = snapshot;
  const allowance = policy.maxUnavailable + members.length - policy.replicas;
  const unproven = count(members, ({ hash, available }) => hash === target.hash && !available);
  // Missing pods count against maxUnavailable. If a broken pod is why they are missing, it must still be repaired.
  if (stalled)
    return due
      .filter(({ available }) => !available)
      .slice(0, Math.max(0, Math.max(allowance, policy.maxUnavailable, 1) - unproven));
  let budget = disruptionBudget(snapshot);
  // Under PreparingUpdateAsUpdate the surge ends while a hook holds the last pod. That pod is down, so it may go on.
  const limitFor = ({ available, pod }: CloneSetPod): number =>
    !available && stateOf(pod) === "PreparingUpdate" ? Math.max(allowance, 1) : allowance;
  const stop = due.findIndex(
    (member, taken) => unproven + taken >= limitFor(member) || (member.available && budget-- <= 0),
  );
  return stop < 0 ? due : due.slice(0, stop);
}

function recreate({ pod, name }: CloneSetPod, why: string): PodAction {
  const write = patchPod(pod, { metadata: { labels: { [LABEL.specifiedDelete]: "true" } } }, "version");
  return { ...act(UPDATE_BY_RECREATION, name, why, write), disrupts: { pod, operation: "UPDATE" } };
}

function updateMember(
  { set, policy, context }: Snapshot,
  member: CloneSetPod,
  target: Revision,
  verdict: InPlaceVerdict,
): PodAction[] {
  const { pod } = member;
  if (member.marked) return [];
  if (!verdict.inPlace) return [recreate(member, verdict.why)];
  const marks = combinePatches(
    { metadata: { labels: revisionLabels(target, context.gates) } },
    enterState(pod, "Updating", context.now),
  );
  const update = { revision: target.name, changes: verdict.changes, graceSeconds: policy.graceSeconds, marks };
  return updateInPlace(pod, update, set.spec.lifecycle, context);
}

/** Pods are taken only in a pass where scaling has nothing that it can do, so the two never spend the same budget. */
function takePods(snapshot: Snapshot, scaling: Scaling): Updating {
  const { members, policy, history, current } = snapshot;
  const backlog = backlogOf(snapshot, ({ updated }) => updated);
  // A pod at the hook keeps its place while another pod is missing.
  const atHook = count(members, ({ pod, updated }) => !updated && stateOf(pod) === "PreparingUpdate");
  const stepping = Math.max(backlog.count, Math.min(atHook, backlog.room));
  // The step comes first, so that a fix gets through even if the stable revision cannot start.
  const reverts = stepping === 0 && policy.method !== "OnDelete" && members.some(({ leftover }) => leftover);
  const wanted = reverts ? count(members, ({ leftover }) => leftover) : stepping;
  if (wanted === 0) return { due: new Set() };
  const target = backlog.rollback || reverts ? current : history.update;
  if (policy.paused)
    return {
      due: new Set(),
      waits: [{ reason: PAUSED, message: `the update to ${target.name} is paused`, event: "Normal" }],
    };
  const verdictOf = judge(snapshot, target);
  const obstacle = (member: CloneSetPod): string | undefined => {
    const verdict = policy.method === "InPlaceOnly" && !member.marked ? verdictOf(member) : undefined;
    return verdict?.inPlace === false ? `InPlaceOnly cannot update pod ${member.name}: ${verdict.why}` : undefined;
  };
  const waiting = inOrder(
    snapshot,
    members.filter(
      ({ updated, leftover, leaving, pod }) =>
        (reverts ? leftover : updated === backlog.rollback) && !leaving && !isInGrace(pod),
    ),
  );
  // A WorkloadSpread has lent these pods' places to the surge. One that is broken cannot wait for last, and is recreated.
  const surplus = endOfSurge(snapshot, waiting);
  const waitsForLast = (member: CloneSetPod): number => Number(surplus.has(member) && member.available);
  waiting.sort((a, b) => waitsForLast(a) - waitsForLast(b));
  const due = waiting.filter((member) => !obstacle(member)).slice(0, wanted);
  const impossible = due.length < wanted ? waiting.map(obstacle).find(Boolean) : undefined;
  const busy = new Set(scaling.actions?.map(({ subject }) => subject));
  const taken = busy.size === 0 || scaling.stalled ? paced(snapshot, due, target, scaling.stalled ?? false) : [];
  const message = `updating more pods to ${target.name} would exceed maxUnavailable (${policy.maxUnavailable})`;
  return {
    actions: taken
      .filter(({ name }) => !busy.has(name))
      .flatMap((member) =>
        updateMember(snapshot, member, target, surplus.has(member) ? PLACE_LENT : verdictOf(member)),
      ),
    waits: [
      ...(taken.length < due.length ? [{ reason: UPDATE_LIMITED, message, event: "Normal" } as const] : []),
      ...(impossible ? [{ reason: FAILED_UPDATE_POD_IN_PLACE, message: impossible, event: "Warning" } as const] : []),
    ],
    // A pod that will be recreated stays where it is until then: releasing it would only put it back in service.
    due: new Set(due.map(({ name }) => name)),
    impossible,
  };
}

/** Starts the updates that are due, and recreates the pods whose update in place cannot be finished. */
export function planUpdate(snapshot: Snapshot, scaling: Scaling): Updating {
  const { members, policy, history, context } = snapshot;
  const updating = takePods(snapshot, scaling);
  if (policy.method === "OnDelete" || policy.paused) return updating;
  const stranded = members.flatMap((member) => {
    const underWay = member.updated && !member.available && !member.specified && !member.leaving;
    const why = underWay && whyUnfinishable(member.pod, history.update.template.spec, context);
    return why ? [{ member, why }] : [];
  });
  const [first] = stranded;
  if (!first) return updating;
  if (policy.method === "InPlaceOnly")
    return { ...updating, impossible: `InPlaceOnly cannot update pod ${first.member.name}: ${first.why}` };
  const busy = new Set(mergePlans(scaling, updating).actions.map(({ subject }) => subject));
  const actions = stranded
    .filter(({ member }) => !busy.has(member.name))
    .map(({ member, why }) => recreate(member, why));
  return { ...updating, ...mergePlans(updating, { actions }) };
}
