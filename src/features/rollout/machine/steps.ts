/** Takes a release from stage to stage and from step to step, or to where the user steers it. */
import { type CanaryStatus, pauseAfter, routingOf, splitOf, stepsOf } from "#api/rollout/schema";
import { jsonEqual } from "#kube/json";
import type { Action } from "#runtime/actions";
import { mergePlans, type Wait } from "#runtime/plan";
import { isUnderAnalysis } from "../gates/attempt.ts";
import { GATE_FAILED, gatesFailed, isGateWait } from "../gates/verdict.ts";
import { retireCopies } from "../styles/canary.ts";
import { addsPods } from "../styles/styles.ts";
import { overloadOf, percentLimitOf } from "../traffic/share-limit.ts";
import { awaitRestore, takeHold } from "../traffic/shared/holders.ts";
import { afterEdit, editPending, jump } from "./edits.ts";
import { syncRelease } from "./release-object.ts";
import {
  copiesFor,
  isRoutedTo,
  stepAim,
  storedAim,
  takesAllPods,
  takesLastStablePod,
  wouldOverloadStable,
} from "./routing.ts";
import type { HeldSnapshot, RolloutPlan } from "./snapshot.ts";
import { enterStep, naturalNext, notice, progressing, rolloutHash } from "./snapshot.ts";
import {
  healthPending,
  isTimerStopped,
  NO_REPLICAS,
  pausePending,
  podsFor,
  STAGES,
  stepName,
  verdictPending,
  withHealth,
} from "./stages.ts";
import { FEW_STABLE_PODS, withRemedies } from "./surroundings.ts";

/** A step's pods are let through only once the Services are ready for them. */
function releasePods(snapshot: HeldSnapshot, progress: CanaryStatus): Action[] {
  if (gatesFailed(snapshot, progress)) return [];
  const preparing = progress.currentStepState === "BeforeStepUpgrade" && routingOf(snapshot.rollout);
  const known = STAGES.some(({ state }) => state === progress.currentStepState);
  return preparing || !known ? [] : syncRelease(snapshot, progress);
}

/** The step's split is not the one that the routes were given, as after an edit. Its pause then has to start over. */
function isRerouted(snapshot: HeldSnapshot, progress: CanaryStatus): boolean {
  const { wanted } = routingOf(snapshot.rollout) ? stepAim(snapshot, progress) : {};
  return wanted !== undefined && !jsonEqual(wanted, storedAim(snapshot.rollout).wanted);
}

/** What is worth knowing about a routed step. Neither holds it up. */
function splitNotes(snapshot: HeldSnapshot, { currentStepIndex: index = 1 }: CanaryStatus): Wait[] {
  const { rollout, hold, observed, context } = snapshot;
  const step = stepsOf(rollout)[index - 1];
  if (!routingOf(rollout) || !splitOf(step) || observed.replicas === 0) return [];
  const share = addsPods(hold) ? 0 : podsFor(snapshot, step?.replicas);
  const message = takesAllPods(snapshot, index)
    ? "the step takes every pod, so its split cannot be made"
    : wouldOverloadStable(snapshot, index) || takesLastStablePod(snapshot, index)
      ? "too few pods are stable to take the others' requests, so the stable Service is not pinned"
      : overloadOf(share, observed.replicas, percentLimitOf(context));
  return message ? [{ reason: FEW_STABLE_PODS, message, passive: true }] : [];
}

/** Told in the very status that says `StepPaused`, since clients act on the first one that they see. */
function pauseWaits(snapshot: HeldSnapshot, progress: CanaryStatus): Wait[] {
  const pause = progress.currentStepState === "StepPaused" ? pausePending(snapshot, progress) : undefined;
  return pause ? [healthPending(snapshot, progress) ?? [], pause].flat() : [];
}

function at(snapshot: HeldSnapshot, given: CanaryStatus, more: RolloutPlan = {}): RolloutPlan {
  const { rollout, context } = snapshot;
  const rerouted = given.currentStepState === "StepPaused" && isRerouted(snapshot, given);
  const progress = rerouted ? enterStep(snapshot, given, given.currentStepIndex ?? 1, "StepTrafficRouting") : given;
  const { currentStepIndex = 1, currentStepState } = progress;
  const duration = pauseAfter(rollout, currentStepIndex);
  const pause = duration === undefined ? "needs approval" : `is in a pause of ${duration} s`;
  const routes = currentStepState === "StepTrafficRouting" && routingOf(rollout);
  const judged = more.waits?.some(
    (wait) => isGateWait(wait) || (wait.reason === NO_REPLICAS && currentStepState === "StepMetricsAnalysis"),
  );
  const moving = judged ? "waits for its gates" : routes ? "is routing traffic" : "is updating pods";
  const message = `the release ${currentStepState === "StepPaused" && !judged ? pause : moving} at ${stepName(snapshot, progress)}`;
  const aim = stepAim(snapshot, progress);
  const { spent } = copiesFor(snapshot);
  const retiring =
    spent.length > 0 && isRoutedTo(snapshot, aim)
      ? (awaitRestore(rollout, context.view) ?? retireCopies(context.view, spent))
      : undefined;
  const extras = mergePlans(retiring, takeHold(rollout, context.view), { waits: splitNotes(snapshot, progress) });
  const waits = more.waits ?? pauseWaits(snapshot, progress);
  const plan = mergePlans({ ...more, waits }, { ...extras, waits: withRemedies(extras.waits) });
  return { ...plan, aim, status: progressing(snapshot, "InRolling", message, progress) };
}

export const FINALISING = "the steps are over; the last pods are updated, and then the workload is handed back";

function finalise(snapshot: HeldSnapshot, progress: CanaryStatus): RolloutPlan {
  const last = enterStep(snapshot, progress, stepsOf(snapshot.rollout).length, "Completed");
  return { status: progressing(snapshot, "Finalising", FINALISING, last) };
}

/** Handles a jump or a full promotion. One that goes forward waits until the pods are healthy and the gates pass. */
function steer(snapshot: HeldSnapshot, progress: CanaryStatus): RolloutPlan | undefined {
  const { rollout } = snapshot;
  const { currentStepIndex: index = 1, nextStepIndex, promoteFull } = progress;
  const natural = naturalNext(rollout, index);
  if (!promoteFull && nextStepIndex === natural) return undefined;
  const valid = promoteFull || (nextStepIndex >= 1 && nextStepIndex <= stepsOf(rollout).length);
  if (!valid) return at(snapshot, { ...progress, nextStepIndex: natural });
  const wait = promoteFull || nextStepIndex > index ? healthPending(snapshot, progress) : undefined;
  const gated = promoteFull || nextStepIndex > index ? verdictPending(snapshot, progress) : undefined;
  // Its gates judge this step first, so it has to get as far as that.
  if (gated && !isUnderAnalysis(progress)) return undefined;
  const first = gated?.reason === GATE_FAILED ? gated : (wait ?? gated);
  if (first) return at(snapshot, progress, { actions: releasePods(snapshot, progress), waits: [first] });
  return promoteFull ? finalise(snapshot, progress) : at(snapshot, jump(snapshot, progress, nextStepIndex));
}

export function planStep(snapshot: HeldSnapshot, stored: CanaryStatus): RolloutPlan {
  const { rollout } = snapshot;
  const progress = withHealth(snapshot, stored);
  const { currentStepIndex: index = 1, currentStepState: state } = progress;
  const count = stepsOf(rollout).length;
  const deferred = progress.rolloutHash !== rolloutHash(rollout) && editPending(snapshot, progress);
  if (deferred) {
    // A jump back takes requests off the new pods, so it does not wait for an edit of the step that it leaves.
    const { nextStepIndex: back, promoteFull } = progress;
    if (!promoteFull && back >= 1 && back < index && !editPending(snapshot, { ...progress, currentStepIndex: back }))
      return at(snapshot, jump(snapshot, { ...progress, rolloutHash: rolloutHash(rollout) }, back));
    const message = `the edit of ${stepName(snapshot, progress)} waits for its gates`;
    return { status: progressing(snapshot, "InRolling", message, progress), waits: [deferred] };
  }
  if (progress.rolloutHash !== rolloutHash(rollout) || index < 1 || index > count)
    return at(snapshot, afterEdit(snapshot, { ...progress, currentStepIndex: Math.max(index, 1) }));
  const steered = steer(snapshot, progress);
  if (steered) return steered;
  const failed = gatesFailed(snapshot, progress);
  if (failed) return at(snapshot, progress, { waits: [failed] });
  if (state === "StepPaused" && isTimerStopped(snapshot, progress))
    return at(snapshot, enterStep(snapshot, progress, index, "StepUpgrade"));
  if (state === "StepPaused" && isRerouted(snapshot, progress)) return at(snapshot, progress);
  const actions = releasePods(snapshot, progress);
  // An unknown state, as from a mistaken patch, starts the step over; it approves nothing.
  const position = STAGES.findIndex((stage) => stage.state === state);
  const wait = STAGES[position]?.pending?.(snapshot, progress);
  if (wait) return at(snapshot, progress, { actions, waits: state === "StepPaused" ? undefined : [wait] });
  const next = STAGES[position + 1];
  if (!next)
    return index < count
      ? at(snapshot, enterStep(snapshot, progress, index + 1, "BeforeStepUpgrade"))
      : finalise(snapshot, progress);
  const effects =
    state === "StepUpgrade"
      ? notice(snapshot, `the pods of ${stepName(snapshot, progress)} are updated and ready`)
      : [];
  const entered = { ...enterStep(snapshot, progress, index, next.state), nextStepIndex: progress.nextStepIndex };
  const analysisTime = next.state === "StepMetricsAnalysis" ? entered.lastUpdateTime : entered.analysisTime;
  return at(snapshot, { ...entered, analysisTime }, { actions, effects });
}
