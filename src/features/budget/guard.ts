/** Admission of requests that disrupt a pod. */
import { type Budget, type GuardedOperation, OPERATIONS } from "../../api/budget/schema.ts";
import { jsonEqual } from "../../kube/json.ts";
import { isSubdomain, type PodSpec, type StringMap, type WholePod } from "../../kube/objects.ts";
import { COMPUTE_RESOURCES, qosClass, restartsOnResize } from "../../kube/pod-resources.ts";
import { policiesIn, type RequestKind, type Scope, type ScopedRule } from "../../runtime/admission/scope/scope.ts";
import type { AdmissionRequest } from "../../runtime/admission/webhook.ts";
import { liveView } from "../../runtime/cache/live-view.ts";
import type { Context } from "../../runtime/context.ts";
import { byNamespace } from "../../runtime/view.ts";
import { budgetOf, budgetSource } from "../../workload/budget/coverage.ts";
import { budgetReservation, budgetsAreOn, isGated, isListed, maySpend } from "../../workload/budget/reservation.ts";
import { hasUnavailableLabel } from "../../workload/budget/tally.ts";
import { deploymentSource, sourceOf } from "../../workload/owners/controllers.ts";
import { isMirror, slimPod } from "../../workload/pod/pod.ts";
import {
  POD_DELETE,
  POD_DISRUPTIVE_UPDATE,
  POD_EVICT,
  POD_RESIZE,
  podsOfWorkload,
  storedPod,
} from "../../workload/pod/requests.ts";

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
  // With the field empty, an annotation may choose any of them.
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
    // A cache that still shows the target missing, or scaled to 0, would let the pod go free.
    const budget = budgetOf(view, disruption.pod, liveView(view, namespace));
    return budget ? { reservations: [budgetReservation(budget, disruption, userInfo?.username ?? "")] } : {};
  },
};
