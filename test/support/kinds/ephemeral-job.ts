/** Named `web`, for the pods with `app: web`. Its container ends at once, unless `container` says otherwise. */
export function ephemeralJob({ name = "web", metadata, container, ...spec } = {}) {
  const ephemeralContainers = [{ name: "probe", image: "tool:v1", command: ["sleep", "0"], ...container }];
  return {
    apiVersion: "apps.kruise.io/v1alpha1",
    kind: "EphemeralJob",
    metadata: { name, ...metadata },
    spec: { selector: { matchLabels: { app: "web" } }, template: { ephemeralContainers }, ...spec },
  };
}
