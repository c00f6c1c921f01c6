/** The steps of a release: edits, jumps, and the states that each step passes through. */
import { type Progress, pauseAfter, stepsOf } from "../../../api/rollout/schema.ts";
import { isTerminating } from "../../../kube/meta.ts";
import { podsFor } from "../batch/progress.ts";
import { syncRelease } from "./release-object.ts";
import { enterStep, type Move, naturalNext, notice, progressing, rolloutHash, type Scene } from "./scene.ts";

/** Traffic routing and analysis have nothing to do, but clients expect to see their states go by. */
const PASSING: Readonly<Record<string, string>> = {
  BeforeStepUpgrade: "StepUpgrade",
  StepTrafficRouting: "StepMetricsAnalysis",
  StepMetricsAnalysis: "StepPaused",
};

function jump(scene: Scene, progress: Progress, index: number): Progress {
  const inPlace = podsFor(scene, stepsOf(scene.rollout)[index - 1]?.replicas) === scene.observed.updated.length;
  return enterStep(
    scene,
    progress,
    index,
    inPlace && scene.observed.ready === scene.observed.updated.length ? "StepTrafficRouting" : "BeforeStepUpgrade",
  );
}

/**
 * After the steps were edited. A release moves to another step only if that asks for exactly the pods already let
 * through: shrinking a step must never release more.
 */
function afterEdit(scene: Scene, progress: Progress): Progress {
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

function isBatchReady({ release }: Scene, index: number): boolean {
  if (!release || isTerminating(release) || release.status?.observedGeneration !== release.metadata.generation)
    return false;
  const { currentBatch, batchState } = release.status?.canaryStatus ?? {};
  return release.status?.phase === "Progressing" && currentBatch === index - 1 && batchState === "Ready";
}

/** Undefined if the step waits for approval. */
function pauseEnds({ rollout }: Scene, { currentStepIndex = 1, lastUpdateTime = "" }: Progress): number | undefined {
  const duration = pauseAfter(rollout, currentStepIndex);
  // One more second makes up for the fraction that the timestamp dropped.
  return duration === undefined ? undefined : duration > 0 ? Date.parse(lastUpdateTime) + (duration + 1) * 1000 : 0;
}

function describe(scene: Scene, progress: Progress): string {
  const { rollout, release } = scene;
  const { currentStepIndex = 1, currentStepState } = progress;
  const duration = stepsOf(rollout)[currentStepIndex - 1]?.pause?.duration;
  const pause =
    pauseEnds(scene, progress) === undefined
      ? "you need manually confirm to enter the next step"
      : `wait duration(${duration ?? 0} seconds) to enter the next step`;
  const degraded = release?.status?.conditions?.find(
    ({ type, status }) => type === "MinReadyDegraded" && status === "True",
  );
  const doing = currentStepState === "StepPaused" ? pause : "upgrade workload to new version";
  return `Rollout is in step(${currentStepIndex}/${stepsOf(rollout).length}), and ${doing}${degraded ? `; ${degraded.message}` : ""}`;
}

function at(scene: Scene, progress: Progress, more: Move = {}): Move {
  return { ...more, status: progressing(scene, "InRolling", describe(scene, progress), progress) };
}

export function planStep(scene: Scene, progress: Progress): Move {
  const { rollout, context } = scene;
  const { currentStepIndex: index = 1, currentStepState: state, nextStepIndex } = progress;
  const count = stepsOf(rollout).length;
  const enter = (next: string): Progress => enterStep(scene, progress, index, next);
  if (progress.rolloutHash !== rolloutHash(rollout) || index < 1 || index > count) {
    return at(scene, afterEdit(scene, { ...progress, currentStepIndex: Math.max(index, 1) }));
  }
  if (nextStepIndex !== naturalNext(rollout, index)) {
    const valid = nextStepIndex >= 1 && nextStepIndex <= count;
    return at(
      scene,
      valid ? jump(scene, progress, nextStepIndex) : { ...progress, nextStepIndex: naturalNext(rollout, index) },
    );
  }
  if (state === "StepReady" && index < count)
    return at(scene, enterStep(scene, progress, index + 1, "BeforeStepUpgrade"));
  if (state === "StepReady")
    return {
      status: progressing(
        scene,
        "Finalising",
        "Rollout has been completed and some closing work is being done",
        enter("Completed"),
      ),
    };

  const actions = syncRelease(scene, progress);
  if (state === "StepUpgrade") {
    if (actions.length === 0 && isBatchReady(scene, index))
      return at(scene, enter("StepTrafficRouting"), {
        effects: notice(scene, `upgrade step(${index}) canary pods with new versions done`),
      });
    return at(scene, progress, {
      actions,
      waits: [{ reason: "StepUpgrade", message: `the pods of step ${index} are not ready yet` }],
    });
  }
  // An unknown state, as from a mistaken patch, starts the step over; it approves nothing.
  if (state !== "StepPaused")
    return at(scene, enter(Object.hasOwn(PASSING, state) ? (PASSING[state] ?? "") : "BeforeStepUpgrade"), { actions });
  const wakeAt = pauseEnds(scene, progress);
  if (wakeAt !== undefined && context.now >= wakeAt) return at(scene, enter("StepReady"));
  const step = `step ${index} of ${count}`;
  const wait =
    wakeAt === undefined
      ? { reason: "AwaitingApproval", message: `${step} waits for approval` }
      : { reason: "TimedPause", message: `${step} pauses for ${stepsOf(rollout)[index - 1]?.pause?.duration} s` };
  return at(scene, progress, { actions, wakeAt, waits: [{ ...wait, passive: true }] });
}
