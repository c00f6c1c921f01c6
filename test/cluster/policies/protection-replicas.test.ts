/** The guarantees that must hold with two replicas serving admission. */

import { readFile } from "node:fs/promises";
import { afterAll, beforeEach, expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { FLOW_CONTROLS } from "#api/flow-control/kind";
import { forEachLimited } from "#kube/client/limits";
import { CRDS, DEPLOYMENTS, EVENTS, MUTATING_WEBHOOKS, PODS, VALIDATING_WEBHOOKS } from "#kube/resource";
import { condition, eventually, isReady, ownSandboxTest } from "../../support/cluster.ts";
import {
  barePod,
  budget,
  budgetReaches,
  deployed,
  dryRun,
  HELD,
  open,
  readyPods,
  target,
  tryDelete,
  tryEvict,
} from "../../support/kinds/protection.ts";
import { createSet, editSidecars, imagesOf } from "../../support/kinds/sidecarset.ts";
import { Replicas } from "../../support/replicas.ts";
import { ROOT, start } from "../../support/run.ts";

const test = ownSandboxTest();
const REVIEWS = 'controller_runtime_webhook_requests_total{webhook="/validate-pod"';
const range = (length) => Array.from({ length }, (_, i) => i);
const admitted = ({ code }) => code < 300;
let replicas;

beforeEach(async ({ ns }) => {
  replicas ??= await Replicas.start(ns.layout, [`--protection-log-path=${ns.layout.state()}`]);
  await replicas.serveFrom(0, 1);
  await removePolicies(ns);
});
afterAll(() => replicas?.close());

/** Policies and the webhooks' entries are the whole cluster's. */
async function removePolicies(ns) {
  for (const resource of [BUDGETS, FLOW_CONTROLS])
    for (const policy of await ns.client.list(resource)) await ns.client.delete(resource, policy);
  await eventually(async () => expect(await entries(ns)).toEqual([]));
}

const entries = async (ns) =>
  (await ns.client.get(VALIDATING_WEBHOOKS, { name: "kruise-validating-pods" })).webhooks ?? [];
const flowControl = (name, limit, rest) => ({
  apiVersion: "policy.kruise.io/v1alpha1",
  kind: "PodDeletionFlowControl",
  metadata: { name },
  spec: { limitRules: [{ interval: "10m", limit }], ...rest },
});

async function createPods(ns, count, labelsOf = () => ({ app: "web" }), spec = {}) {
  await forEachLimited(range(count), 16, (i) => ns.create(PODS, barePod(`pod-${i}`, labelsOf(i), spec)));
  return ns.pods();
}

/** The function that it resolves with tells how many pod reviews each replica has had since. */
async function countReviews() {
  const before = await replicas.metric(REVIEWS);
  return async () => (await replicas.metric(REVIEWS)).map((count, i) => count - before[i]);
}

test("with no policy there is no entry for pods, and a dry run adds none", async ({ ns }) => {
  expect((await dryRun(ns, FLOW_CONTROLS, flowControl("dry", 0))).code).toBe(201);
  expect(await entries(ns)).toEqual([]);
  const [pod] = await createPods(ns, 1);
  // The API server follows a configuration with a delay.
  await eventually(async () => {
    const reviews = await countReviews();
    expect((await tryDelete(ns, pod, PODS, { dryRun: "All" })).code).toBe(200);
    expect(await reviews()).toEqual([0, 0]);
  });
});

test("of 200 racing deletes and evictions of 20 pods under 25%, exactly 5 go; a drain waits, then finishes", async ({
  ns,
}) => {
  // A drain reaches every namespace, so it is told to leave the pods of other tests alone.
  const labels = { app: "web", test: ns.name };
  const template = { metadata: { labels }, spec: barePod("web", labels, HELD).spec };
  const pods = await deployed(ns, { replicas: 20, template });
  await ns.create(BUDGETS, budget({ ...target(), maxUnavailable: "25%" }));
  await budgetReaches(ns, { unavailableAllowed: 5 });
  const reviews = await countReviews();
  const answers = await Promise.all(range(200).map((i) => (i % 3 === 0 ? tryEvict : tryDelete)(ns, pods[i % 20])));
  const left = await ns.pods();
  expect(pods.filter(({ metadata }) => left.some((pod) => pod.metadata.uid === metadata.uid))).toHaveLength(15);
  expect(answers.filter(({ code }) => ![200, 201, 403, 404, 429].includes(code))).toEqual([]);
  expect(Math.min(...(await reviews()))).toBeGreaterThan(20);
  const log = (await readFile(ns.layout.state("protection.log"), "utf8")).split("\n");
  expect(JSON.parse(log.find((line) => line.includes(ns.name)))).toMatchObject({
    Event: "PodUnavailableBudget",
    Kind: "Pod",
    Namespace: ns.name,
    UserAgent: "admin",
  });

  const states = await ns.record();
  const node = left.find(isReady).spec.nodeName;
  const drain = start(ns.layout.kubectl, [
    `--kubeconfig=${ns.layout.kubeconfig}`,
    `--cache-dir=${ns.layout.state("kubectl")}`,
    "drain",
    `--pod-selector=test=${ns.name}`,
    node,
  ]);
  await eventually(() => expect(drain.output.stderr).toMatch(/will retry.*PodUnavailableBudget web has no room/));
  await eventually(async () => {
    await Promise.allSettled((await ns.pods()).filter((pod) => !isReady(pod)).map((pod) => open(ns, pod)));
    expect(drain.child.exitCode).toBe(0);
  });
  expect((await ns.pods()).filter(({ spec }) => spec.nodeName === node)).toEqual([]);
  expect(Math.min(...(await states()).map((state) => state.filter(isReady).length))).toBe(15);
  await ns.kubectl(["uncordon", node]);
});

test("a pod deleted the instant after its budget is created is guarded, 200 of 200, also by a replica that hears nothing", async ({
  ns,
}) => {
  await createPods(ns, 200, (i) => ({ app: "web", first: String(i), second: String(i) }), { nodeName: "node-1" });
  const pods = await readyPods(ns, 200);
  async function race(key) {
    const codes = [];
    await forEachLimited(pods, 10, async (pod) => {
      const selector = { matchLabels: { [key]: pod.metadata.labels[key] } };
      const created = await ns.create(
        BUDGETS,
        budget({ selector, minAvailable: 1, protectTotalReplicas: 1 }, `${key}-${pod.metadata.name}`),
      );
      const { code, body } = await tryDelete(ns, pod);
      codes.push(code === 403 && body.message.includes(` ${created.metadata.name} has no room`) ? code : body);
      await tryDelete(ns, created, BUDGETS);
    });
    expect(codes).toEqual(Array(200).fill(403));
  }
  await race("first");
  await replicas.serveFrom(1);
  replicas.holdWatches();
  await race("second");

  // By now the leader has dropped the mark, so only the digest tells the replica that it is behind.
  await replicas.serveFrom(0);
  await ns.client.create(FLOW_CONTROLS, flowControl("freeze", 0));
  await eventually(async () => expect((await entries(ns))[0].clientConfig.url).not.toContain("freeze"));
  await replicas.serveFrom(1);
  expect((await tryDelete(ns, pods[0])).body.message).toContain("forbidden by PodDeletionFlowControl freeze");
  expect(replicas.releaseWatches()).toBeGreaterThan(400);

  // The other tests need the node's room.
  await removePolicies(ns);
  await ns.kubectl(["delete", "--raw", `/api/v1/namespaces/${ns.name}/pods`]);
});

test("an edit that takes a policy out of force holds at once, also on a replica that hears nothing", async ({ ns }) => {
  const sidecarOf = async (name) => imagesOf(await ns.create(PODS, barePod(name, { app: "web" }))).log;
  await replicas.serveFrom(1);
  await createSet(ns);
  expect(await sidecarOf("before")).toBe("log:v1");
  replicas.holdWatches();
  try {
    await editSidecars(ns, { injectionStrategy: { paused: true } });
    expect(await sidecarOf("after")).toBeUndefined();
  } finally {
    replicas.releaseWatches();
  }
  await eventually(async () =>
    expect(
      (await ns.client.get(MUTATING_WEBHOOKS, { name: "kruise-mutating-pods" })).webhooks[0].clientConfig.url,
    ).not.toContain(ns.name),
  );
  await ns.kubectl(["delete", "sidecarset", ns.name]);
});

test("a limit of 100 admits exactly 100 of 300 racing deletes across a restart, and those finish terminating", async ({
  ns,
}) => {
  const pods = await createPods(ns, 300, undefined, { nodeName: "node-2" });
  await ns.client.create(
    FLOW_CONTROLS,
    flowControl("brake", 100, { whiteListSelector: { matchLabels: { exempt: "yes" } } }),
  );
  expect((await Promise.all(pods.slice(0, 40).map((pod) => tryDelete(ns, pod)))).filter(admitted)).toHaveLength(40);
  let answered = 0;
  let restart;
  // A request that the restart cuts off is sent again, as any client would.
  const answers = await Promise.all(
    pods.slice(40).map((pod) =>
      eventually(async () => {
        const answer = await tryDelete(ns, pod);
        if (++answered === 10) restart = replicas.stop(0, 0).then(() => replicas.launch(0));
        expect(admitted(answer) || /forbidden by PodDeletionFlowControl/.test(answer.body.message)).toBe(true);
        return answer;
      }),
    ),
  );
  await Promise.resolve(restart);
  expect(answers.filter(admitted)).toHaveLength(60);
  await eventually(async () => expect(await ns.list(PODS)).toHaveLength(200));
  await Promise.all([0, 1].map((i) => replicas.stop(i, 10_000)));
  await ns.kubectl(["delete", "lease", "--namespace=kruise-system", "kruise-manager"]);
  await Promise.all([0, 1].map((i) => replicas.launch(i)));

  const [first, second, third] = await ns.pods();
  expect(await tryEvict(ns, first)).toMatchObject({
    code: 429,
    retryAfterSeconds: 10,
    body: {
      message: expect.stringMatching(
        /forbidden by PodDeletionFlowControl brake: 100 of 100 deletions in 10m are used; it reopens at 2/,
      ),
    },
  });
  expect((await tryEvict(ns, { metadata: { namespace: ns.name, name: "missing" } })).code).toBe(404);
  await eventually(async () => {
    const control = await ns.client.get(FLOW_CONTROLS, { name: "brake" });
    expect(condition(control, "Tripped")).toMatchObject({ status: "True", reason: "LimitReached" });
    expect(control.status).toMatchObject({ rules: [{ used: 100 }], reopenTime: expect.any(String) });
    expect(await replicas.metric('pod_deletion_flow_control_used{name="brake",interval="10m"}')).toContain(100);
  });
  expect(await replicas.metric('pod_deletion_flow_control{name="brake",result="refused"}')).toContain(1);
  await ns.label(second, { exempt: "yes" });
  expect((await tryDelete(ns, second)).code).toBe(200);
  await ns.kubectl(["annotate", "pdfc", "brake", "policy.kruise.io/flow-control-reset=incident-42"]);
  expect((await tryDelete(ns, third, PODS, { dryRun: "All" })).code).toBe(200);
  expect((await tryDelete(ns, first)).code).toBe(200);
  await eventually(async () => {
    expect((await ns.client.get(FLOW_CONTROLS, { name: "brake" })).status).toMatchObject({
      observedReset: "incident-42",
      rules: [{ used: 1 }],
    });
    const reasons = (await ns.client.list(EVENTS, { namespace: "default" })).map(({ reason }) => reason);
    expect(reasons).toEqual(expect.arrayContaining(["FlowControlTripped", "FlowControlReset", "FlowControlReopened"]));
  });
});

test("a refusal by flow control spends no budget, and answers when both refuse", async ({ ns }) => {
  const pods = await deployed(ns, { replicas: 3, pod: HELD });
  await ns.kubectl(["apply", "-f", `${ROOT}examples/flow-control.yaml`]);
  await ns.create(BUDGETS, budget({ ...target(), maxUnavailable: 1 }));
  const setLimit = (limit) =>
    ns.client.patch(FLOW_CONTROLS, { name: "cluster" }, { spec: { limitRules: [{ interval: "10m", limit }] } });
  await expect(setLimit(-1)).rejects.toMatchObject({
    code: 422,
    message: expect.stringContaining("spec.limitRules[0].limit"),
  });
  await setLimit(0);
  const { metadata } = await budgetReaches(ns, { unavailableAllowed: 1 });
  expect((await tryDelete(ns, pods[0])).code).toBe(429);
  expect((await ns.get(BUDGETS, "web")).metadata.resourceVersion).toBe(metadata.resourceVersion);
  await setLimit(1);
  expect((await tryDelete(ns, pods[0])).code).toBe(200);
  expect((await tryDelete(ns, pods[1])).body.message).toContain("forbidden by PodDeletionFlowControl cluster");
});

test("with every manager frozen, pods that no policy selects come and go at once, and guarded ones are refused", async ({
  ns,
  skip,
}) => {
  skip(ns.server.minor < 28, "without match conditions a budget covers its whole namespace");
  const [guarded] = await deployed(ns);
  const [neighbour] = await deployed(ns, { name: "web-admin" });
  await ns.create(BUDGETS, budget({ ...target(), maxUnavailable: 1 }));
  await ns.create(BUDGETS, budget({ selector: { matchLabels: { app: "db" } }, maxUnavailable: 1 }, "db"));
  await ns.patch(DEPLOYMENTS, "web", { metadata: { labels: { "policy.kruise.io/delete-protection": "Cascading" } } });
  replicas.signal("SIGSTOP");
  try {
    const refusals = Promise.all([tryDelete(ns, guarded), tryEvict(ns, guarded)]);
    // A call to a frozen manager could only fail, so success shows that there was none.
    const free = await ns.create(PODS, barePod("free", { app: "free" }));
    await readyPods(ns, 1, "app=free");
    await ns.kubectl(["set", "image", "pod/free", "app=web:v2"]);
    await ns.label(guarded, { note: "unguarded" });
    expect((await Promise.all([free, neighbour].map((pod) => tryDelete(ns, pod)))).map(({ code }) => code)).toEqual([
      200, 200,
    ]);
    await ns.kubectl(["delete", "deployment", "web-admin"]);
    await ns.kubectl(["scale", "deployment", "web", "--replicas=3"]);
    await readyPods(ns, 3);
    for (const { code, body } of await refusals)
      expect([code, body.message]).toEqual([500, expect.stringContaining('"vpod.kb.io"')]);
    // The way out that the manual gives.
    await ns.kubectl(["delete", "validatingwebhookconfiguration", "kruise-validating-pods"]);
    await eventually(async () => expect((await tryDelete(ns, guarded, PODS, { timeout: "1s" })).code).toBe(200));
  } finally {
    replicas.signal("SIGCONT");
  }
  await eventually(async () => expect(await entries(ns)).not.toEqual([]));
});

test("a protected CRD whose instances the manager may not list stays", async ({ ns }) => {
  await ns.kubectl(["delete", "clusterrolebinding", "kruise-sandbox-list"]);
  const name = "gadgets.example.com";
  const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
  await ns.kubectl(["create", "-f", "-"], {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name, labels: { "policy.kruise.io/delete-protection": "Cascading" } },
    spec: { group: "example.com", scope: "Cluster", names: { kind: "Gadget", plural: "gadgets" }, versions },
  });
  await eventually(async () =>
    expect((await tryDelete(ns, { metadata: { name } }, CRDS, { dryRun: "All" })).body.message).toMatch(
      /forbidden by ResourcesProtectionDeletion.*cannot be listed.*cannot list resource/,
    ),
  );
});

test("KruisePodReadinessGate gives every pod the gate, and PodWebhook=false removes every entry", async ({
  ns,
  onTestFinished,
}) => {
  const { flags } = replicas;
  onTestFinished(async () => {
    await replicas.stop(0, 10_000);
    replicas.flags = flags;
    for (const i of [0, 1]) await replicas.launch(i);
  });
  const gatesOfNewPod = async () => (await dryRun(ns, PODS, barePod("probe"))).body.spec.readinessGates;
  async function restartWith(gates) {
    await Promise.all([0, 1].map((i) => replicas.stop(i, 10_000)));
    replicas.flags = [`--feature-gates=${gates}`];
    await replicas.serveFrom(0);
    await replicas.launch(0);
  }
  await ns.create(BUDGETS, budget({ ...target(), maxUnavailable: 1 }));
  expect(await gatesOfNewPod()).toBeUndefined();
  await restartWith("KruisePodReadinessGate=true");
  await eventually(async () => expect(await gatesOfNewPod()).toEqual([{ conditionType: "KruisePodReady" }]));
  await restartWith("KruisePodReadinessGate=true,PodWebhook=false");
  await eventually(async () => expect([await gatesOfNewPod(), await entries(ns)]).toEqual([undefined, []]));
  await expect(ns.patch(BUDGETS, "web", { spec: { maxUnavailable: 2 } })).rejects.toMatchObject({ code: 400 });
});
