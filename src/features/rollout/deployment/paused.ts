/** The paused style's hold: the Deployment is paused and set to Recreate, and its real strategy waits in an annotation. */
import { MARKER, ROLLOUT_LABEL } from "../../../api/rollout/keys.ts";
import { type Pace, type SavedStrategy, savedStrategy } from "../../../api/rollout/saved-strategy.ts";
import type { IntOrPercent } from "../../../kube/int-or-percent.ts";
import { invalid, type Problem } from "../../../kube/problem.ts";
import type { Deployment } from "../../../kube/types.ts";
import { type Edit, type Held, shareOf } from "../driver.ts";
import { annotated, labelled } from "../markers.ts";
import { isZero, paceOf, replicasOf, withRollingUpdate, withSpec } from "./strategy.ts";

export function driven(
  deployment: Deployment,
  { rollingUpdate, partition, paused, recreate }: SavedStrategy,
): Deployment {
  const text = JSON.stringify({ rollingStyle: "Partition", rollingUpdate, partition, paused, recreate });
  const marked = labelled(annotated(deployment, { [MARKER.deploymentStrategy]: text }), {
    [ROLLOUT_LABEL.drivenDeployment]: "true",
  });
  return withSpec(marked, { paused: true, strategy: { type: "Recreate" } });
}

/** The strategy is saved once, however often the release starts over. */
export function takePaused(deployment: Deployment): Deployment {
  const own =
    deployment.spec.strategy?.type === "Recreate" ? { recreate: true } : { rollingUpdate: paceOf(deployment) };
  return driven(deployment, { ...(savedStrategy(deployment) ?? own), partition: 0, paused: undefined });
}

/** Kubernetes scales a Deployment's only non-empty ReplicaSet to full size, so only 100% may empty the old one. */
export function pausedTarget(deployment: Deployment, size: IntOrPercent): number {
  const replicas = replicasOf(deployment);
  const partial = typeof size === "string" && shareOf(size, 100) < 100 && replicas > 1;
  return Math.min(shareOf(size, replicas), partial ? replicas - 1 : replicas);
}

/** The annotation hides these from the API server's checks, and a bad block could never be put back. */
function paceProblems(pace: Pace): Problem[] {
  const path = "spec.strategy.rollingUpdate";
  const { maxSurge, maxUnavailable } = pace;
  const malformed = (["maxSurge", "maxUnavailable"] as const).flatMap((field) => {
    const value = pace[field] ?? 0;
    const valid = typeof value === "number" ? value >= 0 : /^\d+%$/.test(value);
    return valid ? [] : [invalid(`${path}.${field}`, value, "must be a whole number or a percentage, not negative")];
  });
  if (malformed.length > 0) return malformed;
  if (typeof maxUnavailable === "string" && Number.parseInt(maxUnavailable, 10) > 100)
    return [invalid(`${path}.maxUnavailable`, maxUnavailable, "must not be greater than 100%")];
  return isZero(maxSurge) && isZero(maxUnavailable)
    ? [invalid(`${path}.maxUnavailable`, maxUnavailable, "may not be 0 when maxSurge is 0")]
    : [];
}

export function holdByPausing({ written, stored, restarts, templateChanged }: Edit<Deployment>): Held<Deployment> {
  const saved = savedStrategy(stored);
  const warnings =
    stored.spec.paused && !written.spec.paused
      ? ["spec.paused: this edit was undone, because a Rollout is releasing the Deployment"]
      : [];
  if (saved) {
    const rollingUpdate = paceOf(written) ? { ...saved.rollingUpdate, ...paceOf(written) } : saved.rollingUpdate;
    const recreate = saved.recreate && written.spec.strategy?.type === "Recreate" ? true : undefined;
    const partition = templateChanged ? 0 : saved.partition;
    return {
      workload: driven(written, { rollingUpdate, recreate, partition, paused: restarts || saved.paused }),
      warnings,
      problems: paceOf(written) ? paceProblems(rollingUpdate ?? {}) : [],
    };
  }
  const retyped = !restarts && written.spec.strategy?.type === "Recreate" && stored.spec.strategy?.type !== "Recreate";
  return {
    workload: withSpec(written, { paused: true, ...(retyped && { strategy: stored.spec.strategy }) }),
    warnings: retyped
      ? [...warnings, "spec.strategy.type: this edit was undone, because a Rollout is releasing the Deployment"]
      : warnings,
  };
}

export function releasePaused(deployment: Deployment): Deployment {
  const saved = savedStrategy(deployment);
  return saved && !saved.recreate ? withRollingUpdate(deployment, saved.rollingUpdate ?? {}) : deployment;
}
