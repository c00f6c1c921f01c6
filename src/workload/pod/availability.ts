import { GATE_CONDITION, LABEL } from "../../api/keys.ts";
import { findCondition } from "../../kube/conditions.ts";
import { earliest } from "../../runtime/plan.ts";
import type { Pod } from "./pod.ts";

/** When the pod's `Ready` condition became true, or undefined if it is not. */
export function readySince(pod: Pod): number | undefined {
  const ready = findCondition(pod.status.conditions, "Ready");
  return ready?.status === "True" ? Date.parse(ready.lastTransitionTime ?? pod.metadata.creationTimestamp) : undefined;
}

/** The gate is checked too, because the kubelet takes a moment to turn a closed gate into `Ready=False`. */
export function isReady({ status }: Pod): boolean {
  const gate = findCondition(status.conditions, GATE_CONDITION.inPlaceUpdate);
  return (
    status.phase === "Running" &&
    findCondition(status.conditions, "Ready")?.status === "True" &&
    (gate?.status ?? "True") === "True"
  );
}

/** The time from which the pod counts as available if nothing changes, or undefined if waiting alone will not do. */
export function availableAt(pod: Pod, minReadySeconds: number): number | undefined {
  const state = pod.metadata.labels?.[LABEL.lifecycleState];
  if (!isReady(pod) || (state && state !== "Normal")) return undefined;
  return minReadySeconds > 0 ? (readySince(pod) ?? 0) + minReadySeconds * 1000 : 0;
}

export function isAvailable(pod: Pod, minReadySeconds: number, now: number): boolean {
  return (availableAt(pod, minReadySeconds) ?? Number.POSITIVE_INFINITY) <= now;
}

/** When the next of the pods becomes available through waiting alone. */
export function nextAvailableAt(pods: readonly Pod[], minReadySeconds: number, now: number): number | undefined {
  return earliest(pods.map((pod) => availableAt(pod, minReadySeconds)).filter((time = 0) => time > now));
}
