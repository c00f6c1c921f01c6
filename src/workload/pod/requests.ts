/** The requests about pods that a rule can ask to see. */
import { UNAVAILABLE_LABEL_PREFIX } from "#api/keys";
import { celText } from "#kube/cel";
import type { WholePod } from "#kube/objects";
import { PODS } from "#kube/resource";
import type { RequestKind, Scope } from "#runtime/admission/scope/scope";
import type { AdmissionRequest } from "#runtime/admission/webhook";
import { readLive, type View } from "#runtime/view";
import { deploymentSource, type Reference, sourceOf } from "../owners/controllers.ts";

const STAYING = "!has(oldObject.metadata.deletionTimestamp) && has(oldObject.status.phase)";
const RUNNING = `${STAYING} && oldObject.status.phase == "Running"`;
const UNAVAILABLE = `has(object.metadata.labels) && object.metadata.labels.exists(k, k.startsWith(${celText(UNAVAILABLE_LABEL_PREFIX)}))`;

export const POD_CREATE: RequestKind = { resource: PODS, operation: "CREATE" };

/** Only of an active pod, so that a kubelet can finish a deletion while the manager is down. */
export const POD_DELETE: RequestKind = {
  resource: PODS,
  operation: "DELETE",
  condition: `${STAYING} && !(oldObject.status.phase in ["Succeeded","Failed"])`,
};

export const POD_EVICT: RequestKind = { resource: PODS, operation: "CREATE", subresource: "eviction" };

/** An update that may take a running pod out of service. */
export const POD_DISRUPTIVE_UPDATE: RequestKind = {
  resource: PODS,
  operation: "UPDATE",
  condition: `${RUNNING} && (object.spec != oldObject.spec || ${UNAVAILABLE})`,
};

export const POD_RESIZE: RequestKind = { resource: PODS, operation: "UPDATE", subresource: "resize" };

/** The pod as it is stored before the request. An eviction does not carry it, and may name one that is gone. */
export function storedPod(
  { subResource, namespace, name, oldObject }: AdmissionRequest,
  view: View,
): WholePod | undefined {
  return subResource === POD_EVICT.subresource
    ? readLive(view, PODS, { namespace, name })
    : ((oldObject ?? undefined) as WholePod | undefined);
}

/**
 * The pods of a Deployment, or of a kind that owns its pods itself. It need not exist yet, so they are known by their
 * owner's name. `pod` is where the request has the pod: `object` for a creation.
 */
export function podsOfWorkload(
  view: View,
  namespace: string | undefined,
  workload: Reference,
  pod: "object" | "oldObject",
): Scope[] {
  const { name = "", kind = "" } = workload;
  const ownedBy = (test: string): Scope => ({
    condition: `has(${pod}.metadata.ownerReferences) && ${pod}.metadata.ownerReferences.exists(o, ${test})`,
    values: [name],
  });
  if (sourceOf(workload) !== deploymentSource) return [ownedBy(`o.kind == ${celText(kind)} && o.name in VALUES`)];
  const namedAfter =
    'o.kind == "ReplicaSet" && o.name.contains("-") && o.name.substring(0, o.name.lastIndexOf("-")) in VALUES';
  // It may have adopted a ReplicaSet of any name.
  const own = view.get(deploymentSource, { namespace, name })?.spec?.selector;
  return [ownedBy(namedAfter), ...(own ? [{ selector: own }] : [])];
}
