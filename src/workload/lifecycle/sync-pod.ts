/** Moves a pod along when its workload has nothing new to ask of it: gates, lifecycle states and updates under way. */

import { GATE_CONDITION } from "#api/keys";
import type { Hook, Lifecycle } from "#api/workload";
import { findCondition, isTrue } from "#kube/conditions";
import type { PodSpec } from "#kube/objects";
import type { Resource } from "#kube/resource";
import { type ActionType, act } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { ownerKeys, type UnderWay, underWay } from "#runtime/feature";
import { mergePlans, type PlanPart, type Wait } from "#runtime/plan";
import type { UpdateContext } from "../in-place/batch.ts";
import { reviewRefusal, type TriedAction } from "../in-place/dry-run.ts";
import { readRefusal } from "../in-place/refusal.ts";
import { fitsSomeNode } from "../in-place/resize-limits.ts";
import { isInGrace, progressOf } from "../in-place/update.ts";
import { isActive, type Pod, patchPod, podSource } from "../pod/pod.ts";
import { changeHolders, initialisePodReady, setInPlaceGate, together } from "../pod/readiness-gates.ts";
import { revisionHashOf } from "../revisions/revisions.ts";
import { WAITING_FOR_HOOK } from "../status/wait-reasons.ts";
import { bearsAll, DELETE_HOLDER, enterState, type LifecycleState, stateOf, tokens, UPDATE_HOLDER } from "./hooks.ts";

const SETTLE_POD: ActionType = { what: "settle pod" };
export const CONTINUE_UPDATE: ActionType = { what: "continue updating pod", failed: "FailedUpdatePodInPlace" };

export interface SyncRules {
  readonly lifecycle?: Lifecycle;
  /** With no `preNormal` hook, a new pod becomes `Normal` only once it has a node. */
  readonly normalNeedsNode?: boolean;
  /** The workload still means to update this pod, so it should stay in `PreparingUpdate`. */
  readonly due?: boolean;
  /** The hashes of the revisions that the workload may move the pod to. */
  readonly targets?: readonly string[];
  /** The part of a patch with any labels or annotations that the workload wants repaired. */
  readonly repair?: object;
}

function nextState(pod: Pod, { lifecycle, normalNeedsNode, due }: SyncRules): LifecycleState | undefined {
  const state = stateOf(pod);
  if (state === "PreparingNormal") {
    const cleared = lifecycle?.preNormal ? bearsAll(pod, lifecycle.preNormal) : !normalNeedsNode || !!pod.spec.nodeName;
    return cleared ? "Normal" : state;
  }
  const leavesUpdate = state === "Updating" || state === "Updated" || (state === "PreparingUpdate" && !due);
  if (!leavesUpdate) return state;
  return bearsAll(pod, lifecycle?.inPlaceUpdate) ? "Normal" : "Updated";
}

function hookWait(pod: Pod, name: keyof Lifecycle, hook: Hook | undefined, awaiting: "borne" | "missing"): Wait[] {
  const awaited = tokens(pod, hook)[awaiting].join(", ");
  const subject = pod.metadata.name;
  const state = `waits at the ${name} hook for ${awaited} to be ${awaiting === "borne" ? "removed" : "added"}`;
  return awaited === ""
    ? []
    : [
        {
          reason: WAITING_FOR_HOOK,
          subject,
          message: `pod ${subject} ${state}`,
          forAnyPod: `each pod ${state}`,
          event: "Normal",
        },
      ];
}

function waitIn(state: LifecycleState | undefined, pod: Pod, lifecycle: Lifecycle = {}): Wait[] {
  if (state === "PreparingNormal") return hookWait(pod, "preNormal", lifecycle.preNormal, "missing");
  if (state === "PreparingUpdate") return hookWait(pod, "inPlaceUpdate", lifecycle.inPlaceUpdate, "borne");
  if (state === "Updated") return hookWait(pod, "inPlaceUpdate", lifecycle.inPlaceUpdate, "missing");
  return state === "PreparingDelete" ? hookWait(pod, "preDelete", lifecycle.preDelete, "borne") : [];
}

/** Such a pod cannot be ready yet. Waiting for the scheduler lets one write open its gates and set its state. */
function awaitsScheduler({ spec, status }: Pod): boolean {
  return !spec.nodeName && status.phase === "Pending" && !findCondition(status.conditions, "PodScheduled");
}

/** A finished update leaves its annotation behind, so this spares parsing it for every pod on every pass. */
function mayBeUpdating(pod: Pod): boolean {
  const gated = pod.spec.readinessGates.includes(GATE_CONDITION.inPlaceUpdate);
  const state = stateOf(pod);
  return (
    (state !== "Normal" && state !== "Updated") ||
    (gated && !isTrue(pod.status.conditions, GATE_CONDITION.inPlaceUpdate)) ||
    isInGrace(pod)
  );
}

/** Whether an update in place has begun and is not complete. */
export function isUpdating(pod: Pod, moment: UpdateContext): boolean {
  return mayBeUpdating(pod) && progressOf(pod, moment) !== undefined;
}

/**
 * Why only a new pod can finish this pod's update, if that is so. `placement` says where one could run. A resize that no
 * such node is large enough for is no reason: the pod serves, and its replacement would never start.
 */
export function whyUnfinishable(pod: Pod, placement: PodSpec, context: Context): string | undefined {
  const progress = mayBeUpdating(pod) ? progressOf(pod, context) : undefined;
  const { by, why } = (progress && !("writes" in progress) && progress.stalled) || {};
  return by === "refusal" || (by === "infeasible" && fitsSomeNode(pod, placement, context.view)) ? why : undefined;
}

/** Only a manager opens the gates of this kind's pods, so without one they would never become ready. */
export function podsAwaitingGates(owner: Resource): UnderWay {
  return underWay(podSource, (pod) => {
    const unset = Object.values(GATE_CONDITION).some(
      (type) => pod.spec.readinessGates.includes(type) && !findCondition(pod.status.conditions, type),
    );
    return unset && isActive(pod) && ownerKeys(owner, pod).length > 0
      ? "waits for its readiness gates to open"
      : undefined;
  });
}

function moveAlong(pod: Pod, rules: SyncRules, moment: UpdateContext): PlanPart<TriedAction> {
  const subject = pod.metadata.name;
  const { now } = moment;
  const state = stateOf(pod);
  const progress = mayBeUpdating(pod) ? progressOf(pod, moment) : undefined;
  if (progress && "writes" in progress && state !== "PreparingDelete") {
    const { reason, writes, changes } = progress;
    const trial = changes && { pod, revision: revisionHashOf(pod), changes };
    return { actions: [{ ...act(CONTINUE_UPDATE, subject, reason, ...writes), trial }] };
  }
  const { stalled, ...held } = progress && !("writes" in progress) ? progress : {};
  const next = progress ? state : nextState(pod, rules);
  if (next === state && !progress && awaitsScheduler(pod)) return {};
  const drop = [
    ...(next === "PreparingUpdate" || (next === "Updating" && !stalled) || next === "PreparingDelete"
      ? []
      : [UPDATE_HOLDER]),
    ...(next === "PreparingDelete" ? [] : [DELETE_HOLDER]),
  ];
  const release = changeHolders(pod, { drop }, now);
  const gates = together(
    release ?? initialisePodReady(pod, now),
    progress && !stalled ? undefined : setInPlaceGate(pod, true, now),
  );
  const patch = together(gates, next && enterState(pod, next, now), rules.repair);
  const waiting = progress && !("writes" in progress) ? held : { waits: waitIn(next, pod, rules.lifecycle) };
  if (!patch) return waiting;
  // The kubelet writes often to a starting pod, so guard by version only where others' tokens or holds could be lost.
  const guard = release || (rules.lifecycle && next !== state) ? "version" : "uid";
  const reason = next === state ? "its gates or labels are behind" : `it is now ${next}`;
  return {
    ...waiting,
    actions: [act(SETTLE_POD, subject, reason, patchPod(pod, patch, guard, gates && "status"))],
  };
}

/** Its actions have to pass through `afterDryRuns`. */
export function syncPod(pod: Pod, rules: SyncRules, moment: UpdateContext): PlanPart<TriedAction> {
  const part = moveAlong(pod, rules, moment);
  if (part.actions || !readRefusal(pod)) return part;
  return mergePlans(part, reviewRefusal(pod, [revisionHashOf(pod), ...(rules.targets ?? [])], moment.now));
}
