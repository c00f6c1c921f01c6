import { expect } from "vitest";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { eventually } from "../cluster.ts";

/** A SidecarSet for the `web` pods of a namespace, and named after it. `sidecar` is merged into its container. */
export function sidecarSet(ns, { name = ns.name, sidecar = {}, metadata = {}, ...spec } = {}) {
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind: "SidecarSet",
    metadata: { name, ...metadata },
    spec: {
      selector: { matchLabels: { app: "web" } },
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": ns.name } },
      containers: [{ name: "log", image: "log:v1", ...sidecar }],
      ...spec,
    },
  };
}

export const createSet = (ns, options) => ns.client.create(SIDECARSETS, sidecarSet(ns, options));
export const editSidecars = (ns, spec) => ns.client.patch(SIDECARSETS, { name: ns.name }, { spec });

/** Sets fields of the first container in one write. */
export function setSidecar(ns, fields) {
  const changes = Object.entries(fields).map(([key, value]) => ({
    op: "add",
    path: `/spec/containers/0/${key}`,
    value,
  }));
  return ns.client.patch(SIDECARSETS, { name: ns.name }, changes, { type: "json" });
}

/** Waits until the status describes the present spec and has these values. */
export function sidecarsReach(ns, expected, name = ns.name) {
  return eventually(async () => {
    const set = await ns.client.get(SIDECARSETS, { name });
    expect(set.status).toMatchObject({ observedGeneration: set.metadata.generation, ...expected });
    return set;
  });
}

export const imagesOf = (pod) => Object.fromEntries(pod.spec.containers.map(({ name, image }) => [name, image]));
export const statusOf = (pod, name) => pod.status.containerStatuses?.find((status) => status.name === name);
