/** Spreading with the real scheduler and controller manager, while two replicas serve admission. */

import { afterAll, beforeEach, expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { FLOW_CONTROLS } from "#api/flow-control/kind";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { CONFIG_MAPS, CRDS, DEPLOYMENTS, PODS, REPLICA_SETS, resource } from "#kube/resource";
import { condition, eventually, ownSandboxTest } from "../../support/cluster.ts";
import {
  budget,
  budgetReaches,
  deployment,
  dryRun,
  readyPods,
  target,
  tryDelete,
  tryEvict,
} from "../../support/kinds/protection.ts";
import { createSet, imagesOf } from "../../support/kinds/sidecarset.ts";
import {
  addPool,
  COST,
  countBy,
  inZone,
  MATCHED,
  podsReach,
  poolTerm,
  poolToleration,
  spread,
  spreadSettles,
  subsetOf,
} from "../../support/kinds/topology.ts";
import { Replicas } from "../../support/replicas.ts";
import { ROOT, succeeds, trimtab } from "../../support/run.ts";

const test = ownSandboxTest();
const scale = (ns, replicas, name = "web") => ns.patch(DEPLOYMENTS, name, { spec: { replicas } });
let starting;

beforeEach(({ ns }) => {
  starting ??= Replicas.start(ns.layout);
  return starting.then(() => undefined);
});
afterAll(async () => (await starting)?.close());

test("a burst lands exactly on percentage limits, though one replica has heard of neither the size nor the pods", async ({
  ns,
}) => {
  const replicas = await starting;
  await ns.create(DEPLOYMENTS, deployment({ replicas: 0, pod: { schedulerName: "none" } }));
  await ns.create(WORKLOAD_SPREADS, spread([inZone("a", "20%"), inZone("b", "30%"), inZone("c", "50%")]));
  await spreadSettles(ns, [0, 0, 0]);
  replicas.holdWatches();
  try {
    await replicas.serveFrom(1);
    await scale(ns, 10);
    await podsReach(ns, { a: 2, b: 3, c: 5 });
    await replicas.serveFrom(0, 1);
    await scale(ns, 100);
    await podsReach(ns, { a: 20, b: 30, c: 50 });
  } finally {
    replicas.releaseWatches();
  }
  const status = await spreadSettles(ns, [20, 30, 50]);
  expect(status.subsetStatuses.map(({ missingReplicas }) => missingReplicas)).toEqual([0, 0, 0]);
});

test.concurrent("the example fills the fixed pool first, and drains the elastic pool first", async ({ ns }) => {
  await addPool(ns, "elastic");
  const where = ({ spec }) => (spec.nodeName === "node-elastic" ? "elastic" : spec.nodeName && "fixed");
  await ns.kubectl(["apply", "-f", `${ROOT}examples/workload-spread.yaml`]);
  await podsReach(ns, { fixed: 3 }, where);
  await scale(ns, 7, "shop");
  await podsReach(ns, { fixed: 4, elastic: 3 }, where);
  const pods = await readyPods(ns, 7, "app=shop");
  expect(
    countBy(pods, ({ metadata }) => `${metadata.annotations[COST]} ${metadata.labels["example.com/billing"]}`),
  ).toEqual({
    "200 undefined": 4,
    "100 on-demand": 3,
  });
  await spreadSettles(ns, [4, 3], "shop");
  const shown = await succeeds(trimtab(["status", "ws/shop", "-n", ns.name, "--kubeconfig", ns.layout.kubeconfig]));
  expect(shown).toMatch(/fixed +4 +4 +4 +Full\nelastic +3 +3 +none +Has room/);

  // Before that, ReplicaSets heed no deletion costs.
  if (ns.server.minor < 22) return;
  // Its replacement is then the newest pod, which a ReplicaSet would drop first.
  expect(
    (
      await tryEvict(
        ns,
        pods.find((pod) => where(pod) === "fixed"),
      )
    ).code,
  ).toBe(201);
  expect(countBy(await readyPods(ns, 7, "app=shop"), where)).toEqual({ fixed: 4, elastic: 3 });
  await scale(ns, 5, "shop");
  await podsReach(ns, { fixed: 4, elastic: 1 }, where);
  await scale(ns, 2, "shop");
  await podsReach(ns, { fixed: 2 }, where);
});

test.concurrent("under Adaptive a full zone spills over, and keeps the pods that it has", async ({ ns }) => {
  await addPool(ns, "small", "2");
  const small = { name: "small", requiredNodeSelector: poolTerm("small"), tolerations: [poolToleration("small")] };
  await ns.create(WORKLOAD_SPREADS, spread([small, inZone("b")]));
  await ns.create(DEPLOYMENTS, deployment({ replicas: 5 }));
  const state = (pod) => `${subsetOf(pod)} ${condition(pod, "PodScheduled")?.status}`;
  await podsReach(ns, { "small True": 2, "small False": 3 }, state);
  const scheduleStrategy = { type: "Adaptive", adaptive: { rescheduleCriticalSeconds: 1 } };
  await ns.patch(WORKLOAD_SPREADS, "web", { spec: { scheduleStrategy } });
  await podsReach(ns, { "small True": 2, "b True": 3 }, state);
  const { subsetStatuses } = await spreadSettles(ns, [2, 3]);
  expect(subsetStatuses.map(({ conditions }) => conditions[0].reason)).toEqual(["PodUnschedulable", "Sufficient"]);
  await ns.event("ReschedulePod", "subset small had no node for it");
});

test.concurrent("budget, flow control, subsets and sidecars work on one workload, and a refusal spends nothing", async ({
  ns,
}) => {
  const labelled = (tier) => ({ patch: { metadata: { labels: { tier } } } });
  await createSet(ns, { selector: { matchLabels: { app: "guarded", tier: "second" } } });
  await ns.create(
    WORKLOAD_SPREADS,
    spread([inZone("a", 2, labelled("first")), inZone("b", 4, labelled("second"))], { name: "guarded" }),
  );
  await ns.create(DEPLOYMENTS, deployment({ name: "guarded", replicas: 6 }));
  const shape = (pod) => `${subsetOf(pod)} ${Object.keys(imagesOf(pod))}`;
  const whole = { "a app": 2, "b log,app": 4 };
  const pods = await readyPods(ns, 6, "app=guarded");
  expect(countBy(pods, shape)).toEqual(whole);

  const whiteListSelector = { matchExpressions: [{ key: "app", operator: "NotIn", values: ["guarded"] }] };
  const limitTo = (limit) => ({ spec: { limitRules: [{ interval: "10m", limit }], whiteListSelector } });
  await ns.client.create(FLOW_CONTROLS, {
    apiVersion: "policy.kruise.io/v1alpha1",
    kind: FLOW_CONTROLS.kind,
    metadata: { name: "brake" },
    ...limitTo(1),
  });
  await ns.create(BUDGETS, budget({ ...target("Deployment", "apps/v1", "guarded"), maxUnavailable: 0 }));
  const spent = async () => {
    const { status } = await ns.get(BUDGETS, "web");
    const control = await ns.client.get(FLOW_CONTROLS, { name: "brake" });
    const places = JSON.stringify((await ns.get(WORKLOAD_SPREADS, "guarded")).status);
    return [
      Object.keys(status.disruptedPods ?? {}).length,
      control.status?.rules[0].used ?? 0,
      /deletingPods|"missingReplicas":[^0]/.test(places),
    ];
  };
  const [first, second] = pods.filter((pod) => subsetOf(pod) === "a");
  await budgetReaches(ns, { currentAvailable: 6, unavailableAllowed: 0 });
  await spreadSettles(ns, [2, 4], "guarded");
  expect((await tryDelete(ns, first)).body.message).toMatch(/PodUnavailableBudget web has no room/);
  expect(await spent()).toEqual([0, 0, false]);

  await ns.patch(BUDGETS, "web", { spec: { maxUnavailable: 1 } });
  await budgetReaches(ns, { unavailableAllowed: 1 });
  expect((await tryDelete(ns, first)).code).toBe(200);
  expect(countBy(await readyPods(ns, 6, "app=guarded"), shape)).toEqual(whole);
  await budgetReaches(ns, { unavailableAllowed: 1 });
  await spreadSettles(ns, [2, 4], "guarded");
  await eventually(async () => expect(await spent()).toEqual([0, 1, false]));
  expect((await tryEvict(ns, second)).body.message).toMatch(/PodDeletionFlowControl brake/);
  expect(await spent()).toEqual([0, 1, false]);
});

test.concurrent("a pod that a SidecarSet refuses takes no place, and a dry run shows the injection without taking one", async ({
  ns,
}) => {
  await ns.create(WORKLOAD_SPREADS, spread([inZone("a", 1)], { kind: "Job", apiVersion: "batch/v1" }));
  await spreadSettles(ns, [0]);
  const ownerReferences = [{ apiVersion: "batch/v1", kind: "Job", name: "web", uid: "none", controller: true }];
  const pod = {
    metadata: { name: "web-1", labels: { app: "web" }, ownerReferences },
    spec: { containers: [{ name: "app", image: "web:v1" }] },
  };
  const { body } = await dryRun(ns, PODS, pod);
  expect(body.metadata.annotations).toEqual({ [MATCHED]: '{"name":"web","subset":"a"}' });
  await createSet(ns, { patchPodMetadata: [{ patchPolicy: "MergePatchJson", annotations: { settings: '{"a":1}' } }] });
  const unfit = { ...pod, metadata: { ...pod.metadata, annotations: { settings: "not JSON" } } };
  await expect(ns.create(PODS, unfit)).rejects.toThrow(/settings/);
  expect((await ns.get(WORKLOAD_SPREADS, "web")).status.versionedSubsetStatuses).toBeUndefined();
});

test.concurrent("a whitelisted kind is spread through its ReplicaSet, by the size at its replicasPath", async ({
  ns,
}) => {
  const FLEETS = resource("example.com/v1", "Fleet", "fleets");
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await ns.client.create(CRDS, {
    metadata: { name: "fleets.example.com" },
    spec: {
      group: FLEETS.group,
      scope: "Namespaced",
      names: { kind: "Fleet", plural: "fleets" },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  });
  const manifest = spread([inZone("a", "25%"), inZone("b")], { kind: "Fleet", apiVersion: "example.com/v1" });
  await expect(ns.create(WORKLOAD_SPREADS, manifest)).rejects.toThrow(/spec.targetRef.*WhiteList/);
  const workloads = [{ Group: "example.com", Version: "v1", Kind: "Fleet", replicasPath: "spec.groups.0.size" }];
  await ns.client.create(CONFIG_MAPS, {
    metadata: { name: "kruise-configuration", namespace: "kruise-system" },
    data: { WorkloadSpread_Watch_Custom_Workload_WhiteList: JSON.stringify({ workloads }) },
  });
  const kind = { apiVersion: "example.com/v1", kind: "Fleet" };
  const fleet = await eventually(() =>
    ns.create(FLEETS, { ...kind, metadata: { name: "web" }, spec: { groups: [{ size: 8 }] } }),
  );
  await eventually(() => ns.kubectl(["get", "--raw", "/apis/example.com/v1"]));
  await ns.create(WORKLOAD_SPREADS, manifest);
  const ownerReferences = [{ ...kind, name: "web", uid: fleet.metadata.uid, controller: true }];
  await ns.create(REPLICA_SETS, { metadata: { name: "web", ownerReferences }, spec: deployment({ replicas: 3 }).spec });
  const pods = await podsReach(ns, { a: 2, b: 1 });
  await spreadSettles(ns, [2, 1]);
  expect(pods.filter(({ metadata }) => metadata.annotations[COST])).toHaveLength(3);
});
