import type { Budget } from "#api/budget/schema";
import { jsonEqual } from "#kube/json";
import { controllerOf, type KubeObject } from "#kube/objects";
import { matches } from "#kube/selector";
import { on, type Trigger } from "#runtime/feature";
import { byNamespace, itself, type View } from "#runtime/view";
import { budgetSource, byLink } from "#workload/budget/coverage";
import { replicaSetSource } from "#workload/native/deployment";
import type { Reference, Replicated } from "#workload/owners/controllers";
import { REPLICATED_SOURCES, referenceKey, referenceTo, replicasOf, sourceOf } from "#workload/owners/controllers";
import { type Pod, podSource } from "#workload/pod/pod";

/** The keys of the budgets beside an object that target one of the workloads, or whose spec passes the test. */
function budgetsFor(
  view: View,
  { metadata: { namespace } }: KubeObject,
  workloads: () => (Reference | undefined)[],
  test: (spec: Budget["spec"]) => boolean,
): string[] {
  const budgets = view.find(budgetSource, byNamespace, namespace ?? "");
  if (budgets.length === 0) return [];
  const keys = workloads().map((workload) => workload && referenceKey(namespace, workload));
  return budgets
    .filter(({ spec }) => test(spec) || (spec?.targetRef && keys.includes(referenceKey(namespace, spec.targetRef))))
    .flatMap(itself);
}

function budgetsOfPod(pod: Pod, view: View): string[] {
  const { namespace, labels } = pod.metadata;
  const owners = (): (Reference | undefined)[] => {
    const owner = controllerOf(pod);
    const set =
      owner && sourceOf(owner) === replicaSetSource
        ? view.peek(replicaSetSource, { namespace, name: owner.name })
        : undefined;
    return [owner, set && controllerOf(set)];
  };
  return [...byLink(pod), ...budgetsFor(view, pod, owners, (spec) => matches(spec?.selector, labels))];
}

/** No watch shows a custom workload appear or leave zero, but pods come with it. */
function budgetsAwaitingTarget({ metadata }: Pod, view: View): string[] {
  return view
    .find(budgetSource, byNamespace, metadata.namespace ?? "")
    .filter(({ spec, status }) => spec?.targetRef && !sourceOf(spec.targetRef) && !status?.totalReplicas)
    .flatMap(itself);
}

function sizeOf(workload: Replicated): unknown {
  return [replicasOf(workload), workload.metadata.deletionTimestamp, workload.metadata.ownerReferences];
}

export const TRIGGERS: readonly Trigger[] = [
  on(podSource, budgetsOfPod),
  on(podSource, budgetsAwaitingTarget, { matters: () => false }),
  ...REPLICATED_SOURCES.map((source) => {
    const keys = (workload: Replicated, view: View): string[] => {
      const own = referenceTo(source.resource, workload.metadata);
      return budgetsFor(
        view,
        workload,
        () => [own, controllerOf(workload)],
        (spec) => spec?.selector !== undefined,
      );
    };
    return on(source, keys, { onDemand: true, matters: (old, next) => !jsonEqual(sizeOf(old), sizeOf(next)) });
  }),
];
