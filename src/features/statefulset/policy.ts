import type { Gates } from "#api/gates";
import type { AdvancedStatefulSet, RollingUpdate } from "#api/statefulset/schema";
import { DEFAULT_HISTORY_LIMIT, type PodUpdatePolicy } from "#api/workload";
import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import { methodOf, type SetPolicy } from "#workload/revisions/policy";

export interface StatefulSetPolicy extends SetPolicy<PodUpdatePolicy> {
  /** One pod at a time, each after all lower ones are available. */
  readonly ordered: boolean;
  /** The partition is a number of pods to hold back, whatever their ordinals. */
  readonly byCount: boolean;
  /** A pod is created only while fewer than this many below it are down. */
  readonly scaleLimit: number;
  readonly rolling: RollingUpdate;
}

export function policyOf({ spec }: AdvancedStatefulSet): StatefulSetPolicy {
  const replicas = Math.max(spec.replicas ?? 1, 0);
  const ordered = spec.podManagementPolicy !== "Parallel";
  const onDelete = spec.updateStrategy?.type === "OnDelete";
  const rolling = (onDelete ? undefined : spec.updateStrategy?.rollingUpdate) ?? {};
  const limit = (value: IntOrPercent | undefined, absent: number): number =>
    ordered ? 1 : value === undefined ? absent : Math.max(scaled(value, replicas, "down") ?? 1, 1);
  return {
    replicas,
    ordered,
    partition: Math.min(Math.max(rolling.partition ?? 0, 0), replicas),
    byCount: !!rolling.unorderedUpdate,
    maxUnavailable: limit(rolling.maxUnavailable, 1),
    scaleLimit: limit(spec.scaleStrategy?.maxUnavailable, Infinity),
    method: methodOf(onDelete, rolling.podUpdatePolicy),
    paused: rolling.paused ?? false,
    minReadySeconds: rolling.minReadySeconds ?? 0,
    historyLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
    rolling,
  };
}

export function expandsClaims({ spec }: AdvancedStatefulSet, gates: Gates): boolean {
  return gates.StatefulSetAutoResizePVCGate && spec.volumeClaimUpdateStrategy?.type === "OnPodRollingUpdate";
}
