/** The Advanced workloads, in cluster tests. */
import { expect } from "vitest";
import { ADVANCED_STATEFUL_SETS } from "../../src/api/statefulset/kind.ts";
import { eventually } from "./cluster.ts";

export const IN_PLACE_GATE = { conditionType: "InPlaceUpdateReady" };

function manifest(kind, { name = "web", metadata, rolling, container, labels, pod, ...spec }) {
  const template = {
    metadata: { labels: { app: name, ...labels } },
    spec: { containers: [{ name: "app", image: "web:v1", ...container }], ...pod },
  };
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind,
    metadata: { name, ...metadata },
    spec: { selector: { matchLabels: { app: name } }, template, updateStrategy: { rollingUpdate: rolling }, ...spec },
  };
}

/** Named `web`. `rolling`, `container`, `labels` and `pod` are merged into those parts; the rest into the spec. */
export const statefulSet = (options) => manifest("StatefulSet", { replicas: 3, serviceName: "web", ...options });

export const claimTemplate = (storage = "1Gi", spec = {}) => ({
  metadata: { name: "data" },
  spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage } }, ...spec },
});

/** Ways to edit, and wait for, the object of one kind with this name. */
export function handle(ns, resource, name = "web") {
  const edit = (spec) => ns.patch(resource, name, { spec });
  const reaches = (expected) =>
    eventually(async () => {
      const object = await ns.get(resource, name);
      expect(object.status).toMatchObject({ observedGeneration: object.metadata.generation, ...expected });
      return object;
    });
  return {
    edit,
    reaches,
    roll: (rollingUpdate) => edit({ updateStrategy: { rollingUpdate } }),
    image: (value) =>
      ns.patch(resource, name, [{ op: "add", path: "/spec/template/spec/containers/0/image", value }], {
        type: "json",
      }),
    /** Whole passes have run on the present state, so what has not happened by then was not decided. */
    async passes() {
      for (const revisionHistoryLimit of [11, 12, 10]) {
        await edit({ revisionHistoryLimit });
        await reaches({});
      }
    },
  };
}

export const allOf = (replicas) => ({ replicas, updatedReplicas: replicas, updatedAvailableReplicas: replicas });

export async function runningStatefulSet(ns, options) {
  const { spec, metadata } = await ns.create(ADVANCED_STATEFUL_SETS, statefulSet(options));
  const set = handle(ns, ADVANCED_STATEFUL_SETS, metadata.name);
  await set.reaches(allOf(spec.replicas));
  return set;
}
