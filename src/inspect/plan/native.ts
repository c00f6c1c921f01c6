/** Workloads whose pods Kubernetes' own controllers replace. Those are not rehearsed: only a Rollout's steps are known. */
import { pauseAfter, type Rollout, stepsOf } from "../../api/rollout/schema.ts";
import { podsFor } from "../../features/rollout/batch/progress.ts";
import type { Target } from "../../features/rollout/driver.ts";
import { driverFor, workloadKey } from "../../features/rollout/drivers.ts";
import { rolloutSource, rolloutsByWorkload } from "../../features/rollout/sources.ts";
import { apiVersionOf } from "../../kube/resource.ts";
import type { Context } from "../../runtime/feature.ts";
import type { Owner } from "./rehearsal.ts";

export interface ReleaseStep {
  /** How many pods are new by its end. */
  readonly pods: number;
  readonly after: string;
}

export function rolloutOf({ resource, object: { metadata } }: Owner, { view }: Context): Rollout | undefined {
  const key = workloadKey(metadata.namespace, {
    apiVersion: apiVersionOf(resource),
    kind: resource.kind,
    name: metadata.name,
  });
  return view.find(rolloutSource, rolloutsByWorkload, key)[0];
}

export function releaseSteps(rollout: Rollout, workload: Target, context: Context): ReleaseStep[] {
  const driver = driverFor(rollout.spec.workloadRef);
  if (!driver) return [];
  const subject = { driver, workload, context, observed: driver.observe(workload, context) };
  return stepsOf(rollout).map(({ replicas }, i) => {
    const seconds = pauseAfter(rollout, i + 1);
    const after = seconds === undefined ? "waits for approval" : seconds > 0 ? `pauses for ${seconds} s` : "goes on";
    return { pods: podsFor(subject, replicas), after };
  });
}
