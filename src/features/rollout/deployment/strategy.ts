import type { Pace } from "../../../api/rollout/saved-strategy.ts";
import { type IntOrPercent, scaled } from "../../../kube/int-or-percent.ts";
import type { Deployment } from "../../../kube/types.ts";

export const DEFAULT_PACE = "25%";

export function paceOf({ spec }: Deployment): Pace | undefined {
  return spec.strategy?.rollingUpdate;
}

export function replicasOf({ spec }: Deployment): number {
  return spec.replicas ?? 1;
}

export function isZero(value: IntOrPercent | undefined): boolean {
  return scaled(value ?? DEFAULT_PACE, 100, "up") === 0;
}

/** In pods, as Kubernetes resolves them: surge up, unavailability down, and never both 0. */
export function resolvePace(
  { maxSurge = DEFAULT_PACE, maxUnavailable = DEFAULT_PACE }: Pace,
  replicas: number,
): { surge: number; unavailable: number } {
  const surge = Math.max(scaled(maxSurge, replicas, "up") ?? 0, 0);
  return { surge, unavailable: Math.max(scaled(maxUnavailable, replicas, "down") ?? 0, surge === 0 ? 1 : 0) };
}

export function withSpec(deployment: Deployment, fields: Partial<Deployment["spec"]>): Deployment {
  return { ...deployment, spec: { ...deployment.spec, ...fields } };
}

export function withRollingUpdate(deployment: Deployment, rollingUpdate: Pace): Deployment {
  return withSpec(deployment, { strategy: { type: "RollingUpdate", rollingUpdate } });
}
