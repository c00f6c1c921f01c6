/** A release from start to end: the reasons of the `Progressing` condition are its states. */
import { ADOPTED } from "../../../api/rollout/hold.ts";
import { ROLLOUT_LABEL } from "../../../api/rollout/keys.ts";
import { type Progress, type RolloutStatus, stepsOf } from "../../../api/rollout/schema.ts";
import { type Condition, findCondition, withCondition } from "../../../kube/conditions.ts";
import { FINALIZED, HEALTHY, isMinReadyCondition } from "../batch/min-ready-report.ts";
import { rolloutHint } from "../hints.ts";
import { annotationOf } from "../markers.ts";
import { END, type Ending, planCleanup } from "./cleanup.ts";
import { deleteRelease } from "./release-object.ts";
import {
  enterStep,
  type HeldScene,
  isBack,
  isRollingBackInBatches,
  type Move,
  notice,
  progressing,
  revisionFields,
  rolloutHash,
  type Scene,
} from "./scene.ts";
import { FINALISING, planStep } from "./steps.ts";
import { EXCEPTION } from "./waits.ts";

/** Long enough for a Rollout that is applied along with its workload to arrive, plus what the timestamp drops. */
const INITIALIZING = 4000;
const INITIALIZING_MESSAGE = "Rollout is in Progressing";
const ROLLED_BACK = "The workload has been rolled back and the rollout process will be cancelled";
const HANDED_BACK = "The workload was taken out of the release and the rollout process will be cancelled";

/** A release whose Rollout has lost its status, as in a restore, goes on from the step that the hold records. */
export function firstStep(scene: Scene): Progress {
  const { rollout, workload, hold, observed } = scene;
  const blank = {
    ...revisionFields(scene, isRollingBackInBatches(scene)),
    stableRevision: hold ? hold.stable : observed.stableRevision,
    holdID: hold?.id,
    workloadUID: hold && workload.metadata.uid,
    undone: hold?.undone,
    triggerID: annotationOf(workload, ROLLOUT_LABEL.rolloutId),
    rolloutHash: rolloutHash(rollout),
    canaryReplicas: 0,
    canaryReadyReplicas: 0,
    finalisingStep: "",
  };
  const reached = hold?.revision === observed.revision ? hold.step : undefined;
  const index = Math.min(reached ?? 1, stepsOf(rollout).length);
  return enterStep(scene, { ...blank, currentStepState: "", nextStepIndex: 0 }, index, "BeforeStepUpgrade");
}

/** The status without what the last release left in it. */
function cleared({ rollout, hold, context }: HeldScene): RolloutStatus {
  const kept = rollout.status?.conditions?.filter(
    (condition) => condition.type !== "Succeeded" && condition.type !== EXCEPTION && !isMinReadyCondition(condition),
  );
  const unfinished = { ...FINALIZED, status: "False", reason: "MinReadyInProgress", message: "" };
  return {
    ...rollout.status,
    conditions: hold.style === "min-ready" ? withCondition(kept, unfinished, context.now) : kept,
  };
}

export function begin(scene: HeldScene): Move {
  if (isBack(scene) && !isRollingBackInBatches(scene))
    return cancel(scene, firstStep(scene), ROLLED_BACK, cleared(scene));
  return { status: progressing(scene, "Initializing", INITIALIZING_MESSAGE, firstStep(scene), cleared(scene)) };
}

/** The conditions once a release is over. `succeeded` is undefined for one that was abandoned. */
export function concluded(
  { rollout, context: { now } }: Scene,
  message: string,
  succeeded?: boolean,
): readonly Condition[] | undefined {
  const old = rollout.status?.conditions;
  if (findCondition(old, "Progressing")?.status !== "True") return old;
  const lasting = old?.filter(({ type, reason }) => type !== EXCEPTION && reason !== "MinReadyBatching");
  return [
    { type: "Progressing", status: "False", reason: "Completed", message },
    ...(succeeded === undefined
      ? []
      : [{ type: "Succeeded", status: succeeded ? "True" : "False", reason: "", message: "" }]),
    ...(old?.some(isMinReadyCondition) ? [FINALIZED, HEALTHY] : []),
  ].reduce<readonly Condition[] | undefined>((all, each) => withCondition(all, each, now), lasting);
}

/** The step's record once a release is over, however it ended. */
export function completed(scene: Scene, progress: Progress): Progress {
  const { updated, ready } = scene.observed;
  const counts = { canaryReplicas: updated.length, canaryReadyReplicas: ready.length };
  const message = "the release is over";
  const last = {
    ...progress,
    ...counts,
    message,
    finalisingStep: END,
    promoteFull: undefined,
    unhealthy: undefined,
    formerRevision: undefined,
  };
  return { ...enterStep(scene, last, progress.currentStepIndex ?? 1, "Completed"), nextStepIndex: -1 };
}

function conclude(scene: Scene, progress: Progress, { reason = "", message = "" }: Condition): Move {
  const succeeded = reason === "Finalising";
  const ending: Ending = { direction: succeeded ? "forward" : "back" };
  const { task, ...cleanup } = planCleanup(scene, ending);
  if (task !== END) {
    const [text = ""] = message.split("; ");
    const counts = { canaryReplicas: scene.observed.updated.length, canaryReadyReplicas: scene.observed.ready.length };
    const next = { ...progress, ...counts, finalisingStep: task, formerRevision: scene.hold?.former };
    return { ...cleanup, status: progressing(scene, reason, text, next) };
  }
  const last = succeeded ? "Rollout progressing has been completed" : "Rollout progressing has been cancelled";
  return {
    status: {
      ...scene.rollout.status,
      phase: "Healthy",
      message: last,
      canaryStatus: completed(scene, progress),
      conditions: concluded(scene, last, succeeded),
    },
  };
}

function cancel(scene: Scene, progress: Progress, message: string, base = scene.rollout.status): Move {
  const { workload, hold } = scene;
  const triggerID = progress.triggerID ?? annotationOf(workload, ROLLOUT_LABEL.rolloutId);
  const identity = hold && { holdID: hold.id, stableRevision: hold.stable, formerRevision: hold.former };
  const cancelled = {
    ...progress,
    ...revisionFields(scene, true),
    ...identity,
    triggerID,
    finalisingStep: "",
    outdated: undefined,
  };
  return { status: progressing(scene, "Cancelling", message, cancelled, base), effects: notice(scene, message) };
}

function initialize(scene: HeldScene, progress: Progress, { lastUpdateTime = "" }: Condition): Move {
  const first = { ...firstStep(scene), lastUpdateTime: progress.lastUpdateTime, promoteFull: progress.promoteFull };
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
function withReports(scene: HeldScene, progress: Progress): { scene: HeldScene; progress: Progress } {
  const { rollout, release, context } = scene;
  const { canaryStatus: batch, conditions: reported = [], message: note } = release?.status ?? {};
  const copies = reported
    .filter(isMinReadyCondition)
    .map(({ type, status, reason, message }) => ({ type, status, reason, message }));
  const conditions = copies.reduce<readonly Condition[] | undefined>(
    (all, each) => withCondition(all, each, context.now),
    rollout.status?.conditions,
  );
  const fields = revisionFields(scene, isRollingBackInBatches(scene));
  const state =
    batch?.batchState &&
    `BatchRelease is at state ${batch.batchState}, rollout-id ${fields.observedRolloutID}, step ${progress.currentStepIndex}`;
  return {
    scene: { ...scene, rollout: { ...rollout, status: { ...rollout.status, conditions } } },
    progress: {
      ...progress,
      ...fields,
      workloadUID: scene.workload.metadata.uid,
      canaryReplicas: batch?.updatedReplicas ?? progress.canaryReplicas,
      canaryReadyReplicas: batch?.updatedReadyReplicas ?? progress.canaryReadyReplicas,
      message: [state, note].filter(Boolean).join(", ") || progress.message,
    },
  };
}

function paused(scene: Scene, progress: Progress): Move {
  const remedy = `run ${rolloutHint("resume", scene.rollout)}`;
  return {
    status: progressing(scene, "Paused", "Rollout has been paused", progress),
    waits: [{ reason: "RolloutPaused", message: "no step advances", remedy, passive: true }],
  };
}

export function planRelease(whole: Scene, progress: Progress, condition: Condition): Move {
  const { rollout, hold, observed } = whole;
  const ending = condition.reason === "Finalising" || condition.reason === "Cancelling";
  if (!hold) return ending ? conclude(whole, progress, condition) : cancel(whole, progress, HANDED_BACK);
  const scene = { ...whole, hold };
  const same = hold.id === (progress.holdID ?? ADOPTED) && observed.revision === progress.canaryRevision;
  const cancelling = same && condition.reason === "Cancelling";
  if (isBack(scene) && !isRollingBackInBatches(scene) && !cancelling) return cancel(scene, progress, ROLLED_BACK);
  if (same && ending) return conclude(scene, progress, condition);
  if (same && hold.ending) return { status: progressing(scene, "Finalising", FINALISING, progress) };
  if (same && condition.reason === "Initializing") return initialize(scene, progress, condition);
  const current = same ? withReports(scene, progress) : { scene, progress };
  if (rollout.spec.strategy.paused && !ending) return paused(current.scene, current.progress);
  if (same) return planStep(current.scene, current.progress);
  const news = isBack(scene)
    ? "workload has been rolled back, and goes back in batches"
    : "workload is continuous release";
  return { ...begin(scene), effects: notice(scene, news) };
}
