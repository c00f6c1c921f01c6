/** What one pass knows about a Rollout, and the ways in which it rewrites the status. */

import type { BatchRelease } from "../../../api/rollout/batch-release.ts";
import type { Hold } from "../../../api/rollout/hold.ts";
import { ROLLOUT_ANNOTATION, ROLLOUT_LABEL } from "../../../api/rollout/keys.ts";
import { ROLLOUTS } from "../../../api/rollout/kind.ts";
import { type Progress, type Rollout, type RolloutStatus, stepsOf } from "../../../api/rollout/schema.ts";
import { withCondition } from "../../../kube/conditions.ts";
import { digest } from "../../../kube/hash.ts";
import { isLabelValue, timestamp } from "../../../kube/meta.ts";
import type { Effect } from "../../../runtime/effects.ts";
import type { Notice } from "../../../runtime/events.ts";
import type { PlanContext } from "../../../runtime/feature.ts";
import type { Plan } from "../../../runtime/plan.ts";
import { type Observed, rollsBackInBatches, type Target, type WorkloadKind } from "../kinds/kind.ts";
import { annotationOf } from "../markers.ts";

export interface Scene {
  readonly rollout: Rollout;
  readonly kind: WorkloadKind;
  readonly workload: Target;
  /** While the workload is in a release. */
  readonly hold?: Hold;
  readonly observed: Observed;
  /** The Rollout's own. */
  readonly release?: BatchRelease;
  readonly context: PlanContext;
}

export const HEALTHY = "rollout is healthy";

export type HeldScene = Scene & { readonly hold: Hold };

export type Move = Plan & { readonly status?: RolloutStatus };

/** Pauses and the failure threshold are left out: editing them simply takes effect. */
export function rolloutHash({ spec }: Rollout): string {
  const { steps, failureThreshold: _, ...canary } = spec.strategy.canary ?? {};
  return digest({ ...canary, steps: steps?.map((step) => ({ ...step, pause: undefined })) });
}

export function rolloutIdOf({ workload, observed }: Scene, rollingBack: boolean): string {
  const derived = `${rollingBack ? "rollback-" : ""}${observed.revision}`;
  return workload.metadata.labels?.[ROLLOUT_LABEL.rolloutId] || (isLabelValue(derived) ? derived : digest(derived));
}

export function mayRollBackInBatches({ rollout, kind }: Pick<Scene, "rollout" | "kind">): boolean {
  return rollsBackInBatches(kind) && annotationOf(rollout, ROLLOUT_ANNOTATION.rollbackInBatch) === "true";
}

/** The template is the stable one again. */
export function isBack({ hold, observed }: Scene): boolean {
  return (
    hold !== undefined && (hold.ending === "back" || (!hold.unchanged && observed.podTemplateHash === hold.stable))
  );
}

export function isRollingBackInBatches(scene: Scene): boolean {
  return mayRollBackInBatches(scene) && isBack(scene) && scene.hold?.ending !== "back";
}

export function naturalNext(rollout: Rollout, index: number): number {
  return index < stepsOf(rollout).length ? index + 1 : -1;
}

export function enterStep({ rollout, context }: Scene, progress: Progress, index: number, state: string): Progress {
  return {
    ...progress,
    currentStepIndex: index,
    nextStepIndex: naturalNext(rollout, index),
    currentStepState: state,
    lastUpdateTime: timestamp(context.now),
  };
}

/** The fields that describe the workload's present revision. */
export function revisionFields(
  scene: Scene,
  rollingBack: boolean,
): Pick<Progress, "canaryRevision" | "podTemplateHash" | "observedRolloutID" | "observedWorkloadGeneration"> {
  const { observed, workload } = scene;
  return {
    canaryRevision: observed.revision,
    podTemplateHash: observed.podTemplateHash,
    observedRolloutID: rolloutIdOf(scene, rollingBack),
    observedWorkloadGeneration: workload.metadata.generation,
  };
}

/** The status while `Progressing` is true, for this reason. */
export function progressing(
  { rollout, context }: Scene,
  reason: string,
  message: string,
  canaryStatus: Progress,
  base = rollout.status,
): RolloutStatus {
  const conditions = withCondition(
    base?.conditions,
    { type: "Progressing", status: "True", reason, message },
    context.now,
  );
  return { ...base, phase: "Progressing", message, conditions, canaryStatus };
}

export function notice(
  { rollout }: Pick<Scene, "rollout">,
  message: string,
  type: Notice["type"] = "Normal",
  reason = "Progressing",
): Effect[] {
  return [{ on: { resource: ROLLOUTS, object: rollout }, event: { type, reason, message } }];
}
