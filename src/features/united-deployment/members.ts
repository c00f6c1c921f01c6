/** A UnitedDeployment's workloads and pods, sorted into its subsets. */

import { LABEL } from "../../api/keys.ts";
import type { Subset, UnitedDeployment } from "../../api/united-deployment/schema.ts";
import { subsetsOf } from "../../api/united-deployment/settings.ts";
import { controllerOf, isControlledBy, isTerminating } from "../../kube/meta.ts";
import { REPLICA_SETS } from "../../kube/resource.ts";
import { matches } from "../../kube/selector.ts";
import type { KubeObject } from "../../kube/types.ts";
import { byOwnerUid, type Index } from "../../runtime/source.ts";
import type { View } from "../../runtime/view.ts";
import { byAge } from "../../workload/pod/age.ts";
import { isReady } from "../../workload/pod/availability.ts";
import { isActive, type Pod, podSource } from "../../workload/pod/pod.ts";
import { DEPLOYMENT, type SubsetKind, type SubsetWorkload } from "./workload-kinds.ts";

export interface SubsetState {
  readonly subset: Subset;
  /** It may still have to be adopted. */
  readonly workload?: SubsetWorkload;
  /** Further workloads of the same subset. */
  readonly duplicates: readonly SubsetWorkload[];
  /** The workload's `spec.replicas`, or 0. */
  readonly size: number;
  /** The active ones. */
  readonly pods: readonly Pod[];
  readonly ready: number;
}

export function subsetNameOf({ metadata }: KubeObject): string | undefined {
  return metadata.labels?.[LABEL.subsetName];
}

export function unitedRevisionOf({ metadata }: KubeObject): string | undefined {
  return metadata.labels?.[LABEL.unitedRevision];
}

const bySubset: Index<KubeObject> = (object) => {
  const name = subsetNameOf(object);
  return name === undefined ? [] : [`${object.metadata.namespace}/${name}`];
};

function oldestFirst(workloads: readonly SubsetWorkload[]): SubsetWorkload[] {
  return workloads.filter((workload) => !isTerminating(workload)).sort(byAge);
}

/** Oldest first. One without the subset label is ignored. */
export function ownedWorkloads(view: View, united: UnitedDeployment, { source }: SubsetKind): SubsetWorkload[] {
  const { uid, namespace } = united.metadata;
  return oldestFirst(view.find(source, byOwnerUid, uid)).filter(
    (each) => each.metadata.namespace === namespace && isControlledBy(each, united) && subsetNameOf(each) !== undefined,
  );
}

/** A Deployment's are found by their labels, which spares a watch of every ReplicaSet. */
export function podsOf(view: View, subsetKind: SubsetKind, workload: SubsetWorkload): Pod[] {
  const { metadata, spec } = workload;
  if (subsetKind !== DEPLOYMENT)
    return view.find(podSource, byOwnerUid, metadata.uid).filter((pod) => isControlledBy(pod, workload));
  return view
    .find(podSource, bySubset, `${metadata.namespace}/${subsetNameOf(workload)}`)
    .filter((pod) => controllerOf(pod)?.kind === REPLICA_SETS.kind && matches(spec.selector, pod.metadata.labels));
}

/** Only a subset that has no workload takes an ownerless one, so nothing is adopted just to be deleted. */
export function membersOf(view: View, united: UnitedDeployment, subsetKind: SubsetKind): SubsetState[] {
  const owned = ownedWorkloads(view, united, subsetKind);
  const orphanFor = ({ name }: Subset): SubsetWorkload | undefined =>
    oldestFirst(view.find(subsetKind.source, bySubset, `${united.metadata.namespace}/${name}`)).find(
      (each) => !controllerOf(each) && matches(united.spec.selector, each.metadata.labels),
    );
  return subsetsOf(united.spec).map((subset) => {
    const [workload = orphanFor(subset), ...duplicates] = owned.filter((each) => subsetNameOf(each) === subset.name);
    const pods = workload ? podsOf(view, subsetKind, workload).filter(isActive) : [];
    const size = workload ? (workload.spec.replicas ?? 1) : 0;
    return { subset, workload, duplicates, size, pods, ready: pods.filter(isReady).length };
  });
}
