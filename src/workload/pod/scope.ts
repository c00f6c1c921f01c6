import { celText } from "../../kube/cel.ts";
import type { Scope } from "../../runtime/admission/scope/scope.ts";
import type { View } from "../../runtime/view.ts";
import { deploymentSource, type Reference, sourceOf } from "../owners/controllers.ts";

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
