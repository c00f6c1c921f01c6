import { controllerOf, controllerReference, isControlledBy, isTerminating } from "../kube/meta.ts";
import type { Resource } from "../kube/resource.ts";
import { matches } from "../kube/selector.ts";
import type { KubeObject } from "../kube/types.ts";
import type { Action } from "../runtime/plan.ts";
import { byOwnerUid } from "../runtime/source.ts";
import { readLive, type View } from "../runtime/view.ts";
import { isActive, type Pod, patchPod, podSource } from "./pod.ts";
import type { Workload } from "./revisions.ts";

export interface Ownership {
  /** The pods that the workload controls and selects, terminating and finished ones included. */
  readonly pods: readonly Pod[];
  /** Pods to release, because they no longer match. They keep running. */
  readonly releases: readonly Action[];
  /** Until these are done, the workload has more pods than `pods` shows. */
  readonly adoptions: readonly Action[];
}

/** Sorts out the pods that list the workload as an owner, and any `orphans` that it is willing to take. */
export function claimPods(
  view: View,
  resource: Resource<KubeObject>,
  workload: Workload,
  orphans: readonly Pod[] = [],
): Ownership {
  const { uid, namespace } = workload.metadata;
  const listed = view.find(podSource, byOwnerUid, uid).filter((pod) => pod.metadata.namespace === namespace);
  const selected = (pod: Pod): boolean => matches(workload.spec.selector, pod.metadata.labels);
  const pods = listed.filter((pod) => isControlledBy(pod, workload) && selected(pod));
  if (isTerminating(workload) || (pods.length === listed.length && orphans.length === 0))
    return { pods, releases: [], adoptions: [] };

  const change =
    (what: string, reason: string, reference: object) =>
    (pod: Pod): Action => {
      const writes = [patchPod(pod, { metadata: { ownerReferences: [reference] } }, "version")];
      return { what, subject: pod.metadata.name, reason, writes };
    };
  const strays = listed.filter((pod) => isControlledBy(pod, workload) && !selected(pod) && isActive(pod));
  const adoptable = [...new Set([...listed, ...orphans])].filter(
    (pod) => !controllerOf(pod) && selected(pod) && isActive(pod),
  );
  // Adopting for a workload that has just been deleted would hand the pods to the garbage collector.
  const live = adoptable.length > 0 ? readLive(view, resource, workload.metadata) : undefined;
  const mayAdopt = live?.metadata.uid === uid && !isTerminating(live);
  return {
    pods,
    releases: strays.map(change("release pod", "it no longer matches the selector", { $patch: "delete", uid })),
    adoptions: mayAdopt
      ? adoptable.map(change("adopt pod", "it matches the selector", controllerReference(resource, workload)))
      : [],
  };
}
