/** A release from start to end: the reasons of the `Progressing` condition are its states. */
import { ROLLOUT_LABEL } from "../../../api/rollout/keys.ts";
import type { Progress, RolloutStatus } from "../../../api/rollout/schema.ts";
import { type Condition, findCondition, withCondition } from "../../../kube/conditions.ts";
import { FINALIZED, HEALTHY, isMinReadyCondition } from "../batch/min-ready-report.ts";
import { annotationOf, isInRelease } from "../markers.ts";
import { type Cleanup, END, planCleanup } from "./cleanup.ts";
import { deleteRelease } from "./release-object.ts";
import {
  enterStep,
  isRollingBackInBatches,
  type Move,
  mayRollBackInBatches,
  notice,
  progressing,
  revisionFields,
  rolloutHash,
  type Scene,
} from "./scene.ts";
import { planStep } from "./steps.ts";

/** Long enough for a Rollout that is applied along with its workload to arrive, plus what the timestamp drops. */
const INITIALIZING = 4000;
const INITIALIZING_MESSAGE = "Rollout is in Progressing";
const ROLLED_BACK = "The workload has been rolled back and the rollout process will be cancelled";
const HANDED_BACK = "The workload was taken out of the release and the rollout process will be cancelled";

export function firstStep(scene: Scene, stableRevision: string | undefined): Progress {
  const fields = revisionFields(scene, isRollingBackInBatches(scene, { stableRevision }));
  const blank = {
    ...fields,
    stableRevision,
    rolloutHash: rolloutHash(scene.rollout),
    canaryReplicas: 0,
    canaryReadyReplicas: 0,
    finalisingStep: "",
  };
  return enterStep(scene, { ...blank, currentStepState: "", nextStepIndex: 0 }, 1, "BeforeStepUpgrade");
}

export function begin(scene: Scene, stableRevision: string | undefined): RolloutStatus {
  const { rollout, driver, workload, context } = scene;
  const kept = rollout.status?.conditions?.filter(
    (condition) => condition.type !== "Succeeded" && !isMinReadyCondition(condition),
  );
  const unfinished = { ...FINALIZED, status: "False", reason: "MinReadyInProgress", message: "" };
  const conditions = driver.usesMinReady?.(workload, context) ? withCondition(kept, unfinished, context.now) : kept;
  return progressing(scene, "Initializing", INITIALIZING_MESSAGE, firstStep(scene, stableRevision), {
    ...rollout.status,
    conditions,
  });
}

/** The conditions once a release is over. `succeeded` is undefined for one that was abandoned. */
export function concluded(
  { rollout, context: { now } }: Scene,
  message: string,
  succeeded?: boolean,
): readonly Condition[] | undefined {
  const old = rollout.status?.conditions;
  if (findCondition(old, "Progressing")?.status !== "True") return old;
  return [
    { type: "Progressing", status: "False", reason: "Completed", message },
    ...(succeeded === undefined
      ? []
      : [{ type: "Succeeded", status: succeeded ? "True" : "False", reason: "", message: "" }]),
    ...(old?.some(isMinReadyCondition) ? [FINALIZED, HEALTHY] : []),
  ].reduce<readonly Condition[] | undefined>((all, each) => withCondition(all, each, now), old);
}

export function cleanupWaits({ task, obstacle }: Cleanup): Move["waits"] {
  return [
    obstacle
      ? { reason: "CleanupBlocked", message: obstacle, event: "Warning" }
      : { reason: "Cleanup", message: `the clean-up is at ${task || "its start"}` },
  ];
}

function conclude(scene: Scene, progress: Progress, { reason = "", message = "" }: Condition): Move {
  const succeeded = reason === "Finalising";
  const owned = progress.finalisingStep === "" && scene.observed.revision === progress.canaryRevision;
  const cleanup = planCleanup(scene, { owned, succeeded });
  const canaryStatus = { ...progress, finalisingStep: cleanup.task || progress.finalisingStep };
  if (cleanup.task !== END) {
    const text = [message.split("; ")[0], cleanup.obstacle].filter(Boolean).join("; ");
    return {
      status: progressing(scene, reason, text, canaryStatus),
      actions: cleanup.actions,
      waits: cleanupWaits(cleanup),
    };
  }
  const last = succeeded ? "Rollout progressing has been completed" : "Rollout progressing has been cancelled";
  return {
    status: {
      ...scene.rollout.status,
      phase: "Healthy",
      message: last,
      canaryStatus,
      conditions: concluded(scene, last, succeeded),
    },
  };
}

function isRollback({ driver, observed, workload }: Scene, progress: Progress, initializing: boolean): boolean {
  if (driver.rollsBack === "never") return false;
  const onStable = observed.podTemplateHash === progress.stableRevision;
  if (observed.revision !== progress.canaryRevision) return observed.rollingBack || onStable;
  // The change was undone before we saw it. Only a new rollout-id is a release with no new template.
  return initializing && (observed.rollingBack || (onStable && !annotationOf(workload, ROLLOUT_LABEL.rolloutId)));
}

function cancel(scene: Scene, progress: Progress, message: string): Move {
  return {
    status: progressing(scene, "Cancelling", message, { ...progress, ...revisionFields(scene, true) }),
    effects: notice(scene, message),
  };
}

function initialize(scene: Scene, progress: Progress, { lastUpdateTime = "" }: Condition): Move {
  const first = { ...firstStep(scene, progress.stableRevision), lastUpdateTime: progress.lastUpdateTime };
  const wakeAt = Date.parse(lastUpdateTime) + INITIALIZING;
  if (!scene.release && !(scene.context.now < wakeAt))
    return { status: progressing(scene, "InRolling", INITIALIZING_MESSAGE, first) };
  const actions = deleteRelease(scene.release, "it belongs to an earlier revision");
  return {
    status: progressing(scene, "Initializing", INITIALIZING_MESSAGE, first),
    actions,
    wakeAt: scene.release ? undefined : wakeAt,
  };
}

/** What the BatchRelease reports, copied so that it is there for `kubectl wait` after the BatchRelease has gone. */
function withReports(scene: Scene, progress: Progress): { scene: Scene; progress: Progress } {
  const { rollout, release, context } = scene;
  const { canaryStatus: batch, conditions: reported = [], message: note } = release?.status ?? {};
  const copies = reported
    .filter(isMinReadyCondition)
    .map(({ type, status, reason, message }) => ({ type, status, reason, message }));
  const conditions = copies.reduce<readonly Condition[] | undefined>(
    (all, each) => withCondition(all, each, context.now),
    rollout.status?.conditions,
  );
  const fields = revisionFields(scene, isRollingBackInBatches(scene, progress));
  const state =
    batch?.batchState &&
    `BatchRelease is at state ${batch.batchState}, rollout-id ${fields.observedRolloutID}, step ${progress.currentStepIndex}`;
  return {
    scene: { ...scene, rollout: { ...rollout, status: { ...rollout.status, conditions } } },
    progress: {
      ...progress,
      ...fields,
      canaryReplicas: batch?.updatedReplicas ?? progress.canaryReplicas,
      canaryReadyReplicas: batch?.updatedReadyReplicas ?? progress.canaryReadyReplicas,
      message: [state, note].filter(Boolean).join(", ") || progress.message,
    },
  };
}

export function planRelease(scene: Scene, progress: Progress, condition: Condition): Move {
  const { rollout, workload, observed } = scene;
  const initializing = condition.reason === "Initializing";
  if (condition.reason === "Finalising" || condition.reason === "Cancelling")
    return conclude(scene, progress, condition);
  if (!isInRelease(workload)) return cancel(scene, progress, HANDED_BACK);
  const rollback = isRollback(scene, progress, initializing);
  if (rollback && !mayRollBackInBatches(scene)) return cancel(scene, progress, ROLLED_BACK);
  if (initializing) return initialize(scene, progress, condition);
  const sameRevision = observed.revision === progress.canaryRevision;
  const current = sameRevision ? withReports(scene, progress) : { scene, progress };
  if (rollout.spec.strategy.paused)
    return {
      status: progressing(
        current.scene,
        "Paused",
        "Rollout has been paused, you can resume it by kube-cli",
        current.progress,
      ),
      waits: [{ reason: "RolloutPaused", message: "the release is paused", passive: true }],
    };
  if (sameRevision) return planStep(current.scene, current.progress);
  const news = rollback ? "workload has been rolled back, and goes back in batches" : "workload is continuous release";
  return {
    status: begin(scene, rollback ? observed.podTemplateHash : progress.stableRevision),
    effects: notice(scene, news),
  };
}
