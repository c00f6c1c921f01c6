import type { Gates } from "../../api/gates.ts";
import type { AdvancedStatefulSet, RollingUpdate } from "../../api/statefulset/schema.ts";
import { DEFAULT_HISTORY_LIMIT, POD_UPDATE_POLICIES, type PodUpdatePolicy } from "../../api/workload.ts";
import { type IntOrPercent, scaled } from "../../kube/int-or-percent.ts";

/** A set's spec as numbers of pods. Writes through `/scale` skip admission, so nothing here assumes a valid spec. */
export interface StatefulSetPolicy {
  readonly replicas: number;
  /** One pod at a time, each after all lower ones are available. */
  readonly ordered: boolean;
  /** How many pods stay on old revisions. */
  readonly partition: number;
  /** The partition holds back so many pods, and not the lowest ordinals. */
  readonly byCount: boolean;
  readonly maxUnavailable: number;
  /** A pod is created only while fewer than this many below it are down. */
  readonly scaleLimit: number;
  readonly method: PodUpdatePolicy | "OnDelete";
  readonly paused: boolean;
  readonly minReadySeconds: number;
  readonly historyLimit: number;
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
    scaleLimit: limit(spec.scaleStrategy?.maxUnavailable, Number.POSITIVE_INFINITY),
    method: onDelete
      ? "OnDelete"
      : (POD_UPDATE_POLICIES.find((name) => name === rolling.podUpdatePolicy) ?? "ReCreate"),
    paused: rolling.paused ?? false,
    minReadySeconds: rolling.minReadySeconds ?? 0,
    historyLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
    rolling,
  };
}

export function expandsClaims({ spec }: AdvancedStatefulSet, gates: Gates): boolean {
  return gates.StatefulSetAutoResizePVCGate && spec.volumeClaimUpdateStrategy?.type === "OnPodRollingUpdate";
}
