import { expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { eventually } from "../cluster.ts";

/** A CloneSet named `web`. `rolling`, `container`, `labels` and `pod` are merged into those parts; the rest into the spec. */
export function cloneSet({ name = "web", rolling = {}, container = {}, labels = {}, pod = {}, ...spec } = {}) {
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind: "CloneSet",
    metadata: { name },
    spec: {
      replicas: 3,
      selector: { matchLabels: { app: name } },
      template: {
        metadata: { labels: { app: name, ...labels } },
        spec: { containers: [{ name: "app", image: "web:v1", ...container }], ...pod },
      },
      updateStrategy: { rollingUpdate: { podUpdatePolicy: "InPlaceIfPossible", maxUnavailable: 1, ...rolling } },
      ...spec,
    },
  };
}

export const editSet = (ns, spec) => ns.patch(CLONESETS, "web", { spec });
export const setRolling = (ns, rollingUpdate) => editSet(ns, { updateStrategy: { rollingUpdate } });

export function setContainer(ns, field, value) {
  return ns.patch(CLONESETS, "web", [{ op: "add", path: `/spec/template/spec/containers/0/${field}`, value }], {
    type: "json",
  });
}

export const setImage = (ns, image) => setContainer(ns, "image", image);

/** Waits until the status describes the present spec and has these values. */
export function statusReaches(ns, expected, name = "web") {
  return eventually(async () => {
    const set = await ns.get(CLONESETS, name);
    expect(set.status).toMatchObject({ observedGeneration: set.metadata.generation, ...expected });
    return set;
  });
}

/** Waits until exactly `replicas` pods are updated and available, and resolves with them. */
export async function converged(ns, name = "web") {
  const { replicas } = (await ns.get(CLONESETS, name)).spec;
  await statusReaches(ns, { replicas, updatedReplicas: replicas, availableReplicas: replicas }, name);
  return ns.pods(`app=${name}`);
}

export async function running(ns, options) {
  await ns.create(CLONESETS, cloneSet(options));
  return converged(ns, options?.name);
}

/** Resolves once whole passes have run on the present state, so that what has not happened by then was not decided. */
export async function afterFullPasses(ns) {
  for (let pass = 0; pass < 3; pass++) {
    const { spec } = await ns.get(CLONESETS, "web");
    await editSet(ns, { revisionHistoryLimit: spec.revisionHistoryLimit + 1 });
    await statusReaches(ns, {});
  }
}
