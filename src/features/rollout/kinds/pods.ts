import { LABEL } from "../../../api/keys.ts";
import { isControlledBy } from "../../../kube/meta.ts";
import type { KubeObject } from "../../../kube/types.ts";
import { byOwnerUid } from "../../../runtime/source.ts";
import type { View } from "../../../runtime/view.ts";
import { isAvailable, isReady, nextAvailableAt } from "../../../workload/pod/availability.ts";
import { isActive, type Pod, podSource } from "../../../workload/pod/pod.ts";
import { hashOf } from "../../../workload/revisions/revisions.ts";
import type { Observed } from "./kind.ts";

export const CHANGE_CAUSE = "kubernetes.io/change-cause";

export function activePodsOf(view: View, owner: KubeObject | undefined): Pod[] {
  if (!owner) return [];
  return view
    .find(podSource, byOwnerUid, owner.metadata.uid)
    .filter((pod) => isControlledBy(pod, owner) && isActive(pod));
}

/** Comparable with `hashOf` of any revision label. */
export function revisionOf({ metadata: { labels } }: Pod): string {
  return hashOf(labels?.[LABEL.revision] ?? labels?.[LABEL.templateHash] ?? "");
}

export function countPods(
  pods: readonly Pod[],
  updated: readonly Pod[],
  minReadySeconds: number,
  now: number,
): Pick<Observed, "pods" | "updated" | "available" | "ready" | "wakeAt"> {
  return {
    pods,
    updated,
    available: new Set(pods.filter((pod) => isAvailable(pod, minReadySeconds, now))),
    ready: updated.filter(isReady),
    wakeAt: nextAvailableAt(pods, minReadySeconds, now),
  };
}
