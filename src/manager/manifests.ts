import type { Manifest } from "../kube/types.ts";
import type { Feature } from "../runtime/feature.ts";
import { rbac } from "./rbac.ts";
import { crds, type Endpoint, webhookConfigurations } from "./webhook-manifests.ts";

export function namespaceManifest(name: string): Manifest {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name } };
}

/** What a cluster needs before a manager can run, in the order in which to apply it. */
export function manifests(
  features: readonly Feature[],
  namespace: string,
  endpoint: Endpoint = { namespace },
): Manifest[] {
  return [
    namespaceManifest(namespace),
    ...crds(features, endpoint),
    ...rbac(features, namespace),
    ...webhookConfigurations(features, endpoint),
  ];
}
