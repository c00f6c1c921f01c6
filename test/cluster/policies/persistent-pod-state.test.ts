import { expect } from "vitest";
import { POD_STATES } from "#api/persistent-pod-state/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { CONFIG_MAPS, CRDS, NODES, PODS, resource, STATEFUL_SETS } from "#kube/resource";
import { clusterTest, eventually, isReady } from "../../support/cluster.ts";
import { handle, runningStatefulSet } from "../../support/kinds/advanced.ts";
import { succeeds, trimtab } from "../../support/run.ts";
import { explains } from "../../support/why.ts";

const test = clusterTest.concurrent;
const ZONE = "topology.kubernetes.io/zone";
const cli = (ns, ...args) => trimtab([...args, `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name]);
const asking = (keys) => ({
  "kruise.io/auto-generate-persistent-pod-state": "true",
  "kruise.io/required-persistent-topology": keys,
});

const recorded = (ns, name, pods) =>
  eventually(async () => {
    const records = (await ns.get(POD_STATES, name)).status.podStates ?? {};
    expect(Object.keys(records).sort()).toEqual(pods);
    return records;
  });

async function successorOf(ns, name, check = isReady) {
  const old = await ns.get(PODS, name);
  await ns.client.delete(PODS, old);
  return eventually(async () => {
    const pod = await ns.get(PODS, name);
    expect([pod.metadata.uid === old.metadata.uid, check(pod)]).toEqual([false, true]);
    return pod;
  });
}

test("examples/persistent-pod-state.yaml brings pods back, and a scale-in drops their records", async ({ ns }) => {
  await ns.kubectl(["apply", "-f", "examples/persistent-pod-state.yaml"]);
  const records = {
    ...(await recorded(ns, "db", ["db-0", "db-1", "db-2"])),
    ...(await recorded(ns, "cache", ["cache-0", "cache-1"])),
  };
  for (const name of ["db-1", "cache-1"]) {
    const { nodeName, nodeTopologyLabels } = records[name];
    const { metadata, spec } = await successorOf(ns, name);
    const matchExpressions = [{ key: "kubernetes.io/hostname", operator: "In", values: [nodeName] }];
    expect([spec.nodeName, spec.nodeSelector, spec.affinity.nodeAffinity]).toEqual([
      nodeName,
      { [ZONE]: nodeTopologyLabels[ZONE] },
      { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: { matchExpressions } }] },
    ]);
    expect(metadata.annotations["kruise.io/injected-persistent-pod-state"]).toBe(name.split("-")[0]);
  }
  const alpha = await ns.get({ ...POD_STATES, version: "v1alpha1" }, "db");
  expect(alpha.spec.requiredPersistentTopology).toEqual({ nodeTopologyKeys: [ZONE] });
  await ns.patch(STATEFUL_SETS, "db", { spec: { replicas: 1 } });
  await recorded(ns, "db", ["db-0"]);
  await ns.kubectl(["delete", "statefulset.apps/db"]);
  await recorded(ns, "db", []);
  await ns.kubectl(["annotate", "asts/cache", "kruise.io/auto-generate-persistent-pod-state-"]);
  await eventually(async () => expect(await ns.get(POD_STATES, "cache")).toBeUndefined());
});

test("a pod whose place is gone stays pinned and says why, until it is forgotten", async ({ ns }) => {
  // A label of this test's own stands for the node's identity, since other tests share the nodes.
  const label = (name, value) => ns.client.patch(NODES, { name }, { metadata: { labels: { [ns.name]: value } } });
  await Promise.all([1, 2, 3].map((n) => label(`node-${n}`, `disk-${n}`)));
  const annotations = { ...asking(` ${ns.name} ,`), "kruise.io/persistent-pod-annotations": "example.com/ip" };
  await runningStatefulSet(ns, { replicas: 1, metadata: { annotations } });
  await ns.kubectl(["annotate", "pod/web-0", "example.com/ip=10.0.0.7"]);
  const { nodeName } = await eventually(async () => {
    const record = (await recorded(ns, "web", ["web-0"]))["web-0"];
    expect(record.annotations).toEqual({ "example.com/ip": "10.0.0.7" });
    return record;
  });
  expect(await cli(ns, "forget", "web-0")).toMatchObject({ code: 1, stderr: expect.stringContaining("is ready on") });

  await ns.patch(POD_STATES, "web", { spec: { persistentPodStateRetentionPolicy: "WhenDeleted" } });
  await ns.patch(ADVANCED_STATEFUL_SETS, "web", { spec: { replicas: 0 } });
  await eventually(async () => expect(await ns.list(PODS)).toEqual([]));
  // Once the manager has seen the pod go, it does not record the node's new label.
  await handle(ns, ADVANCED_STATEFUL_SETS).reaches({ replicas: 0 });
  await label(nodeName, "replaced");
  const place = `${ns.name}=${nodeName.replace("node", "disk")}`;
  await ns.patch(ADVANCED_STATEFUL_SETS, "web", { spec: { replicas: 1 } });
  const why = `pod web-0 must return to ${place}, and no node has that`;
  await ns.event("PinnedPodUnschedulable", why);
  await explains(ns, PODS, "Pod:Unschedulable > PersistentPodState:PinnedPodUnschedulable", why, "web-0");
  expect((await cli(ns, "why", "asts/web")).stdout).toContain(`trimtab forget pod/web-0 -n ${ns.name}`);
  expect(await succeeds(cli(ns, "status", "persistentpodstate/web"))).toMatch(
    new RegExp(`web-0 +${nodeName} +${place} \\(no node has that\\)`),
  );

  const { uid } = (await ns.get(PODS, "web-0")).metadata;
  expect(await succeeds(cli(ns, "forget", "pod/web-0", "--dry-run"))).toContain(
    "pod/web-0 deleted, as it had no node (dry run)",
  );
  expect((await ns.get(PODS, "web-0")).metadata.uid).toBe(uid);
  await succeeds(cli(ns, "forget", "pod/web-0"));
  await eventually(async () => expect(isReady(await ns.get(PODS, "web-0"))).toBe(true));
  expect((await ns.get(PODS, "web-0")).spec.nodeSelector).toBeUndefined();
});

test("generation leaves a hand-written object alone, and brings back its own", async ({ ns }) => {
  const targetRef = { apiVersion: "apps/v1", kind: "StatefulSet", name: "other" };
  const spec = { targetRef, requiredPersistentTopology: { keys: ["rack"] } };
  await ns.create(POD_STATES, { metadata: { name: "web" }, spec });
  await expect(ns.create(POD_STATES, { metadata: { name: "twin" }, spec })).rejects.toMatchObject({
    code: 422,
    message: expect.stringContaining("PersistentPodState web has the same target"),
  });
  await runningStatefulSet(ns, { replicas: 1, metadata: { annotations: asking(ZONE) } });
  await ns.event("PersistentPodStateNotGenerated", "does not own");
  expect((await ns.get(POD_STATES, "web")).spec).toEqual(spec);
  // First the hand-written one, then the generated one.
  for (let round = 0; round < 2; round++) {
    await ns.kubectl(["delete", "persistentpodstate/web"]);
    await recorded(ns, "web", ["web-0"]);
  }
});

test("a custom kind is served from the moment that it is listed", async ({ ns, onTestFinished }) => {
  const group = `${ns.name}.example.com`;
  const kind = { apiVersion: `${group}/v1`, kind: "Shard" };
  const shards = resource(kind.apiVersion, kind.kind, "shards");
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  const spec = { group, scope: "Namespaced", names: { kind: "Shard", plural: "shards" }, versions };
  await ns.client.create(CRDS, { metadata: { name: `shards.${group}` }, spec });
  const metadata = { name: "db", annotations: asking(ZONE) };
  const shard = await eventually(() => ns.create(shards, { ...kind, metadata, spec: { replicas: 1 } }));
  const byHand = { targetRef: { ...kind, name: "other" }, requiredPersistentTopology: { keys: [ZONE] } };
  await expect(ns.create(POD_STATES, { metadata: { name: "other" }, spec: byHand })).rejects.toThrow(/WhiteList/);

  const data = {
    PPS_Watch_Custom_Workload_WhiteList: JSON.stringify({ workloads: [{ group, version: "v1", kind: "Shard" }] }),
  };
  const address = { namespace: "kruise-system", name: "kruise-configuration" };
  await ns.client.create(CONFIG_MAPS, { metadata: address, data });
  onTestFinished(() => ns.kubectl(["delete", "configmap", address.name, "-n", address.namespace]));
  const ownerReferences = [{ ...kind, name: "db", uid: shard.metadata.uid, controller: true }];
  const pod = { metadata: { name: "db-0", ownerReferences }, spec: { containers: [{ name: "app", image: "web:v1" }] } };
  await ns.create(PODS, pod);
  const { "db-0": record } = await recorded(ns, "db", ["db-0"]);
  await ns.kubectl(["delete", "pod/db-0"]);
  expect((await ns.create(PODS, pod)).spec.nodeSelector).toEqual(record.nodeTopologyLabels);
  await ns.patch(shards, "db", { spec: { replicas: 0 } });
  await ns.kubectl(["delete", "pod/db-0"]);
  await recorded(ns, "db", []);
});
