import { expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { ADVANCED_DAEMON_SETS as SETS } from "#api/daemonset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { PODS, REVISIONS } from "#kube/resource";
import { clusterTest, eventually, fewestReady, imageOf, stateOf, uids } from "../../support/cluster.ts";
import { daemonSet, handle, nodePool, statefulSet } from "../../support/kinds/advanced.ts";
import { budgetReaches, dryRun, readyPods, tryDelete } from "../../support/kinds/protection.ts";
import { succeeds, trimtab } from "../../support/run.ts";

const test = clusterTest.concurrent;
const ALPHA = { ...SETS, version: "v1alpha1" };
const onAll = (n) => ({ desiredNumberScheduled: n, updatedNumberScheduled: n, numberAvailable: n });
const placed = (ns, expected) =>
  eventually(async () =>
    expect((await ns.pods()).map((pod) => `${pod.spec.nodeName} ${imageOf(pod)}`).sort()).toEqual(expected),
  );

const shown = (ns, name) =>
  succeeds(trimtab(["status", `ads/${name}`, `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name]));

async function running(ns, options, nodes = 3) {
  await ns.create(SETS, daemonSet(options));
  const set = handle(ns, SETS);
  await set.reaches(onAll(nodes));
  return set;
}

test("examples/daemonset.yaml is updated in place, from the last node down to its partition", async ({ ns }) => {
  await ns.kubectl(["apply", "-f", "examples/daemonset.yaml"]);
  const set = handle(ns, SETS, "agent");
  await set.reaches(onAll(3));
  const [before, states] = [await ns.pods(), await ns.record()];
  await set.image("web:v2");
  await set.reaches({ updatedNumberScheduled: 2, numberAvailable: 3 });
  await placed(ns, ["node-1 fluent/fluent-bit:3.1", "node-2 web:v2", "node-3 web:v2"]);
  expect([uids(await ns.pods()), fewestReady(await states())]).toEqual([uids(before), 2]);
  expect(await shown(ns, "agent")).toMatch(/nodes 3.*Holding at the partition/s);
});

test("in a surge, the old pods go once the new ones are available and nothing else happens", async ({ ns }) => {
  const set = await running(ns, { rolling: { maxSurge: 2 }, minReadySeconds: 1 });
  const states = await ns.record();
  await set.image("web:v2");
  await placed(ns, ["node-1 web:v2", "node-2 web:v2", "node-3 web:v2"]);
  const most = Math.max(
    ...(await states()).map((pods) => pods.filter(({ metadata }) => !metadata.deletionTimestamp).length),
  );
  expect(fewestReady(await states())).toBe(3);
  expect(most).toBeOneOf([4, 5]);
});

test("pods follow the nodes, the selector picks which are updated, and the hook guards each deletion", async ({
  ns,
}) => {
  const pool = nodePool(ns);
  await pool.join(1, 2);
  const set = await running(
    ns,
    {
      pod: pool.pod,
      labels: { hooked: "true" },
      lifecycle: { preDelete: { labelsHandler: { hooked: "true" } } },
      rolling: { selector: { matchLabels: { "kubernetes.io/hostname": "node-1" } } },
    },
    2,
  );
  async function release(node) {
    const held = await eventually(async () => {
      const pods = (await ns.pods()).filter((pod) => stateOf(pod) === "PreparingDelete");
      expect(pods.map(({ spec }) => spec.nodeName)).toEqual([node]);
      return pods[0];
    });
    await ns.label(held, { hooked: null });
  }
  await set.image("web:v2");
  await release("node-1");
  await pool.join(3);
  await placed(ns, ["node-1 web:v2", "node-2 web:v1", "node-3 web:v2"]);
  await eventually(async () => expect(await shown(ns, "web")).toMatch(/updates only .*node-1.*Holding/s));
  await pool.leave(2);
  await release("node-2");
  await set.reaches({ ...onAll(2), numberMisscheduled: 0 });
});

test("a failed pod is replaced", async ({ ns }) => {
  const set = await running(ns);
  const [{ metadata }] = await ns.pods();
  await ns.patch(PODS, metadata.name, { status: { phase: "Failed" } }, { subresource: "status" });
  await ns.event("FailedDaemonPod", metadata.name);
  await eventually(async () => expect(await ns.get(PODS, metadata.name)).toBeUndefined());
  await readyPods(ns, 3);
  await set.reaches(onAll(3));
});

test("v1alpha1 has its own spellings, and its annotation follows the field", async ({ ns }) => {
  const annotations = { "daemonset.kruise.io/progressive-create-pod": "true" };
  const written = daemonSet({ metadata: { annotations }, rolling: { rollingUpdateType: "Surging", partition: "67%" } });
  await ns.create(ALPHA, { ...written, apiVersion: "apps.kruise.io/v1alpha1" });
  const set = handle(ns, SETS);
  const { spec, status } = await set.reaches({ desiredNumberScheduled: 3, numberAvailable: 1 });
  await placed(ns, ["node-1 web:v1"]);
  expect(spec).toMatchObject({
    scaleStrategy: { partitionedScaling: true },
    updateStrategy: { rollingUpdate: { rollingUpdateType: "Standard", maxSurge: 1, maxUnavailable: 0 } },
  });
  await set.edit({ scaleStrategy: null });
  expect((await ns.patch(ALPHA, "web", { spec: { minReadySeconds: 0 } })).status.daemonSetHash).toBe(
    status.updateRevision,
  );
  expect((await set.reaches(onAll(3))).spec.scaleStrategy).toBeUndefined();
});

test("pods and a revision with another controller's hash are taken over as they are", async ({ ns }) => {
  const { template } = daemonSet().spec;
  const labels = { app: "web", "controller-revision-hash": "opaque" };
  await ns.create(REVISIONS, {
    metadata: { name: "web-opaque", labels },
    revision: 1,
    data: { spec: { template: { ...template, $patch: "replace" } } },
  });
  for (const n of [1, 2, 3])
    await ns.create(PODS, {
      metadata: { name: `web-${n}`, labels },
      spec: { ...template.spec, nodeName: `node-${n}` },
    });
  const before = await readyPods(ns, 3);
  const set = await running(ns);
  await set.passes();
  await set.reaches({ updateRevision: "opaque" });
  expect(uids(await ns.pods())).toEqual(uids(before));
});

test.for([
  ["ads", SETS, daemonSet],
  ["asts", ADVANCED_STATEFUL_SETS, (options) => statefulSet({ podManagementPolicy: "Parallel", ...options })],
] as const)(
  "an %s is kept to a generated budget, and protected from deletion",
  async ([suffix, resource, manifest], { ns }) => {
    const metadata = {
      labels: { "policy.kruise.io/delete-protection": "Cascading" },
      annotations: { "policy.kruise.io/generate-pub": "true", "policy.kruise.io/generate-pub-maxUnavailable": "1" },
    };
    const created = await ns.create(resource, manifest({ metadata, rolling: { maxUnavailable: 3 } }));
    await budgetReaches(ns, { totalReplicas: 3, currentAvailable: 3, unavailableAllowed: 1 }, `web-${suffix}`, BUDGETS);
    expect(await tryDelete(ns, created, resource)).toMatchObject({
      code: 403,
      body: { message: expect.stringContaining("3 replicas") },
    });
    const states = await ns.record();
    await handle(ns, resource).image("web:v2");
    await eventually(async () => expect((await readyPods(ns, 3)).map(imageOf)).toEqual(Array(3).fill("web:v2")));
    expect(fewestReady(await states())).toBe(2);
  },
);

test("no PodDisruptionBudget is generated for a DaemonSet, and an event says why", async ({ ns }) => {
  await ns.create(
    SETS,
    daemonSet({ pod: nodePool(ns).pod, metadata: { annotations: { "policy.kruise.io/generate-pdb": "true" } } }),
  );
  await ns.event("BudgetNotGenerated", "cannot count");
});

test("admission names the field that is wrong", async ({ ns }) => {
  const refusals = [
    [{ rolling: { maxUnavailable: 1, maxSurge: 1 } }, "maxSurge"],
    [{ rolling: { maxUnavailable: "0%" } }, "maxUnavailable"],
    [{ rolling: { maxUnavailable: "5" } }, "maxUnavailable"],
    [{ rolling: { partition: "101%" } }, "partition"],
    [{ rolling: { rollingUpdateType: "Surging" } }, "rollingUpdateType"],
    [{ rolling: { rollingUpdateType: "InPlaceIfPossible", maxSurge: 1 } }, "maxSurge"],
    [{ rolling: { selector: { matchExpressions: [{ key: "a", operator: "Near" }] } } }, "rollingUpdate.selector"],
    [{ burstReplicas: -1 }, "burstReplicas"],
    [{ lifecycle: { inPlaceUpdate: {} } }, "lifecycle.inPlaceUpdate"],
    [{ lifecycle: { preNormal: {} } }, "lifecycle.preNormal"],
    [{ pod: { restartPolicy: "Never" } }, "restartPolicy"],
    [{ container: { image: "" } }, "containers[0].image"],
  ];
  for (const [options, field] of refusals)
    expect(await dryRun(ns, SETS, daemonSet(options))).toMatchObject({
      code: 422,
      body: { message: expect.stringContaining(field) },
    });
  const { spec } = await ns.create(SETS, daemonSet({ pod: nodePool(ns).pod }));
  expect(spec.template.spec.containers).toEqual([{ name: "app", image: "web:v1" }]);
  await expect(
    handle(ns, SETS).edit({ selector: { matchExpressions: [{ key: "app", operator: "Exists" }] } }),
  ).rejects.toThrow("spec.selector");
});
