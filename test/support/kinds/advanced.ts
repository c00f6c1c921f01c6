/** The Advanced workloads, in cluster tests. */

import { expect } from "vitest";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { CLAIMS, NODES, PODS, REVISIONS } from "#kube/resource";
import { eventually } from "../cluster.ts";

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

export const daemonSet = (options) => manifest("DaemonSet", { ...options });

/** Named `web`. Its pods end at once, unless `container` says otherwise. */
export function broadcastJob({ name = "web", container, pod, ...spec } = {}) {
  const containers = [{ name: "app", image: "web:v1", command: ["sleep", "0"], ...container }];
  const template = { spec: { restartPolicy: "Never", containers, ...pod } };
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind: "BroadcastJob",
    metadata: { name },
    spec: { template, ...spec },
  };
}

export function cronJob({ name = "web", ...spec } = {}) {
  const template = { jobTemplate: { spec: broadcastJob().spec } };
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind: "AdvancedCronJob",
    metadata: { name },
    spec: { schedule: "*/10 * * * *", template, ...spec },
  };
}

/** Nodes that only this namespace selects, so that they can join and leave in a shared sandbox. */
export function nodePool(ns) {
  const mark =
    (value) =>
    (...numbers) =>
      Promise.all(
        numbers.map((n) =>
          ns.client.patch(NODES, { name: `node-${n}` }, { metadata: { labels: { [ns.name]: value } } }),
        ),
      );
  return { pod: { nodeSelector: { [ns.name]: "true" } }, join: mark("true"), leave: mark(null) };
}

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
      // An AdvancedCronJob has no observedGeneration.
      const caughtUp = resource.kind !== "AdvancedCronJob" && { observedGeneration: object.metadata.generation };
      expect(object.status).toMatchObject({ ...caughtUp, ...expected });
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

/** The garbage collector orphans only the dependents that it has seen. It sees each kind's objects in order. */
export async function deleteOrphaning(ns, workload) {
  const pod = (await ns.pods()).find((each) => each.metadata.ownerReferences);
  const metadata = {
    name: "litter",
    ownerReferences: [{ ...pod.metadata.ownerReferences[0], name: "gone", uid: "gone" }],
  };
  await ns.create(PODS, { metadata, spec: { containers: [{ name: "app", image: "web:v1" }], schedulerName: "none" } });
  await ns.create(REVISIONS, { metadata, revision: 1, data: {} });
  await ns.create(CLAIMS, { metadata, spec: claimTemplate("1Gi", { storageClassName: "" }).spec });
  for (const resource of [PODS, REVISIONS, CLAIMS])
    await eventually(async () => expect(await ns.get(resource, "litter")).toBeUndefined());
  await ns.kubectl(["delete", workload, "--cascade=orphan"]);
}

export const allOf = (replicas) => ({ replicas, updatedReplicas: replicas, updatedAvailableReplicas: replicas });

export async function runningStatefulSet(ns, options) {
  const { spec, metadata } = await ns.create(ADVANCED_STATEFUL_SETS, statefulSet(options));
  const set = handle(ns, ADVANCED_STATEFUL_SETS, metadata.name);
  await set.reaches(allOf(spec.replicas));
  return set;
}
