/** Defaults, written and implied, and the spec's sizes as numbers of pods. */
import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import { DEFAULT_HISTORY_LIMIT } from "../workload.ts";
import type { Subset, UnitedSpec } from "./schema.ts";

export function subsetsOf(spec: UnitedSpec): readonly Subset[] {
  return spec.topology?.subsets ?? [];
}

export function totalOf(spec: UnitedSpec): number {
  return Math.max(spec.replicas ?? 1, 0);
}

export function isBounded({ minReplicas, maxReplicas }: Subset): boolean {
  return minReplicas !== undefined || maxReplicas !== undefined;
}

/** A percentage rounds half up. Undefined if the value is absent or malformed. */
export function countOf(value: IntOrPercent | undefined, total: number): number | undefined {
  if (typeof value !== "string") return value && Math.max(value, 0);
  const halves = scaled(value, 2 * total, "down");
  return halves && Math.ceil(halves / 2);
}

export interface Adaptive {
  readonly criticalSeconds: number;
  readonly durationSeconds: number;
  readonly reserves: boolean;
}

/** Undefined under Fixed. */
export function adaptiveOf(spec: UnitedSpec): Adaptive | undefined {
  const { type, adaptive } = spec.topology?.scheduleStrategy ?? {};
  if (type !== "Adaptive") return undefined;
  return {
    criticalSeconds: adaptive?.rescheduleCriticalSeconds ?? 30,
    durationSeconds: adaptive?.unschedulableDuration ?? 300,
    reserves: adaptive?.reserveUnschedulablePods ?? false,
  };
}

/** Everything but the template, whose defaults depend on gates and on what changed. */
export function withSpecDefaults(spec: UnitedSpec): UnitedSpec {
  const subsets = subsetsOf(spec);
  const bounded = subsets.some(isBounded) && subsets.every(({ replicas }) => replicas === undefined);
  return {
    ...spec,
    replicas: spec.replicas ?? 1,
    revisionHistoryLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
    updateStrategy: {
      type: spec.updateStrategy?.type || "Manual",
      manualUpdate: spec.updateStrategy?.manualUpdate ?? {},
    },
    topology: bounded
      ? { ...spec.topology, subsets: subsets.map((subset) => ({ ...subset, minReplicas: subset.minReplicas ?? 0 })) }
      : spec.topology,
  };
}
