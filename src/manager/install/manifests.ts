import { stringify } from "yaml";
import { type Gates, parseGates } from "#api/gates";
import type { Manifest } from "#kube/objects";
import type { Feature } from "#runtime/feature";
import { AGENT_NAMESPACE, namespaceManifest } from "./publish.ts";
import { gatedRbac, rbac } from "./rbac.ts";
import { crds, type Endpoint, webhookConfigurations } from "./webhook-manifests.ts";

/** What a cluster needs before a manager can run, in the order in which to apply it. */
export function manifests(
  features: readonly Feature[],
  namespace: string,
  endpoint: Endpoint = { namespace },
  gates: Gates = parseGates(""),
): Manifest[] {
  return [
    namespaceManifest(namespace),
    AGENT_NAMESPACE,
    ...crds(features, endpoint),
    ...rbac(features, namespace),
    ...[...gatedRbac(features, namespace)].flatMap(([gate, objects]) => (gates[gate] ? objects : [])),
    ...webhookConfigurations(features, endpoint),
  ];
}

/** Every gate that turns on something built, as a value for `--feature-gates`. */
export function optionalGates(features: readonly Feature[]): string {
  return [...new Set(features.flatMap((feature) => feature.optionalGates ?? []))]
    .map((name) => `${name}=true`)
    .join(",");
}

export function asYaml(objects: readonly Manifest[]): string {
  // kubectl reads YAML 1.1, in which words such as `on` and `no` need quotes.
  return objects
    .map((object) => stringify(object, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 }))
    .join("---\n");
}
