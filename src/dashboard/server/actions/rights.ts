/** Whether the user may make a write, as the API server says. */
import type { Client } from "#kube/client/client";
import { type Resource, resource as resourceAt } from "#kube/resource";

export interface Right {
  readonly verb: "patch" | "create";
  readonly resource: Resource;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

const REVIEWS = resourceAt<{ readonly status?: { readonly allowed?: boolean } }>(
  "authorization.k8s.io/v1",
  "SelfSubjectAccessReview",
  "selfsubjectaccessreviews",
  "Cluster",
);

export async function isAllowed(client: Client, { resource, ...rest }: Right): Promise<boolean> {
  const resourceAttributes = { ...rest, group: resource.group, version: resource.version, resource: resource.plural };
  const { status } = await client.create(REVIEWS, { metadata: {}, spec: { resourceAttributes } });
  return status?.allowed === true;
}

/** Such as `patch rollouts.rollouts.kruise.io/status "web" in namespace shop`. */
export function describeRight({ verb, resource, subresource, namespace, name }: Right): string {
  const what = `${resource.plural}.${resource.group}${subresource ? `/${subresource}` : ""}`;
  return `${verb} ${what}${name ? ` "${name}"` : ""} in namespace ${namespace}`;
}
