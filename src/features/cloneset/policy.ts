import { DEFAULT_MAX_UNAVAILABLE } from "#api/cloneset/defaults";
import type { CloneSet, RollingUpdate } from "#api/cloneset/schema";
import { LABEL } from "#api/keys";
import { DEFAULT_HISTORY_LIMIT, type PodUpdatePolicy } from "#api/workload";
import { partitionOf, scaled } from "#kube/int-or-percent";
import type { Flag, Settings } from "#runtime/context";
import { methodOf, type SetPolicy } from "#workload/revisions/policy";

export const EXCLUDE_PREPARING_DELETE: Flag = {
  name: "cloneset-scaling-exclude-preparing-delete",
  description: "in every CloneSet, replace a pod as soon as it starts to wait at the preDelete hook",
  default: false,
};

export interface CloneSetPolicy extends SetPolicy<PodUpdatePolicy> {
  readonly maxSurge: number;
  /** Pods are created only while fewer than this many are down. */
  readonly scaleLimit: number;
  readonly graceSeconds: number;
  readonly reuseClaims: boolean;
  readonly excludeLeaving: boolean;
  readonly rolling: RollingUpdate;
}

export function policyOf({ metadata, spec }: CloneSet, flags: Settings["flags"] = {}): CloneSetPolicy {
  const replicas = Math.max(spec.replicas ?? 1, 0);
  const rolling = spec.updateStrategy?.rollingUpdate ?? {};
  const paused = rolling.paused ?? false;
  const surge = Math.max(scaled(rolling.maxSurge, replicas, "up") ?? 0, 0);
  const maxSurge = paused ? 0 : surge;
  const onDelete = spec.updateStrategy?.type === "OnDelete";
  const round = maxSurge > 0 || (onDelete && !spec.updateStrategy?.rollingUpdate) ? "down" : "up";
  const unavailable = scaled(rolling.maxUnavailable ?? DEFAULT_MAX_UNAVAILABLE, replicas, round) ?? 0;
  const limit = spec.scaleStrategy?.maxUnavailable;
  return {
    replicas,
    partition: partitionOf(rolling.partition, replicas),
    maxSurge,
    // With neither surge nor budget, no ready pod could ever be touched.
    maxUnavailable: Math.max(unavailable, surge === 0 ? 1 : 0),
    scaleLimit: limit === undefined ? Infinity : (scaled(limit, replicas, "up") ?? 0),
    method: methodOf(onDelete, rolling.podUpdatePolicy),
    paused,
    minReadySeconds: spec.minReadySeconds ?? 0,
    graceSeconds: rolling.inPlaceUpdateStrategy?.gracePeriodSeconds ?? 0,
    historyLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
    reuseClaims: spec.scaleStrategy?.enablePVCReuse ?? false,
    excludeLeaving:
      spec.scaleStrategy?.excludePreparingDelete === true ||
      metadata.labels?.[LABEL.excludePreparingDelete] === "true" ||
      flags[EXCLUDE_PREPARING_DELETE.name] === true,
    rolling,
  };
}
