/** The steps of a release: edits, jumps, and the states that each step passes through. */
import { failuresTolerated, type Progress, pauseAfter, type Step, stepsOf } from "../../../api/rollout/schema.ts";
import { isTerminating } from "../../../kube/meta.ts";
import type { Wait } from "../../../runtime/plan.ts";
import { kubectlHint, rolloutHint } from "../hints.ts";
import { podsFor as podsInStyle, styleOf } from "../styles/styles.ts";
import { syncRelease } from "./release-object.ts";
import { enterStep, type HeldScene, type Move, naturalNext, notice, progressing, rolloutHash } from "./scene.ts";
import { ailingPods, type Pending, waitForPods } from "./waits.ts";

/** One stage of a step. */
interface Stage {
  /** Its `currentStepState`. */
  readonly state: string;
  /** What it still waits for, or nothing once the step may go on. */
  pending?(scene: HeldScene, progress: Progress): Pending | undefined;
}

function podsFor({ kind, hold, observed }: HeldScene, size: Step["replicas"]): number {
  return podsInStyle(styleOf(kind, hold), size, observed.replicas);
}

function jump(scene: HeldScene, progress: Progress, index: number): Progress {
  const inPlace = podsFor(scene, stepsOf(scene.rollout)[index - 1]?.replicas) === scene.observed.updated.length;
  return enterStep(
    scene,
    progress,
    index,
    inPlace && scene.observed.ready.length === scene.observed.updated.length
      ? "StepTrafficRouting"
      : "BeforeStepUpgrade",
  );
}

/**
 * After the steps were edited. A release moves to another step only if that asks for exactly the pods already let
 * through: shrinking a step must never release more.
 */
function afterEdit(scene: HeldScene, progress: Progress): Progress {
  const { rollout, release } = scene;
  const edited = { ...progress, rolloutHash: rolloutHash(rollout) };
  if (!release) return enterStep(scene, edited, 1, "BeforeStepUpgrade");
  const { batches, batchPartition = 0 } = release.spec.releasePlan;
  const released = podsFor(scene, batches?.[batchPartition]?.canaryReplicas);
  const sizes = stepsOf(rollout).map(({ replicas }) => podsFor(scene, replicas));
  const index = Math.min(progress.currentStepIndex ?? 1, sizes.length);
  const size = sizes[index - 1] ?? 0;
  if (size > released) return jump(scene, edited, index);
  const equal = size < released ? sizes.indexOf(released) + 1 : 0;
  // A last step or a timed one would go on by itself, past an approval that was never given.
  const waits = equal > 0 && equal < sizes.length && stepsOf(rollout)[equal - 1]?.pause?.duration === undefined;
  return waits
    ? jump(scene, edited, equal)
    : { ...edited, currentStepIndex: index, nextStepIndex: naturalNext(rollout, index) };
}

function isBatchReady({ release }: HeldScene, index: number): boolean {
  if (!release || isTerminating(release) || release.status?.observedGeneration !== release.metadata.generation)
    return false;
  const { currentBatch, batchState } = release.status?.canaryStatus ?? {};
  return release.status?.phase === "Progressing" && currentBatch === index - 1 && batchState === "Ready";
}

function stepName({ rollout }: HeldScene, { currentStepIndex = 1 }: Progress): string {
  return `step ${currentStepIndex} of ${stepsOf(rollout).length}`;
}

function noReplicas({ rollout, kind, workload }: HeldScene, fact: string): Wait {
  const remedy = `scale it up, see ${kubectlHint("describe", kind, workload)}, or go back with ${rolloutHint("undo", rollout)}`;
  return { reason: "NoReplicas", message: `the workload wants no pods, and ${fact}`, remedy };
}

/** A timer vouches for pods that stayed well, so it does not run with none. A last step of 100% has nothing to vouch for. */
function isTimerStopped({ rollout, observed }: HeldScene, { currentStepIndex = 1 }: Progress): boolean {
  const steps = stepsOf(rollout);
  const complete = currentStepIndex === steps.length && steps.at(-1)?.replicas === "100%";
  return observed.replicas === 0 && !complete && pauseAfter(rollout, currentStepIndex) !== undefined;
}

function podsPending(scene: HeldScene, progress: Progress): Wait | undefined {
  const { currentStepIndex = 1 } = progress;
  if (isTimerStopped(scene, progress))
    return noReplicas(scene, `the pause of ${stepName(scene, progress)} runs only while there are some`);
  if (syncRelease(scene, progress).length === 0 && isBatchReady(scene, currentStepIndex)) return undefined;
  const target = podsFor(scene, stepsOf(scene.rollout)[currentStepIndex - 1]?.replicas);
  const facts = `${Math.min(scene.observed.ready.length, target)} of the ${target} pods of step ${currentStepIndex} are ready`;
  return waitForPods(scene, "StepUpgrade", facts);
}

function pausePending(scene: HeldScene, progress: Progress): Pending | undefined {
  const { rollout, context } = scene;
  const { currentStepIndex = 1, lastUpdateTime = "" } = progress;
  const duration = pauseAfter(rollout, currentStepIndex);
  const [step, approve] = [stepName(scene, progress), rolloutHint("approve", rollout)];
  if (duration === undefined)
    return {
      reason: "AwaitingApproval",
      message: `${step} waits for approval`,
      remedy: `run ${approve}`,
      passive: true,
    };
  // One more second makes up for the fraction that the timestamp dropped.
  const wakeAt = duration > 0 ? Date.parse(lastUpdateTime) + (duration + 1) * 1000 : 0;
  const message = `${step} pauses for ${duration} s`;
  return context.now < wakeAt
    ? { reason: "TimedPause", message, remedy: `wait, or run ${approve}`, passive: true, wakeAt }
    : undefined;
}

/** Unready pods that were deleted or scaled away have not recovered, so only the step's share of ready ones shows that. */
function withHealth(scene: HeldScene, progress: Progress): Progress {
  const { replicas, updated } = scene.observed;
  const tolerance = failuresTolerated(scene.rollout, updated.length);
  if (replicas > 0 && ailingPods(scene).length > tolerance) return { ...progress, unhealthy: true };
  const share = podsFor(scene, stepsOf(scene.rollout)[(progress.currentStepIndex ?? 1) - 1]?.replicas);
  const recovered = replicas > 0 && updated.length >= share;
  return recovered ? { ...progress, unhealthy: undefined } : progress;
}

/** No step is left, in whatever way, while too many of its pods are unready. */
function healthPending(scene: HeldScene, progress: Progress): Wait | undefined {
  const { rollout, observed } = scene;
  if (!progress.unhealthy) return undefined;
  if (observed.replicas === 0) return noReplicas(scene, `the last ones of ${stepName(scene, progress)} were unready`);
  const unready = ailingPods(scene).length;
  const tolerance = failuresTolerated(rollout, observed.updated.length);
  const fact =
    unready > tolerance ? `${unready} are unready, and failureThreshold allows ${tolerance}` : "some are missing";
  return waitForPods(scene, "StepUnhealthy", `${stepName(scene, progress)} is left once its pods recover: ${fact}`);
}

/** Traffic routing and analysis have nothing to do, but clients expect to see their states go by. */
const STAGES: readonly Stage[] = [
  { state: "BeforeStepUpgrade" },
  { state: "StepUpgrade", pending: podsPending },
  { state: "StepTrafficRouting" },
  { state: "StepMetricsAnalysis" },
  { state: "StepPaused", pending: pausePending },
  // An approval is kept in this state until the step's pods are well.
  { state: "StepReady", pending: (scene, progress) => healthPending(scene, progress) ?? podsPending(scene, progress) },
];

function at(scene: HeldScene, progress: Progress, more: Move = {}): Move {
  const { rollout } = scene;
  const { currentStepIndex = 1, currentStepState } = progress;
  const duration = pauseAfter(rollout, currentStepIndex);
  const pause =
    duration === undefined
      ? "you need manually confirm to enter the next step"
      : `wait duration(${duration} seconds) to enter the next step`;
  const doing = currentStepState === "StepPaused" ? pause : "upgrade workload to new version";
  const message = `Rollout is in step(${currentStepIndex}/${stepsOf(rollout).length}), and ${doing}`;
  return { ...more, status: progressing(scene, "InRolling", message, progress) };
}

export const FINALISING = "Rollout has been completed and some closing work is being done";

function finalise(scene: HeldScene, progress: Progress): Move {
  const last = enterStep(scene, progress, stepsOf(scene.rollout).length, "Completed");
  return { status: progressing(scene, "Finalising", FINALISING, last) };
}

/** A jump or a full promotion. One that goes forward is kept until the pods are well. */
function steer(scene: HeldScene, progress: Progress): Move | undefined {
  const { rollout } = scene;
  const { currentStepIndex: index = 1, nextStepIndex, promoteFull } = progress;
  const natural = naturalNext(rollout, index);
  if (!promoteFull && nextStepIndex === natural) return undefined;
  const valid = promoteFull || (nextStepIndex >= 1 && nextStepIndex <= stepsOf(rollout).length);
  if (!valid) return at(scene, { ...progress, nextStepIndex: natural });
  const wait = promoteFull || nextStepIndex > index ? healthPending(scene, progress) : undefined;
  if (wait) return at(scene, progress, { actions: syncRelease(scene, progress), waits: [wait] });
  return promoteFull ? finalise(scene, progress) : at(scene, jump(scene, progress, nextStepIndex));
}

export function planStep(scene: HeldScene, stored: Progress): Move {
  const { rollout } = scene;
  const progress = withHealth(scene, stored);
  const { currentStepIndex: index = 1, currentStepState: state } = progress;
  const count = stepsOf(rollout).length;
  if (progress.rolloutHash !== rolloutHash(rollout) || index < 1 || index > count)
    return at(scene, afterEdit(scene, { ...progress, currentStepIndex: Math.max(index, 1) }));
  const steered = steer(scene, progress);
  if (steered) return steered;
  if (state === "StepPaused" && isTimerStopped(scene, progress))
    return at(scene, enterStep(scene, progress, index, "StepUpgrade"));
  const actions = syncRelease(scene, progress);
  // An unknown state, as from a mistaken patch, starts the step over; it approves nothing.
  const position = STAGES.findIndex((stage) => stage.state === state);
  const wait = STAGES[position]?.pending?.(scene, progress);
  if (wait) {
    const ailing = state === "StepPaused" ? healthPending(scene, progress) : undefined;
    return at(scene, progress, { actions, waits: ailing ? [ailing, wait] : [wait] });
  }
  const next = STAGES[position + 1];
  if (!next)
    return index < count
      ? at(scene, enterStep(scene, progress, index + 1, "BeforeStepUpgrade"))
      : finalise(scene, progress);
  const effects =
    state === "StepUpgrade" ? notice(scene, `upgrade step(${index}) canary pods with new versions done`) : [];
  return at(scene, enterStep(scene, progress, index, next.state), { actions, effects });
}
