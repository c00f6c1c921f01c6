import type { AdvancedDaemonSet } from "#api/daemonset/schema";
import { DEFAULT_BURST } from "#api/daemonset/validate";
import { DEFAULT_HISTORY_LIMIT } from "#api/workload";
import { scaled } from "#kube/int-or-percent";
import type { LabelSelector } from "#kube/objects";
import { daemonsUnavailable } from "#workload/native/daemonset";
import type { SetPolicy } from "#workload/revisions/policy";

/** `replicas` and `partition` count nodes: those that should have a pod, and those that keep their old one. */
export interface DaemonSetPolicy extends SetPolicy<"Standard" | "InPlaceIfPossible"> {
  /** Above 0, a new pod starts beside the old one. */
  readonly maxSurge: number;
  readonly selector?: LabelSelector;
  /** The partition holds back new pods too. */
  readonly progressive: boolean;
  readonly burst: number;
}

export function policyOf({ spec }: AdvancedDaemonSet, replicas: number): DaemonSetPolicy {
  const onDelete = spec.updateStrategy?.type === "OnDelete";
  const rolling = (onDelete ? undefined : spec.updateStrategy?.rollingUpdate) ?? {};
  const inPlace = rolling.rollingUpdateType === "InPlaceIfPossible";
  const maxSurge = inPlace ? 0 : Math.max(scaled(rolling.maxSurge, Math.max(replicas, 1), "up") ?? 0, 0);
  // A malformed partition holds every pod back, which is the safe way to be wrong.
  const partition = Math.max(scaled(rolling.partition ?? 0, replicas, "down") ?? Infinity, 0);
  const burst = scaled(spec.burstReplicas, replicas, "down") ?? DEFAULT_BURST;
  return {
    replicas,
    method: onDelete ? "OnDelete" : inPlace ? "InPlaceIfPossible" : "Standard",
    partition,
    maxUnavailable: maxSurge > 0 ? 0 : daemonsUnavailable(rolling.maxUnavailable, replicas),
    maxSurge,
    selector: rolling.selector,
    paused: rolling.paused ?? false,
    progressive: spec.scaleStrategy?.partitionedScaling === true && partition > 0,
    burst: spec.burstReplicas === 0 ? 0 : Math.max(burst, 1),
    minReadySeconds: spec.minReadySeconds ?? 0,
    historyLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
  };
}
