/** ResourceDistributions for tests. */

export const named = (...names) => ({ list: names.map((name) => ({ name })) });

/** It distributes a Secret of its own name, unless `resource` says otherwise. */
export function distributionOf(name, targets, resource = {}, source) {
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind: "ResourceDistribution",
    metadata: { name, annotations: source === undefined ? undefined : { "trimtab.io/copy-from": source } },
    spec: {
      resource: { apiVersion: "v1", kind: "Secret", ...resource, metadata: { name, ...resource.metadata } },
      targets: Array.isArray(targets) ? { includedNamespaces: named(...targets) } : targets,
    },
  };
}

/** The conditions that are true, with their namespaces or else their reason. */
export function troubles({ conditions }) {
  const active = conditions.filter(({ status }) => status === "True");
  return Object.fromEntries(active.map(({ type, reason, failedNamespaces }) => [type, failedNamespaces ?? reason]));
}
