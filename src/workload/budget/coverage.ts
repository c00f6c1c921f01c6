/** Which pods a PodUnavailableBudget covers, and which budget guards a pod. */
import { BUDGETS, type Budget, type TargetRef } from "#api/budget/schema";
import { ANNOTATION, LABEL } from "#api/keys";
import { compareText } from "#kube/json";
import { controllerOf, type KubeObject, keyOf } from "#kube/objects";
import { matches } from "#kube/selector";
import { byNamespace, type Index, Missing, source, type View } from "#runtime/view";
import {
  controllersOf,
  deploymentSource,
  lookUp,
  mayUseReplicaSets,
  podsControlledBy,
  type Reference,
  referenceKey,
  replicaSetsOf,
  type ScaleTarget,
  sourceOf,
} from "../owners/controllers.ts";
import { isActive, type Pod, podSource } from "../pod/pod.ts";

export const budgetSource = source(BUDGETS);

export interface Coverage {
  /** Active ones only. */
  readonly pods: readonly Pod[];
  readonly total: number;
  /** Workloads, as `Kind name`, whose size cannot be read. */
  readonly unsized: readonly string[];
  /** It rests on a kind that is not watched, so a change to that goes unnoticed. */
  readonly polled: boolean;
}

export function isGenerated(budget: KubeObject): boolean {
  return budget.metadata.labels?.[LABEL.generated] === "true";
}

/** The name of the budget that the pod is linked to. */
export function linkOf({ metadata: { annotations } }: KubeObject): string | undefined {
  return annotations?.[ANNOTATION.relatedBudget] || annotations?.[ANNOTATION.legacyRelatedBudget] || undefined;
}

/** By the key of the budget that the pod is linked to. */
export const byLink: Index<KubeObject> = (pod) => {
  const name = linkOf(pod);
  return name ? [keyOf({ namespace: pod.metadata.namespace, name })] : [];
};

function runningTarget(view: View, namespace: string | undefined, targetRef: TargetRef): ScaleTarget | undefined {
  const target = lookUp(view, namespace, targetRef);
  return target?.replicas === 0 ? undefined : target;
}

function podsOfTarget(view: View, namespace: string | undefined, targetRef: TargetRef, target: ScaleTarget): Pod[] {
  const owned = podsControlledBy(view, namespace, { ...targetRef, uid: target.uid }).filter(isActive);
  if (owned.length > 0 || !target.selector) return owned;
  return view
    .find(podSource, byNamespace, namespace ?? "")
    .filter((pod) => isActive(pod) && matches(target.selector, pod.metadata.labels));
}

function ofTarget(view: View, namespace: string | undefined, targetRef: TargetRef): Coverage | undefined {
  const target = runningTarget(view, namespace, targetRef);
  if (!target) return undefined;
  const sets = target.replicas === undefined ? replicaSetsOf(view, namespace, targetRef) : [];
  return {
    pods: podsOfTarget(view, namespace, targetRef, target),
    total: target.replicas ?? sets.reduce((sum, { spec }) => sum + (spec?.replicas ?? 1), 0),
    unsized: target.replicas === undefined && sets.length === 0 ? [`${targetRef.kind} ${targetRef.name}`] : [],
    polled: !sourceOf(targetRef),
  };
}

function ofSelector(view: View, { metadata: { namespace }, spec }: Budget): Coverage {
  const pods = view
    .find(podSource, byNamespace, namespace ?? "")
    .filter((pod) => isActive(pod) && matches(spec?.selector, pod.metadata.labels));
  const onePodEach = new Map(pods.map((pod) => [controllerOf(pod)?.uid, pod]));
  const workloads = new Map<string | undefined, Reference>();
  for (const pod of onePodEach.values()) {
    const [owner, above] = controllersOf(view, pod);
    const workload = above && sourceOf(above) === deploymentSource ? above : owner;
    if (workload) workloads.set(workload.uid, workload);
  }
  const sized = [...workloads.values()].map((workload) => ({ workload, found: lookUp(view, namespace, workload) }));
  return {
    pods,
    total: sized.reduce((sum, { found }) => sum + (found?.replicas ?? 0), 0),
    unsized: sized
      .filter(({ found }) => found && found.replicas === undefined)
      .map(({ workload }) => `${workload.kind} ${workload.name}`)
      .sort(compareText),
    polled: sized.some(({ workload, found }) => !sourceOf(workload) && found?.replicas !== undefined),
  };
}

export function coverageOf(view: View, budget: Budget): Coverage {
  const { targetRef, protectTotalReplicas } = budget.spec ?? {};
  const found = targetRef ? ofTarget(view, budget.metadata.namespace, targetRef) : ofSelector(view, budget);
  if (!found) return { pods: [], total: 0, unsized: [], polled: false };
  return protectTotalReplicas === undefined ? found : { ...found, total: protectTotalReplicas, unsized: [] };
}

/** A custom workload may select pods that it does not own. If it cannot be read, that must not block everyone's pods. */
function selectingTarget(view: View, namespace: string | undefined, targetRef: TargetRef): ScaleTarget | undefined {
  try {
    return sourceOf(targetRef) ? undefined : runningTarget(view, namespace, targetRef);
  } catch (error) {
    if (error instanceof Missing) throw error;
    return undefined;
  }
}

/** The same answer as `coverageOf` gives for an active pod, with far fewer reads. */
function covers(view: View, { spec }: Budget, pod: Pod): boolean {
  const { namespace, labels, uid } = pod.metadata;
  if (!spec?.targetRef) return matches(spec?.selector, labels);
  const { targetRef } = spec;
  const owners = mayUseReplicaSets(targetRef) ? controllersOf(view, pod) : [controllerOf(pod)];
  const owner = owners.find((each) => each && referenceKey(namespace, each) === referenceKey(namespace, targetRef));
  const target = owner ? runningTarget(view, namespace, targetRef) : selectingTarget(view, namespace, targetRef);
  if (!target) return false;
  if (owner && (target.uid ?? owner.uid) === owner.uid) return true;
  return (
    matches(target.selector, labels) &&
    podsOfTarget(view, namespace, targetRef, target).some((it) => it.metadata.uid === uid)
  );
}

/** A user's budget before a generated one, then the linked one, then `targetRef` before `selector`, then the oldest. */
function byPrecedence(link: string | undefined): (a: Budget, b: Budget) => number {
  const rank = (budget: Budget): string => {
    const { name, creationTimestamp } = budget.metadata;
    return `${Number(isGenerated(budget))}${Number(name !== link)}${Number(!budget.spec?.targetRef)}${creationTimestamp}${name}`;
  };
  return (a, b) => compareText(rank(a), rank(b));
}

/** The one budget that the pod's disruption spends. `workloads` is the view to read its owners from. */
export function budgetOf(view: View, pod: Pod, workloads: View = view): Budget | undefined {
  const budgets = view.find(budgetSource, byNamespace, pod.metadata.namespace ?? "");
  return budgets.filter((budget) => covers(workloads, budget, pod)).sort(byPrecedence(linkOf(pod)))[0];
}
