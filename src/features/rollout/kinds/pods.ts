import { LABEL } from "../../../api/keys.ts";
import { accepted } from "../../../kube/client/client.ts";
import { controllerOf, isControlledBy } from "../../../kube/meta.ts";
import { pathOf, type Resource } from "../../../kube/resource.ts";
import { selectorText } from "../../../kube/selector.ts";
import type { KubeObject, List } from "../../../kube/types.ts";
import { byOwnerUid } from "../../../runtime/source.ts";
import { askOne, type View } from "../../../runtime/view.ts";
import { isAvailable, isReady, nextAvailableAt } from "../../../workload/pod/availability.ts";
import { isActive, type Pod, podSource } from "../../../workload/pod/pod.ts";
import { hashOf } from "../../../workload/revisions/revisions.ts";
import type { Observed, ReleaseTarget } from "./kind.ts";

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

/** What the workload's selector matches, as the server has it now. */
export function liveSelected<T extends KubeObject>(
  view: View,
  resource: Resource<T>,
  { metadata, spec }: ReleaseTarget,
): readonly T[] {
  const path = pathOf(resource, { namespace: metadata.namespace });
  const query = { labelSelector: selectorText(spec.selector) };
  return (accepted(askOne(view, { method: "GET", path, query })) as List<T>).items ?? [];
}

/** The workload's ReplicaSets or revisions as the server has them now, with those that it is about to adopt. */
export function liveChildren<T extends KubeObject>(view: View, resource: Resource<T>, workload: ReleaseTarget): T[] {
  const { uid } = workload.metadata;
  return liveSelected(view, resource, workload).filter((child) => (controllerOf(child)?.uid ?? uid) === uid);
}
