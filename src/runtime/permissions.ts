/** The RBAC rules with which a feature states what it needs. */
import type { PolicyRule } from "#kube/objects";
import type { Resource } from "#kube/resource";

export function allow({ group, plural }: Resource, verbs: readonly string[], subresource?: string): PolicyRule {
  return { apiGroups: [group], resources: [subresource ? `${plural}/${subresource}` : plural], verbs };
}

export const READ = ["get", "list", "watch"] as const;

export const MANAGE = [...READ, "create", "patch", "delete"] as const;

/** What a controller needs on its own kind. Some clusters require `finalizers` of whoever sets blockOwnerDeletion. */
export function allowReconciling(resource: Resource): PolicyRule[] {
  return [allow(resource, READ), allow(resource, ["patch"], "status"), allow(resource, ["update"], "finalizers")];
}
