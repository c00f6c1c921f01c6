/** Objects that OpenKruise stored, of the kinds that the first version of Trimtab did not serve. */
import { expect } from "vitest";
import { EPHEMERAL_JOBS } from "#api/ephemeral-job/schema";
import { POD_STATES } from "#api/persistent-pod-state/schema";
import { DISTRIBUTIONS } from "#api/resource-distribution/schema";
import { CONFIG_MAPS, CRDS, PODS, STATEFUL_SETS } from "#kube/resource";
import { condition, eventually, isReady, uids } from "../cluster.ts";
import { trimtab } from "../run.ts";
import { handle, statefulSet } from "./advanced.ts";
import { distributionOf, troubles } from "./distribution.ts";
import { ephemeralJob } from "./ephemeral-job.ts";

const ZONE = "topology.kubernetes.io/zone";
const OLD_STATES = { ...POD_STATES, version: "v1alpha1" };

function oldCrd({ group, kind, plural, namespaced }) {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1alpha1", served: true, storage: true, subresources: { status: {} }, schema }];
  const scope = namespaced ? "Namespaced" : "Cluster";
  return { metadata: { name: `${plural}.${group}` }, spec: { group, scope, names: { kind, plural }, versions } };
}

const doctor = async (ns) => (await trimtab(["doctor", `--kubeconfig=${ns.layout.kubeconfig}`])).stdout;

/** Call it before the upgrade, and what it resolves with afterwards. */
export async function leaveBehind(ns) {
  for (const resource of [EPHEMERAL_JOBS, POD_STATES, DISTRIBUTIONS]) await ns.client.create(CRDS, oldCrd(resource));
  const annotations = {
    "kruise.io/auto-generate-persistent-pod-state": "true",
    "kruise.io/required-persistent-topology": ZONE,
  };
  for (const options of [{ name: "web" }, { name: "db", metadata: { annotations } }])
    await ns.create(STATEFUL_SETS, { ...statefulSet({ replicas: 1, ...options }), apiVersion: "apps/v1" });
  const stored = async (resource, object, status) => {
    await eventually(() => ns.create(resource, object));
    await ns.patch(resource, object.metadata.name, { status }, { subresource: "status" });
  };
  const finalizers = ["apps.kruise.io/ephemeralcontainers-cleanup"];
  await stored(EPHEMERAL_JOBS, ephemeralJob({ metadata: { finalizers } }), {});
  await stored(EPHEMERAL_JOBS, ephemeralJob({ name: "done" }), {
    phase: "Succeeded",
    completionTime: "2020-01-01T00:00:00Z",
  });
  const targetRef = { apiVersion: "apps/v1", kind: "StatefulSet", name: "web" };
  const spec = {
    targetRef,
    requiredPersistentTopology: { nodeTopologyKeys: [ZONE] },
    persistentPodStateRetentionPolicy: "WhenDeleted",
  };
  const old = { nodeName: "node-9", nodeTopologyLabels: { [ZONE]: "zone-z" } };
  await stored(
    OLD_STATES,
    { metadata: { name: "web" }, spec },
    { observedGeneration: 1, podStates: { "web-0": old, "web-7": old } },
  );
  const distribution = distributionOf("shared", [ns.name], { kind: "ConfigMap", data: { a: "1" } });
  const oldDistributions = { ...DISTRIBUTIONS, version: "v1alpha1" };
  await eventually(() =>
    ns.client.create(oldDistributions, { ...distribution, apiVersion: "apps.kruise.io/v1alpha1" }),
  );
  await eventually(async () => expect((await ns.pods()).map(isReady)).toEqual([true, true]));
  const before = uids(await ns.pods());
  const asleep = `EphemeralJob ${ns.name}/web adds no container until`;
  const foretold = await doctor(ns);
  for (const text of [
    asleep,
    "ResourceDistribution shared creates, overwrites and deletes copies",
    `EphemeralJob ${ns.name}/done is deleted`,
    `PersistentPodState ${ns.name}/web sends`,
    `StatefulSet.apps ${ns.name}/db asks`,
  ])
    expect(foretold).toContain(`after an upgrade, ${text}`);

  return async () => {
    const job = handle(ns, EPHEMERAL_JOBS);
    const paused = await job.reaches({ phase: "Paused" });
    expect([condition(paused, "Stalled").reason, paused.metadata.finalizers]).toEqual(["NotConfirmed", undefined]);
    const { nodeName } = (await ns.get(PODS, "web-0")).spec;
    await handle(ns, POD_STATES).reaches({ podStates: { "web-0": { nodeName }, "web-7": old } });
    await handle(ns, POD_STATES, "db").reaches({ podStates: { "db-0": {} } });
    expect((await ns.get(OLD_STATES, "web")).spec).toEqual(spec);
    await eventually(async () => expect(await ns.get(EPHEMERAL_JOBS, "done")).toBeUndefined());
    await eventually(async () => {
      const { spec: kept, status } = await ns.client.get(DISTRIBUTIONS, { name: "shared" });
      expect([kept, troubles(status)]).toEqual([distribution.spec, { Stalled: "GateOff" }]);
    });
    expect(await ns.get(CONFIG_MAPS, "shared")).toBeUndefined();
    const found = await doctor(ns);
    expect([found.includes(asleep), found.includes("after an upgrade")]).toEqual([true, false]);
    const pods = await ns.pods();
    expect([uids(pods), pods.flatMap((pod) => pod.spec.ephemeralContainers ?? [])]).toEqual([before, []]);
    await ns.kubectl(["annotate", "ephemeraljob/web", "trimtab.io/run=true"]);
    // The nodes are still the first version's, which start no ephemeral container.
    await job.reaches({ phase: "Waiting", waiting: 1 });
    expect((await ns.get(PODS, "web-0")).spec.ephemeralContainers).toMatchObject([{ name: "probe" }]);
  };
}
