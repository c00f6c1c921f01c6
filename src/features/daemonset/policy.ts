import type { AdvancedDaemonSet } from "../../api/daemonset/schema.ts";
import { DEFAULT_BURST } from "../../api/daemonset/validate.ts";
import { DEFAULT_HISTORY_LIMIT } from "../../api/workload.ts";
import { scaled } from "../../kube/int-or-percent.ts";
import type { LabelSelector } from "../../kube/objects.ts";
import { daemonsUnavailable } from "../../workload/native/daemonset.ts";

/** A set's spec as numbers of nodes. An object can be stored without admission, so nothing here assumes a valid spec. */
export interface DaemonSetPolicy {
  /** How many nodes should have a pod. */
  readonly replicas: number;
  readonly method: "Standard" | "InPlaceIfPossible" | "OnDelete";
  /** How many nodes keep their old pod. */
  readonly partition: number;
  readonly maxUnavailable: number;
  /** Above 0, a new pod starts beside the old one. */
  readonly maxSurge: number;
  readonly selector?: LabelSelector;
  readonly paused: boolean;
  /** The partition holds back new pods too. */
  readonly progressive: boolean;
  readonly burst: number;
  readonly minReadySeconds: number;
  readonly historyLimit: number;
}

export function policyOf({ spec }: AdvancedDaemonSet, replicas: number): DaemonSetPolicy {
  const onDelete = spec.updateStrategy?.type === "OnDelete";
  const rolling = (onDelete ? undefined : spec.updateStrategy?.rollingUpdate) ?? {};
  const inPlace = rolling.rollingUpdateType === "InPlaceIfPossible";
  const maxSurge = inPlace ? 0 : Math.max(scaled(rolling.maxSurge, Math.max(replicas, 1), "up") ?? 0, 0);
  // A malformed partition holds every pod back, which is the safe way to be wrong.
  const partition = Math.max(scaled(rolling.partition ?? 0, replicas, "down") ?? Number.POSITIVE_INFINITY, 0);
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
