/** A BatchRelease's phases: taking control, moving batches, and letting go. */
import { BATCH_RELEASES, type BatchRelease, targetOf } from "../../../api/rollout/batch-release.ts";
import { BATCH_RELEASE_FINALIZER, ROLLOUT_ANNOTATION, ROLLOUT_LABEL } from "../../../api/rollout/keys.ts";
import { ROLLOUTS } from "../../../api/rollout/kind.ts";
import { batchReleaseProblems } from "../../../api/rollout/validate.ts";
import { controllerOf, isTerminating } from "../../../kube/meta.ts";
import { describeProblem } from "../../../kube/problem.ts";
import type { PlanContext } from "../../../runtime/feature.ts";
import { keepFinalizer } from "../../../runtime/finalizer.ts";
import { describeFailure, type Plan } from "../../../runtime/plan.ts";
import type { Degradation } from "../driver.ts";
import { driverFor } from "../drivers.ts";
import {
  annotationOf,
  changeWorkload,
  controlledBy,
  controllerOfRelease,
  isInRelease,
  withMarkersOf,
} from "../markers.ts";
import { releaseSource } from "../sources.ts";
import { findTarget } from "../targets.ts";
import { carries, labelPod } from "./labels.ts";
import { isMinReadyCondition, withMinReadyReport } from "./min-ready-report.ts";
import { planHash, planProgress, REALISE_BATCH, type Step, type Subject } from "./progress.ts";

const TAKE_CONTROL = "take control of";
const GIVE_UP_CONTROL = "give up control of";
const FAILURE_REASONS: Readonly<Record<string, string>> = {
  [TAKE_CONTROL]: "MinReadyInitializeFailed",
  [REALISE_BATCH]: "MinReadyBatchingFailed",
  [GIVE_UP_CONTROL]: "MinReadyFinalizeFailed",
};

function inPhase({ status }: BatchRelease, phase: string, message?: string): Step {
  return { status: { observedWorkloadReplicas: -1, ...status, phase, message } };
}

function waiting(release: BatchRelease, reason: string, message: string, event?: "Warning"): Step {
  return { ...inPhase(release, release.status?.phase ?? "Preparing", message), waits: [{ reason, message, event }] };
}

function hasControl({ release, workload }: Subject): boolean {
  return controllerOfRelease(workload)?.uid === release.metadata.uid;
}

/** A BatchRelease acts only for its own revision, and a Rollout's only while that Rollout's release is on. */
function objection({ release, workload, observed, context }: Subject): string | undefined {
  const revision =
    release.status?.updateRevision ?? annotationOf(release, ROLLOUT_ANNOTATION.revision) ?? observed.revision;
  const { name, uid } = controllerOfRelease(workload) ?? {};
  const rival =
    typeof name === "string"
      ? context.view.get(releaseSource, { namespace: release.metadata.namespace, name })
      : undefined;
  if (rival && rival.metadata.uid === uid && rival.metadata.uid !== release.metadata.uid)
    return `BatchRelease ${rival.metadata.name} has control of the workload`;
  if (controllerOf(release)?.kind === ROLLOUTS.kind && !isInRelease(workload))
    return "the workload is no longer in a release";
  return revision === observed.revision ? undefined : `the workload has moved on from revision ${revision}`;
}

function prepare(subject: Subject): Step {
  const { release, driver, workload, observed, context } = subject;
  const { rolloutID = "" } = release.spec.releasePlan;
  if (!hasControl(subject)) {
    const taken = controlledBy(driver.take(workload, context), release);
    return {
      ...inPhase(release, "Preparing"),
      actions: changeWorkload(driver.resource, workload, taken, TAKE_CONTROL, "its release begins"),
    };
  }
  const inBatches =
    annotationOf(release, ROLLOUT_ANNOTATION.rollbackInBatch) === "true" && driver.rollsBack === "in batches";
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
      stableRevision: observed.stableRevision,
      updateRevision: observed.revision,
      canaryStatus: { currentBatch: 0, noNeedUpdateReplicas: inBatches ? observed.updated.length : undefined },
    },
  };
}

/** While the workload is marked as in a release, the hold is the Rollout's to lift, so only control is given up. */
function letsGo({ release, driver, workload, context }: Subject): boolean {
  const ended = release.spec.releasePlan.batchPartition === undefined || driver.usesMinReady?.(workload, context);
  return !!ended && !isInRelease(workload);
}

function finalize(subject: Subject): Step {
  const { release, driver, workload } = subject;
  if (!hasControl(subject)) return inPhase(release, "Completed");
  const next = letsGo(subject) ? withMarkersOf(driver.release(workload, false)) : controlledBy(workload, undefined);
  return {
    ...inPhase(release, "Finalizing"),
    actions: changeWorkload(driver.resource, workload, next, GIVE_UP_CONTROL, "its BatchRelease has ended"),
  };
}

function advance(subject: Subject, ending: boolean, degradation: Degradation | undefined): Step {
  const { release, observed } = subject;
  if (degradation) return waiting(release, degradation.reason, degradation.message);
  if (ending) return finalize(subject);
  if (!observed.settled)
    return {
      waits: [{ reason: "WorkloadBehind", message: "the workload's own controller has not caught up with its spec" }],
    };
  const why = objection(subject);
  if (why) return waiting(release, "NotItsTurn", why);
  return release.status?.phase === "Progressing" ? planProgress(subject) : prepare(subject);
}

function planPhase(release: BatchRelease, context: PlanContext): Step {
  if (release.status?.phase === "Completed") return {};
  const ref = targetOf(release);
  const ending = isTerminating(release) || release.spec?.releasePlan?.batchPartition === undefined;
  const driver = driverFor(ref);
  const { workload, first, wakeAt } = driver
    ? findTarget(driver, { namespace: release.metadata.namespace, name: ref.name }, context)
    : {};
  if (first) return first;
  if (!driver && !isTerminating(release))
    return waiting(release, "UnsupportedWorkload", `a ${ref.kind} of ${ref.apiVersion} cannot be released`, "Warning");
  if (!driver || !workload)
    return ending || release.status?.updateRevision
      ? inPhase(release, "Completed")
      : { ...waiting(release, "WorkloadNotFound", "Workload Not Found"), wakeAt };
  const [problem] = ending ? [] : batchReleaseProblems(release);
  if (problem) return waiting(release, "InvalidSpec", describeProblem(problem), "Warning");

  const subject = { release, driver, workload, observed: driver.observe(workload, context), context };
  const blocked = ending && !(hasControl(subject) && letsGo(subject)) ? undefined : driver.degradation?.(workload);
  const step = advance(subject, ending, blocked);
  // A BatchRelease that is retired for a newer one has restored nothing, and must not say that it has.
  const retired = ending && isInRelease(workload);
  const minReady =
    release.status?.conditions?.some(isMinReadyCondition) || (!ending && driver.usesMinReady?.(workload, context));
  if (!minReady || retired) return step;
  const failure = context.failures?.find(({ what, refused }) => refused && Object.hasOwn(FAILURE_REASONS, what));
  const failed = failure && { reason: FAILURE_REASONS[failure.what] ?? "", message: describeFailure(failure) };
  const reported = failed && step.status ? { ...step, status: { ...step.status, message: failed.message } } : step;
  return withMinReadyReport(release, reported, blocked ?? failed, context.now);
}

export function planBatchRelease(release: BatchRelease, context: PlanContext): Plan {
  const finished = isTerminating(release) && release.status?.phase === "Completed";
  const bookkeeping = keepFinalizer(BATCH_RELEASES, release, BATCH_RELEASE_FINALIZER, !finished);
  return bookkeeping.length > 0 ? { actions: bookkeeping } : planPhase(release, context);
}
