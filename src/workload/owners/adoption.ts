import { controllerOf, isControlledBy, isTerminating, type KubeObject, type LabelSelector } from "#kube/objects";
import { controllerReference, REVISIONS, type Resource } from "#kube/resource";
import { matches, selectorText } from "#kube/selector";
import { type Action, type ActionType, act, type Patch, patch } from "#runtime/actions";
import { on, ownerKeys, type Trigger } from "#runtime/feature";
import type { Plan } from "#runtime/plan";
import { byNamespace, byOwnerUid, type Index, itself, listLive, readLive, type Source, type View } from "#runtime/view";
import { isActive, type Pod, patchPod, podSource } from "../pod/pod.ts";
import type { History, Workload } from "../revisions/revisions.ts";
import { revisionSource } from "../sources.ts";

// A workload does nothing else until its orphans are adopted, so a refusal gets an event.
const ADOPT_POD: ActionType = { what: "adopt pod", failed: "FailedChangeOwner" };
const RELEASE_POD: ActionType = { what: "release pod", failed: "FailedChangeOwner" };
const ADOPT_REVISION: ActionType = { what: "adopt revision" };

export interface Ownership {
  /** The pods that the workload controls and selects, terminating and finished ones included. */
  readonly pods: readonly Pod[];
  /** Pods to release, because they no longer match. They keep running. */
  readonly releases: readonly Action[];
  /** Until these are done, the workload has more pods than `pods` shows. */
  readonly adoptions: readonly Action[];
}

const orphansByNamespace: Index<Pod> = (pod) => (controllerOf(pod) ? [] : byNamespace(pod));

/** The pods that the workload selects and nobody controls. */
export function orphansFor(view: View, { metadata, spec }: Workload): Pod[] {
  return view
    .find(podSource, orphansByNamespace, metadata.namespace ?? "")
    .filter((pod) => matches(spec.selector, pod.metadata.labels));
}

/** For a kind that adopts: a pod wakes its owners, and an orphan the workloads that select it. */
export function adopterKeys<W extends Workload>(workloads: Source<W>, pod: Pod, view: View): string[] {
  const near = controllerOf(pod) ? [] : view.find(workloads, byNamespace, pod.metadata.namespace ?? "");
  const selecting = near.filter(({ spec }) => matches(spec?.selector, pod.metadata.labels));
  return [...ownerKeys(workloads.resource, pod), ...selecting.flatMap(itself)];
}

/** Wakes the workloads that may use a revision, even one with no controller or of an earlier workload of that name. */
export function revisionTrigger<W extends KubeObject>(workloads: Source<W>): Trigger {
  return on(revisionSource, (revision, view) =>
    controllerOf(revision)
      ? ownerKeys(workloads.resource, revision)
      : view.find(workloads, byNamespace, revision.metadata.namespace ?? "").flatMap(itself),
  );
}

/** Adopting for a workload that has just been deleted would hand the orphans to the garbage collector. */
export function mayAdopt(view: View, resource: Resource<KubeObject>, workload: KubeObject): boolean {
  const live = readLive(view, resource, workload.metadata);
  return live?.metadata.uid === workload.metadata.uid && !isTerminating(live);
}

/** Makes the workload the orphan's controller. Its other owners stay. */
export function adopting(resource: Resource, workload: KubeObject, kind: Resource, orphan: KubeObject): Patch {
  const others = orphan.metadata.ownerReferences?.filter(({ uid }) => uid !== workload.metadata.uid) ?? [];
  return patch(kind, orphan, { metadata: { ownerReferences: [...others, controllerReference(resource, workload)] } });
}

export function adoptRevisions(
  view: View,
  resource: Resource<KubeObject>,
  workload: KubeObject,
  { stored }: Pick<History, "stored">,
): Action[] {
  const orphans = stored.filter((revision) => !controllerOf(revision) && !isTerminating(revision));
  if (orphans.length === 0 || !mayAdopt(view, resource, workload)) return [];
  return orphans.map((revision) => {
    const write = adopting(resource, workload, REVISIONS, revision);
    return act(ADOPT_REVISION, revision.metadata.name, "it matches the selector", write);
  });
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
    (type: ActionType, reason: string, reference: object) =>
    (pod: Pod): Action =>
      act(type, pod.metadata.name, reason, patchPod(pod, { metadata: { ownerReferences: [reference] } }, "version"));
  const strays = listed.filter((pod) => isControlledBy(pod, workload) && !selected(pod) && isActive(pod));
  const adoptable = [...new Set([...listed.filter(isActive), ...orphans])].filter(
    (pod) => !controllerOf(pod) && selected(pod) && !isTerminating(pod),
  );
  return {
    pods,
    releases: strays.map(change(RELEASE_POD, "it no longer matches the selector", { $patch: "delete", uid })),
    adoptions:
      adoptable.length > 0 && mayAdopt(view, resource, workload)
        ? adoptable.map(change(ADOPT_POD, "it matches the selector", controllerReference(resource, workload)))
        : [],
  };
}

type Selecting = KubeObject & { readonly spec: { readonly selector: LabelSelector } };

/** What the workload's selector matches, as the server has it now. */
export function liveSelected<T extends KubeObject>(
  view: View,
  resource: Resource<T>,
  { metadata, spec }: Selecting,
): readonly T[] {
  return listLive(view, resource, metadata.namespace, { labelSelector: selectorText(spec.selector) });
}

/** The workload's ReplicaSets or revisions as the server has them now, with those that it is about to adopt. */
export function liveChildren<T extends KubeObject>(view: View, resource: Resource<T>, workload: Selecting): T[] {
  const { uid } = workload.metadata;
  return liveSelected(view, resource, workload).filter((child) => (controllerOf(child)?.uid ?? uid) === uid);
}

/** What a set must do before all else. Until its revision exists and its pods are adopted, its picture is wrong. */
export function prerequisites({ history, ownership }: { history: History; ownership: Ownership }): Plan | undefined {
  if (history.recorded && ownership.adoptions.length === 0) return undefined;
  return { actions: [...history.actions, ...ownership.adoptions] };
}
