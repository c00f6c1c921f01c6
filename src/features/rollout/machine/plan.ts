/** A Rollout's phases. */
import type { BatchRelease } from "../../../api/rollout/batch-release.ts";
import { ROLLOUT_ANNOTATION, ROLLOUT_FINALIZER } from "../../../api/rollout/keys.ts";
import { ROLLOUTS } from "../../../api/rollout/kind.ts";
import { type Rollout, stepsOf } from "../../../api/rollout/schema.ts";
import { unbuiltProblems } from "../../../api/rollout/validate.ts";
import { findCondition, withCondition } from "../../../kube/conditions.ts";
import { isControlledBy, isTerminating } from "../../../kube/meta.ts";
import { describeProblem } from "../../../kube/problem.ts";
import type { PlanContext } from "../../../runtime/feature.ts";
import { keepFinalizer } from "../../../runtime/finalizer.ts";
import { type Action, type Plan, patch } from "../../../runtime/plan.ts";
import { readLive } from "../../../runtime/view.ts";
import { forgetMetrics } from "../batch/min-ready-report.ts";
import { driverFor } from "../drivers.ts";
import { annotationOf, isInRelease } from "../markers.ts";
import { releaseSource } from "../sources.ts";
import { findTarget } from "../targets.ts";
import { END, planCleanup } from "./cleanup.ts";
import { begin, cleanupWaits, concluded, firstStep, planRelease } from "./release.ts";
import { deleteRelease } from "./release-object.ts";
import { enterStep, type Move, rolloutHash, rolloutIdOf, type Scene } from "./scene.ts";

/** An update that was admitted just before the Rollout's deletion may not be stored yet. */
const ADMISSION_IN_FLIGHT = 2000;

/** Deleting or disabling a Rollout lets the workload finish its update, unless a gate says to leave it held. */
function abandon(scene: Scene, phase: string, message: string): Move | undefined {
  const { rollout, context } = scene;
  const cleanup = planCleanup(scene, { owned: true, keepHeld: context.gates.KeepWorkloadPausedOnRolloutDeletion });
  if (cleanup.task === END) return undefined;
  const progress = rollout.status?.canaryStatus;
  const canaryStatus = progress && { ...progress, finalisingStep: cleanup.task };
  const status = {
    ...rollout.status,
    phase,
    message: [message, cleanup.obstacle].filter(Boolean).join("; "),
    canaryStatus,
  };
  return { status, actions: cleanup.actions, waits: cleanupWaits(cleanup) };
}

function terminate(
  rollout: Rollout,
  scene: Scene | undefined,
  release: BatchRelease | undefined,
  { view, now }: PlanContext,
): Move {
  const message = "Rollout is in terminating";
  const withTerminating = (status: string, reason: string): Move["status"] => ({
    ...rollout.status,
    phase: "Terminating",
    message,
    conditions: withCondition(rollout.status?.conditions, { type: "Terminating", status, reason, message }, now),
  });
  const status = withTerminating("True", "InTerminating");
  const cleaning = scene && abandon({ ...scene, rollout: { ...rollout, status } }, "Terminating", message);
  if (cleaning) return cleaning;
  if (release) return { status, actions: deleteRelease(release, "its Rollout is going") };
  const wakeAt = Date.parse(rollout.metadata.deletionTimestamp ?? "") + ADMISSION_IN_FLIGHT;
  if (scene && now < wakeAt) return { status, wakeAt };
  const live = scene && readLive(view, scene.driver.resource, scene.workload.metadata);
  if (live && isInRelease(live))
    return { status, waits: [{ reason: "Cleanup", message: "the workload has just been held" }] };
  return {
    status: withTerminating("False", "Completed"),
    actions: keepFinalizer(ROLLOUTS, rollout, ROLLOUT_FINALIZER, false),
    effects: forgetMetrics(rollout),
  };
}

/** A Rollout that has never released anything looks finished, so that pipelines can wait on one predicate. */
function idle(scene: Scene): Move {
  const { rollout, observed, workload } = scene;
  const { phase, message, canaryStatus: old } = rollout.status ?? {};
  const counts = {
    canaryReplicas: observed.updated.length,
    canaryReadyReplicas: observed.ready,
    message: "workload deployment is completed",
  };
  const progress = old ?? {
    ...enterStep(scene, firstStep(scene, observed.stableRevision), stepsOf(rollout).length, "Completed"),
    ...counts,
  };
  const observedRolloutID = rolloutIdOf(scene, progress.observedRolloutID?.startsWith("rollback-") ?? false);
  const refreshed = {
    ...progress,
    observedRolloutID,
    observedWorkloadGeneration: workload.metadata.generation,
    podTemplateHash: observed.podTemplateHash,
  };
  const canaryStatus = progress.canaryRevision === observed.revision ? refreshed : progress;
  return {
    status: {
      ...rollout.status,
      phase: "Healthy",
      message: phase === "Healthy" ? message : "rollout is healthy",
      canaryStatus,
    },
  };
}

function planPhase(scene: Scene): Move {
  const { rollout, workload, observed, context } = scene;
  const { status } = rollout;
  if (rollout.spec.disabled || status?.phase === "Disabling") {
    const message = "Rollout is disabled";
    return (
      abandon(scene, "Disabling", "Disabling rollout, release resources") ?? {
        status: { ...status, phase: "Disabled", message, conditions: concluded(scene, message) },
      }
    );
  }
  const [problem] =
    stepsOf(rollout).length === 0
      ? [{ field: "spec.strategy.canary.steps", message: "there are none" }]
      : unbuiltProblems(rollout);
  const squatter = scene.release ? undefined : context.view.get(releaseSource, rollout.metadata);
  const obstacle = problem
    ? describeProblem(problem)
    : squatter && isInRelease(workload) && `BatchRelease ${squatter.metadata.name} is not this Rollout's`;
  if (obstacle)
    return {
      status: { phase: "Initial", ...status, message: obstacle },
      waits: [{ reason: "CannotRelease", message: obstacle, event: "Warning" }],
    };
  if (!observed.settled)
    return {
      waits: [{ reason: "WorkloadBehind", message: "the workload's own controller has not caught up with its spec" }],
    };
  const condition = findCondition(status?.conditions, "Progressing");
  if (status?.phase === "Progressing" && status.canaryStatus && condition?.status === "True")
    return planRelease(scene, status.canaryStatus, condition);
  return isInRelease(workload) ? { status: begin(scene, observed.stableRevision) } : idle(scene);
}

function bookkeeping(rollout: Rollout): Action[] {
  const hash = rolloutHash(rollout);
  const unfinalized = keepFinalizer(ROLLOUTS, rollout, ROLLOUT_FINALIZER, true);
  if (unfinalized.length > 0 || annotationOf(rollout, ROLLOUT_ANNOTATION.hash) === hash) return unfinalized;
  const writes = [patch(ROLLOUTS, rollout, { metadata: { annotations: { [ROLLOUT_ANNOTATION.hash]: hash } } })];
  return [{ what: "record the hash of", subject: rollout.metadata.name, reason: "its steps changed", writes }];
}

function planMove(rollout: Rollout, context: PlanContext): Move {
  const { view } = context;
  const ref = rollout.spec?.workloadRef;
  const driver = driverFor(ref);
  const { workload, first, wakeAt } = driver
    ? findTarget(driver, { namespace: rollout.metadata.namespace, name: ref.name }, context)
    : {};
  if (first) return first;
  const named = view.get(releaseSource, rollout.metadata);
  const release = named && isControlledBy(named, rollout) ? named : undefined;
  const scene = driver &&
    workload && { rollout, driver, workload, release, context, observed: driver.observe(workload, context) };
  if (isTerminating(rollout)) return terminate(rollout, scene, release, context);
  if (!scene) {
    const message = driver ? "Workload Not Found" : `a ${ref?.kind} of ${ref?.apiVersion} cannot be released`;
    const missing = driver ? `${ref.kind} ${ref.name} does not exist` : message;
    return {
      status: { phase: "Initial", message },
      actions: deleteRelease(release, "its workload is gone"),
      waits: [{ reason: "NoWorkload", message: missing, passive: true }],
      wakeAt,
    };
  }
  const chores = bookkeeping(rollout);
  return chores.length > 0 ? { actions: chores } : planPhase(scene);
}

export function planRollout(rollout: Rollout, context: PlanContext): Plan {
  const move = planMove(rollout, context);
  if (!move.status) return move;
  const { currentStepIndex = 0, currentStepState = "" } = move.status.canaryStatus ?? {};
  return {
    ...move,
    status: { ...move.status, observedGeneration: rollout.metadata.generation, currentStepIndex, currentStepState },
  };
}
