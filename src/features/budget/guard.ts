/** Admission of requests that disrupt a pod. */
import { type Budget, type GuardedOperation, OPERATIONS } from "#api/budget/schema";
import { jsonEqual } from "#kube/json";
import { isSubdomain, type PodSpec, type StringMap, type WholePod } from "#kube/objects";
import { COMPUTE_RESOURCES, qosClass, restartsOnResize } from "#kube/pod-resources";
import { policiesIn, type RequestKind, type Scope, type ScopedRule } from "#runtime/admission/scope/scope";
import type { AdmissionRequest } from "#runtime/admission/webhook";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { byNamespace } from "#runtime/view";
import { budgetOf, budgetSource } from "#workload/budget/coverage";
import { budgetReservation, budgetsAreOn, isGated, isListed, maySpend } from "#workload/budget/reservation";
import { hasUnavailableLabel } from "#workload/budget/tally";
import { deploymentSource, sourceOf } from "#workload/owners/controllers";
import { isMirror, slimPod } from "#workload/pod/pod";
import {
  POD_DELETE,
  POD_DISRUPTIVE_UPDATE,
  POD_EVICT,
  POD_RESIZE,
  podsOfWorkload,
  storedPod,
} from "#workload/pod/requests";

/** A resize that restarts a container is an `UPDATE`, and before Kubernetes 1.32 a `RESIZE` is a plain update. */
const REQUESTS: Readonly<Record<GuardedOperation, readonly RequestKind[]>> = {
  DELETE: [POD_DELETE],
  EVICT: [POD_EVICT],
  UPDATE: [POD_DISRUPTIVE_UPDATE, POD_RESIZE],
  RESIZE: [POD_DISRUPTIVE_UPDATE, POD_RESIZE],
};

function requestsFor(operations: readonly GuardedOperation[]): RequestKind[] {
  return [...new Set(operations.flatMap((operation) => REQUESTS[operation]))];
}

function withoutComputeResources(spec: PodSpec): PodSpec {
  const rest = (map: StringMap | undefined): StringMap =>
    Object.fromEntries(Object.entries(map ?? {}).filter(([name]) => !COMPUTE_RESOURCES.some((each) => each === name)));
  const containers = spec.containers.map(({ resources, ...container }) => {
    return {
      ...container,
      resources: { ...resources, limits: rest(resources?.limits), requests: rest(resources?.requests) },
    };
  });
  return { ...spec, containers };
}

export function classifyUpdate(old: WholePod, next: WholePod): GuardedOperation | undefined {
  if (hasUnavailableLabel(next) && !hasUnavailableLabel(old)) return "UPDATE";
  if (jsonEqual(old.spec, next.spec)) return undefined;
  const resizes =
    jsonEqual(withoutComputeResources(old.spec), withoutComputeResources(next.spec)) &&
    qosClass(old.spec) === qosClass(next.spec) &&
    !old.spec.containers.some((container, i) => restartsOnResize(container, next.spec.containers[i])) &&
    !isMirror(old);
  return resizes ? "RESIZE" : "UPDATE";
}

function operationOf({ operation, object, oldObject }: AdmissionRequest): GuardedOperation | undefined {
  if (operation === "UPDATE") return classifyUpdate(oldObject as WholePod, object as WholePod);
  return operation === "DELETE" ? "DELETE" : "EVICT";
}

function podsOf({ metadata: { namespace }, spec = {} }: Budget, { view }: Context): Scope[] {
  const { targetRef, selector } = spec;
  if (!targetRef) return selector ? [{ selector }] : [];
  if (!isSubdomain(targetRef.name ?? "")) return [];
  return sourceOf(targetRef) ? podsOfWorkload(view, namespace, targetRef, "oldObject") : [{}];
}

function scopesOf(budget: Budget, context: Context): Scope[] {
  const { gates } = context;
  // If `spec.protectOperations` is empty, an annotation may turn on any operation, so all are in scope.
  const listed = budget.spec?.protectOperations?.length ? budget.spec.protectOperations : OPERATIONS;
  const requests = requestsFor(OPERATIONS.filter((name) => isGated(name, gates) && isListed(name, listed, gates)));
  return podsOf(budget, context).map((scope) => ({
    ...scope,
    requests,
    namespaces: [budget.metadata.namespace ?? ""],
  }));
}

export const budgetRule: ScopedRule = {
  requests: requestsFor(OPERATIONS),
  enabled: budgetsAreOn,
  policies: policiesIn(budgetSource, scopesOf, [deploymentSource]),
  review(request, { view, gates }) {
    const { namespace = "", userInfo } = request;
    const operation = operationOf(request);
    if (!operation || view.find(budgetSource, byNamespace, namespace).length === 0) return {};
    const whole = storedPod(request, view);
    const disruption = whole && { pod: slimPod(whole), operation };
    if (!disruption || !maySpend(disruption, gates)) return {};
    // If the cache shows the target as missing or scaled to 0, it may be behind, and the pod would go unguarded.
    const budget = budgetOf(view, disruption.pod, liveView(view, namespace));
    return budget ? { reservations: [budgetReservation(budget, disruption, userInfo?.username ?? "")] } : {};
  },
};
