/** The requests about pods that a rule can ask to see. */
import { UNAVAILABLE_LABEL_PREFIX } from "../../api/keys.ts";
import { celText } from "../../kube/cel.ts";
import { PODS } from "../../kube/resource.ts";
import type { WholePod } from "../../kube/types.ts";
import type { RequestKind } from "../../runtime/admission/scope/scope.ts";
import type { AdmissionRequest } from "../../runtime/admission/webhook.ts";
import { readLive, type View } from "../../runtime/view.ts";

const STAYING = "!has(oldObject.metadata.deletionTimestamp) && has(oldObject.status.phase)";
const RUNNING = `${STAYING} && oldObject.status.phase == "Running"`;
const UNAVAILABLE = `has(object.metadata.labels) && object.metadata.labels.exists(k, k.startsWith(${celText(UNAVAILABLE_LABEL_PREFIX)}))`;

export const POD_CREATE: RequestKind = { resource: PODS, operation: "CREATE" };

/** Of an active pod, so a kubelet can finish a deletion while the manager is down. */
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
