/** What the specs of CloneSets and of Advanced StatefulSets and DaemonSets have in common. */
import { POD_UPDATE_POLICIES, type PodUpdatePolicy } from "#api/workload";

/** A set's spec as numbers of pods. A write through `/scale` skips admission, so no policy assumes a valid spec. */
export interface SetPolicy<Method extends string = string> {
  readonly replicas: number;
  /** How many pods stay on old revisions. */
  readonly partition: number;
  readonly maxUnavailable: number;
  readonly method: Method | "OnDelete";
  readonly paused: boolean;
  readonly minReadySeconds: number;
  readonly historyLimit: number;
}

export function methodOf(onDelete: boolean, podUpdatePolicy: string | undefined): SetPolicy<PodUpdatePolicy>["method"] {
  return onDelete ? "OnDelete" : (POD_UPDATE_POLICIES.find((name) => name === podUpdatePolicy) ?? "ReCreate");
}
