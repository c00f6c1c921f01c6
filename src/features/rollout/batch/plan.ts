/** A BatchRelease's phases: taking control, moving batches, and letting go. */

import {
  BATCH_RELEASES,
  type BatchRelease,
  type BatchReleaseStatus,
  batchStyleOf,
  targetOf,
} from "#api/rollout/batch-release";
import { ADOPTED, type Hold, holdOf } from "#api/rollout/hold";
import { BATCH_RELEASE_FINALIZER, HOLD, MARKER, ROLLOUT_ANNOTATION, ROLLOUT_LABEL } from "#api/rollout/keys";
import { batchReleaseProblems } from "#api/rollout/validate";
import { annotated, controllerOf, isTerminating } from "#kube/objects";
import { describeProblem } from "#kube/problem";
import { describeFailure, keepFinalizer } from "#runtime/actions";
import { type Plan, type PlanContext, type WaitReason, waitReason } from "#runtime/plan";
import { type Convergence, resting, withConvergence } from "#workload/status/convergence";
import { HALTS, INVALID_SPEC } from "#workload/status/wait-reasons";
import { adoptedHold, handedBack, restyled, withHold } from "../hold/record.ts";
import { rollsBackInBatches } from "../kinds/kind.ts";
import { kindFor } from "../kinds/kinds.ts";
import {
  annotationOf,
  changeWorkload,
  controlledBy,
  controllerOfRelease,
  hasTrueMarkers,
  isInRelease,
  workloadAction,
} from "../markers.ts";
import { releaseSource } from "../sources.ts";
import type { Degradation } from "../styles/style.ts";
import { addsPods, styleOf, styleUnder } from "../styles/styles.ts";
import { findTarget } from "../targets.ts";
import { planAlone } from "./alone.ts";
import { carries, labelPod } from "./labels.ts";
import { isMinReadyCondition, withMinReadyReport } from "./min-ready-report.ts";
import { type BatchPlan, type BatchSnapshot, planHash, planProgress, REALISE_BATCH } from "./progress.ts";

const TAKE_CONTROL = workloadAction("take control of");
const GIVE_UP_CONTROL = workloadAction("give up control of");
const FAILURE_REASONS = new Map([
  [TAKE_CONTROL, "MinReadyInitializeFailed"],
  [REALISE_BATCH, "MinReadyBatchingFailed"],
  [GIVE_UP_CONTROL, "MinReadyFinalizeFailed"],
]);
const NOT_ITS_TURN = waitReason("NotItsTurn", "wait for the other release to end, or delete this BatchRelease");
const LEFT_TO_ROLLOUT = waitReason("NotItsTurn", "do what its Rollout asks for, if anything, and otherwise wait");
const UNSUPPORTED = waitReason(
  "UnsupportedWorkload",
  "create the BatchRelease again, for a kind that can be released",
  HALTS,
);
const NOT_FOUND = waitReason("WorkloadNotFound", "create the workload", HALTS);
export const WORKLOAD_BEHIND = waitReason("WorkloadBehind", "wait, or check the workload's controller", {
  passing: true,
});

function inPhase({ status }: BatchRelease, phase: string, message?: string): BatchPlan {
  return { status: { observedWorkloadReplicas: -1, ...status, phase, message } };
}

function waiting(release: BatchRelease, reason: WaitReason, message: string, event?: "Warning"): BatchPlan {
  return { ...inPhase(release, release.status?.phase ?? "Preparing", message), waits: [{ reason, message, event }] };
}

/** Whether a Rollout made it. A restore from a backup drops owner references, and Kruise Rollouts sets no annotation. */
export function isRollouts(release: BatchRelease): boolean {
  return annotationOf(release, ROLLOUT_ANNOTATION.revision) !== undefined || controllerOf(release)?.kind === "Rollout";
}

export function belongsTo(release: BatchRelease, { id }: Pick<Hold, "id">): boolean {
  return (annotationOf(release, HOLD) ?? ADOPTED) === id;
}

function hasControl({ release, workload }: BatchSnapshot): boolean {
  return controllerOfRelease(workload)?.uid === release.metadata.uid;
}

/** Why it must not act. It acts only on its own revision and, if a Rollout made it, only during that release. */
function objection({ release, workload, hold, observed, context }: BatchSnapshot): string | undefined {
  const revision =
    release.status?.updateRevision ?? annotationOf(release, ROLLOUT_ANNOTATION.revision) ?? observed.revision;
  const { name, uid } = controllerOfRelease(workload) ?? {};
  const competitor =
    typeof name === "string"
      ? context.view.get(releaseSource, { namespace: release.metadata.namespace, name })
      : undefined;
  if (competitor && competitor.metadata.uid === uid && competitor.metadata.uid !== release.metadata.uid)
    return `BatchRelease ${competitor.metadata.name} has control of the workload`;
  if (isRollouts(release) && !isInRelease(workload)) return "the workload is no longer in a release";
  if (isRollouts(release) && !belongsTo(release, hold)) return "the workload has begun another release";
  if (!isRollouts(release) && isInRelease(workload)) return "a Rollout is releasing the workload";
  return revision === observed.revision ? undefined : `the workload has moved on from revision ${revision}`;
}

function prepare(subject: BatchSnapshot): BatchPlan {
  const { release, kind, workload, hold, observed } = subject;
  const { rolloutID = "" } = release.spec.releasePlan;
  if (!hasControl(subject)) {
    const asked = { rollingStyle: batchStyleOf(release), routed: false };
    const alone = !isRollouts(release) && (asked.rollingStyle !== "Partition" || addsPods(hold));
    const style = alone ? styleUnder(asked, kind, workload, subject.context.gates) : undefined;
    const taken = controlledBy(style ? restyled(kind, workload, hold, style) : withHold(kind, workload, hold), release);
    return {
      ...inPhase(release, "Preparing"),
      actions: changeWorkload(kind.resource, workload, taken, TAKE_CONTROL, "its release begins"),
    };
  }
  const inBatches = annotationOf(release, ROLLOUT_ANNOTATION.rollbackInBatch) === "true" && rollsBackInBatches(kind);
  const unmarked =
    inBatches && rolloutID
      ? observed.updated.filter((pod) => !carries(pod, ROLLOUT_LABEL.noNeedUpdate, rolloutID))
      : [];
  if (unmarked.length > 0)
    return {
      actions: unmarked.map((pod) =>
        labelPod(pod, { [ROLLOUT_LABEL.noNeedUpdate]: rolloutID }, "it never left the stable revision"),
      ),
    };
  return {
    status: {
      ...inPhase(release, "Progressing").status,
      observedWorkloadReplicas: observed.replicas,
      observedReleasePlanHash: planHash(release.spec.releasePlan),
      observedRolloutID: rolloutID || undefined,
      stableRevision: hold.stable,
      updateRevision: observed.revision,
      canaryStatus: { currentBatch: 0, noNeedUpdateReplicas: inBatches ? observed.updated.length : undefined },
    },
  };
}

/** Gives up control. If the workload is in a Rollout's release, the hold stays: only the Rollout lifts it. */
function letsGo({ release, workload, hold }: BatchSnapshot): boolean {
  const ended = release.spec.releasePlan.batchPartition === undefined || hold.style === "min-ready";
  return ended && !isInRelease(workload);
}

/** Deleting a standalone BatchRelease leaves the update where it is. We still have to scale a paused Deployment. */
function abandoned({ kind, workload, hold }: BatchSnapshot): BatchSnapshot["workload"] {
  if (isInRelease(workload) || (kind.type === "deployment" && hold.style !== "min-ready"))
    return controlledBy(workload, undefined);
  const saved = { [MARKER.daemonSetStrategy]: annotationOf(workload, MARKER.daemonSetStrategy) };
  return annotated(handedBack(kind, workload, hold, true), saved);
}

function finalize(subject: BatchSnapshot): BatchPlan {
  const { release, kind, workload, hold } = subject;
  if (!hasControl(subject) || !hasTrueMarkers(workload)) return inPhase(release, "Completed");
  const next = letsGo(subject) ? handedBack(kind, workload, hold) : abandoned(subject);
  return {
    ...inPhase(release, "Finalizing"),
    actions: changeWorkload(kind.resource, workload, next, GIVE_UP_CONTROL, "its BatchRelease has ended"),
  };
}

function advance(subject: BatchSnapshot, ending: boolean, degradation: Degradation | undefined): BatchPlan {
  const { release, workload, hold, observed } = subject;
  if (degradation) return waiting(release, degradation.reason, degradation.message);
  if (ending) return finalize(subject);
  if (!observed.settled)
    return {
      waits: [{ reason: WORKLOAD_BEHIND, message: "the workload's own controller has not caught up with its spec" }],
    };
  // The Rollout itself makes the record of an older release, and moves the pods that are left after the last step.
  const unclaimed = isRollouts(release) && annotationOf(release, ROLLOUT_ANNOTATION.revision) === undefined;
  if (isInRelease(workload) && (hold.ending || hold.rejected || !holdOf(workload) || unclaimed)) return {};
  const why = objection(subject);
  if (why) return waiting(release, isRollouts(release) ? LEFT_TO_ROLLOUT : NOT_ITS_TURN, why);
  return release.status?.phase === "Progressing" ? planProgress(subject) : prepare(subject);
}

/** A Rollout sees to its release's copy and autoscalers itself, because they have to wait for its routes. */
function withExtras(release: BatchRelease, plan: BatchPlan, context: PlanContext): BatchPlan {
  return isRollouts(release) || release.status?.phase === "Completed" ? plan : planAlone(release, plan, context);
}

function planPhase(release: BatchRelease, context: PlanContext): BatchPlan {
  if (release.status?.phase === "Completed") return {};
  const ref = targetOf(release);
  const ending = isTerminating(release) || release.spec?.releasePlan?.batchPartition === undefined;
  const kind = kindFor(ref);
  const { workload, first } = kind
    ? findTarget(kind, { namespace: release.metadata.namespace, name: ref.name }, context)
    : {};
  if (first) return first;
  if (!kind && !isTerminating(release))
    return waiting(release, UNSUPPORTED, `a ${ref.kind} of ${ref.apiVersion} cannot be released`, "Warning");
  if (!kind || !workload)
    return ending || release.status?.updateRevision
      ? inPhase(release, "Completed")
      : waiting(release, NOT_FOUND, `${ref.kind} ${ref.name} does not exist; create it`);
  const [problem] = ending ? [] : batchReleaseProblems(release);
  if (problem) return waiting(release, INVALID_SPEC, describeProblem(problem), "Warning");

  const observed = kind.observe(workload, context);
  const hold = holdOf(workload) ?? adoptedHold(kind, workload, { stable: observed.stableRevision }, context);
  const subject = { release, kind, workload, hold, observed, context };
  const checked = hasTrueMarkers(workload) && (!ending || (hasControl(subject) && letsGo(subject)));
  const blocked = checked ? styleOf(kind, hold).degradation?.(workload) : undefined;
  const step = advance(subject, ending, blocked);
  // One that is replaced by a newer BatchRelease has restored nothing, so it must not report that it has.
  const retired = ending && isInRelease(workload);
  const minReady = release.status?.conditions?.some(isMinReadyCondition) || (!ending && hold.style === "min-ready");
  if (!minReady || retired) return step;
  const failure = context.failures?.find(({ type, refused }) => refused && FAILURE_REASONS.has(type));
  const failed = failure && { reason: FAILURE_REASONS.get(failure.type) ?? "", message: describeFailure(failure) };
  const reported = failed && step.status ? { ...step, status: { ...step.status, message: failed.message } } : step;
  const fault = blocked ? { reason: blocked.reason.name, message: blocked.message } : failed;
  return withMinReadyReport(release, reported, fault, context.now);
}

function convergenceOf(release: BatchRelease, status: BatchReleaseStatus): Convergence {
  if (status.phase === "Completed") return resting("Complete");
  const { currentBatch = 0, batchState, updatedReadyReplicas = 0 } = status.canaryStatus ?? {};
  const { batchPartition, batches = [] } = release.spec?.releasePlan ?? {};
  const reached = batchPartition !== undefined && currentBatch >= Math.min(batchPartition, batches.length - 1);
  if (reached && batchState === "Ready" && status.phase === "Progressing") return resting("Partitioned");
  const remaining = Math.max((status.observedWorkloadReplicas ?? 0) - updatedReadyReplicas, 0);
  return { is: "moving", message: "a batch is under way", remaining };
}

/** One that works alone is something that people apply and wait for. A Rollout reports on its own. */
function reported(release: BatchRelease, plan: BatchPlan, now: number): Plan {
  const status = plan.status ?? (release.status?.phase === "Completed" ? release.status : undefined);
  if (!status || isRollouts(release) || isTerminating(release)) return plan;
  const observedGeneration = status.phase === "Completed" ? release.metadata.generation : status.observedGeneration;
  return withConvergence(
    release,
    { ...plan, status: { ...status, observedGeneration } },
    convergenceOf(release, status),
    now,
  );
}

export function planBatchRelease(release: BatchRelease, context: PlanContext): Plan {
  const finished = isTerminating(release) && release.status?.phase === "Completed";
  const bookkeeping = keepFinalizer(BATCH_RELEASES, release, BATCH_RELEASE_FINALIZER, !finished);
  return bookkeeping.length > 0
    ? { actions: bookkeeping }
    : reported(release, withExtras(release, planPhase(release, context), context), context.now);
}
