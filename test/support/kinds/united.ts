/** UnitedDeployment manifests. They are plain objects, for plans, clusters and the simulation alike. */
export const SUBSET = "apps.kruise.io/subset-name";
export const REVISION = "apps.kruise.io/controller-revision-hash";
export const RESERVED = "apps.kruise.io/united-deployment-reserved-pod";

export function templateOf(key, { name = "web", image = "web:v1", pod, ...spec } = {}) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: "app", image }], ...pod } };
  return {
    [`${key}Template`]: { metadata: { labels }, spec: { selector: { matchLabels: labels }, template, ...spec } },
  };
}

export function united(
  subsets,
  { name = "web", template = templateOf("cloneSet", { name }), adaptive, partitions, ...spec } = {},
) {
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind: "UnitedDeployment",
    metadata: { name },
    spec: {
      selector: { matchLabels: { app: name } },
      template,
      topology: { subsets, scheduleStrategy: adaptive && { type: "Adaptive", adaptive } },
      updateStrategy: partitions && { manualUpdate: { partitions } },
      ...spec,
    },
  };
}
