/** Examples in the spellings of OpenKruise's early releases, under the gates that the chart installs. */

import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { parse } from "yaml";
import { BUDGET_ALIASES, BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { EPHEMERAL_JOBS } from "#api/ephemeral-job/schema";
import { parseGates } from "#api/gates";
import { IMAGE_PULL_JOBS } from "#api/images/schema";
import { POD_STATES } from "#api/persistent-pod-state/schema";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { CONFIG_MAPS, CRDS, DEPLOYMENTS, NAMESPACES, PODS, resource } from "#kube/resource";
import { startDashboard } from "../../support/browser.ts";
import { condition, eventually, imageOf, isReady, ownSandboxTest, stateOf } from "../../support/cluster.ts";
import { signIn } from "../../support/dashboard-client.ts";
import { handle } from "../../support/kinds/advanced.ts";
import { ephemeralJob } from "../../support/kinds/ephemeral-job.ts";
import { serving, withPrometheus } from "../../support/kinds/gate-metrics.ts";
import { addProvider } from "../../support/kinds/gate-providers.ts";
import { addGate, rolledBack } from "../../support/kinds/gates.ts";
import {
  barePod,
  budgetReaches,
  dryRun,
  readyPods,
  target,
  tryDelete,
  tryEvict,
} from "../../support/kinds/protection.ts";
import { deploy, podsAre, staged } from "../../support/kinds/rollout.ts";
import { imagesOf, sidecarsReach } from "../../support/kinds/sidecarset.ts";
import { COST, podsReach, spreadSettles } from "../../support/kinds/topology.ts";
import { succeeds, trimtab } from "../../support/run.ts";

const { featureGates } = parse(readFileSync("chart/values.yaml", "utf8"));
// The two further gates guard updates of pods, and pull a DaemonSet's images ahead.
const gates = parseGates(`${featureGates},PodUnavailableBudgetUpdateGate=true,PreDownloadImageForDaemonSetUpdate=true`);
const settings = Object.entries(gates).map(([name, on]) => `${name}=${on}`);
const alone = ownSandboxTest([`--feature-gates=${settings.join()}`]);
const test = alone.concurrent;
const metrics = withPrometheus();

const apply = (ns, name, ...flags) => ns.kubectl(["apply", "-f", `examples/${name}.yaml`, ...flags]);
const parked = (name, labels) => barePod(name, labels, { schedulerName: "none" });

test("100 replicas with scaleStrategy.maxUnavailable 10% never have more than 10 pods unavailable", async ({ ns }) => {
  const states = await ns.record();
  await apply(ns, "statefulset-scale-out");
  await eventually(async () => expect((await states()).at(-1).filter(isReady)).toHaveLength(100));
  const most = Math.max(...(await states()).map((pods) => pods.filter((pod) => !isReady(pod)).length));
  expect(most).toBeLessThanOrEqual(10);
  expect(most).toBeGreaterThan(1);
});

test("disable-cascading-deletion keeps a CRD, a namespace and workloads while something depends on them", async ({
  ns,
}) => {
  const namespace = "billing";
  await apply(ns, "deletion-protection-cascading", `--namespace=${namespace}`);
  const INVOICES = resource("billing.example.com/v1", "Invoice", "invoices");
  const invoice = await eventually(() =>
    ns.create(INVOICES, { apiVersion: "billing.example.com/v1", kind: "Invoice", metadata: { name: "one" } }),
  );
  const pods = (count) => eventually(async () => expect(await ns.client.list(PODS, { namespace })).toHaveLength(count));
  await pods(2);
  const guarded = [
    [DEPLOYMENTS, { namespace, name: "ledger" }],
    [CLONESETS, { namespace, name: "mailer" }],
    [CRDS, { name: "invoices.billing.example.com" }],
    [NAMESPACES, { name: namespace }],
  ] as const;
  const codes = () =>
    Promise.all(guarded.map(async ([of, metadata]) => (await tryDelete(ns, { metadata }, of, { dryRun: "All" })).code));
  expect(await codes()).toEqual([403, 403, 403, 403]);
  for (const [of, address] of guarded.slice(0, 2)) await ns.client.patch(of, address, { spec: { replicas: 0 } });
  await tryDelete(ns, invoice, INVOICES);
  await pods(0);
  await eventually(async () => expect(await codes()).toEqual([200, 200, 200, 200]));
});

/** Takes this many pods down for good, and expects a deletion, an eviction and an update of the next to be refused. */
async function expectRoomFor(ns, room, pods, name) {
  await budgetReaches(ns, { totalReplicas: pods.length, unavailableAllowed: room }, name);
  for (const pod of pods.slice(0, room)) await ns.label(pod, { "unavailable-pod.kruise.io/maintenance": "true" });
  const next = pods[room];
  expect([(await tryDelete(ns, next)).code, (await tryEvict(ns, next)).code]).toEqual([403, 429]);
  const change = [{ op: "add", path: "/spec/containers/0/image", value: "web:v2" }];
  await expect(ns.patch(PODS, next.metadata.name, change, { type: "json" })).rejects.toThrow("cannot update pod");
}

test("a v1alpha1 budget guards a CloneSet that it names by a bare group", async ({ ns }) => {
  await apply(ns, "budget-cloneset");
  await expectRoomFor(ns, 1, await readyPods(ns, 5, "app=search"), "search");
});

test("a budget written under apps.kruise.io owns a real one and mirrors its status", async ({ ns }) => {
  const name = "checkout";
  await apply(ns, "budget-alias");
  await expectRoomFor(ns, 2, await readyPods(ns, 4, `app=${name}`), name);
  await budgetReaches(ns, { totalReplicas: 4, unavailableAllowed: 0 }, name, BUDGET_ALIASES);
  for (const short of ["pub", "podunavailablebudgets", "podunavailablebudget"])
    expect(await ns.kubectl(["get", short, "-o", "name"])).toBe(`podunavailablebudget.policy.kruise.io/${name}\n`);
  await ns.patch(BUDGET_ALIASES, name, { spec: { maxUnavailable: 3 } });
  await budgetReaches(ns, { unavailableAllowed: 1 }, name, BUDGET_ALIASES);
  await tryDelete(ns, await ns.get(BUDGET_ALIASES, name), BUDGET_ALIASES);
  await eventually(async () => expect(await ns.list(BUDGETS)).toEqual([]));
});

test("a Deployment's annotations generate a budget that guards it", async ({ ns }) => {
  await apply(ns, "generated-budgets");
  await expectRoomFor(ns, 1, await readyPods(ns, 5), "web-deployment");
  expect((await ns.get({ ...BUDGETS, version: "v1alpha1" }, "web-deployment")).spec).toEqual({
    ...target(),
    maxUnavailable: "20%",
  });
  expect(await ns.kubectl(["get", "pdb", "-o", "jsonpath={..spec.maxUnavailable}"])).toBe("25%");
});

test("v1alpha1 spreads fill the first zone to a number and to a percentage, and scale in from the second", async ({
  ns,
}) => {
  const where = ({ metadata, spec }) => `${metadata.labels.app} ${spec.nodeName}`;
  await apply(ns, "workload-spread-zones");
  await podsReach(ns, { "front node-3": 1, "front node-2": 3, "back node-3": 2, "back node-2": 2 }, where);
  // Before that, ReplicaSets heed no deletion costs.
  if (ns.server.minor < 22) return;
  await spreadSettles(ns, [1, 3], "front");
  await eventually(async () =>
    expect((await readyPods(ns, 4, "app=front")).filter(({ metadata }) => metadata.annotations[COST])).toHaveLength(4),
  );
  await ns.patch(DEPLOYMENTS, "front", { spec: { replicas: 2 } });
  await podsReach(ns, { "front node-3": 1, "front node-2": 1, "back node-3": 2, "back node-2": 2 }, where);
});

test("a probe in the short forms sets a label, a cost and a condition", async ({ ns }) => {
  await apply(ns, "probe-marker-script");
  const marks = (pod) => {
    const { labels, annotations } = pod.metadata;
    const status = condition(pod, "example.com/drained")?.status;
    return [labels["example.com/drained"], annotations?.[COST], status, annotations?.podConditionType].join();
  };
  const [{ metadata }] = await podsReach(ns, { "true,-50,True,": 1 }, marks);
  await ns.patch(PODS, metadata.name, { metadata: { annotations: { "sandbox.trimtab.io/failing-probes": "all" } } });
  await podsReach(ns, { "false,50,False,": 1 }, marks);
});

test("a pin by version or by revision gives new pods the earlier sidecar, and status lists the versions", async ({
  ns,
}) => {
  const draft = (name) => barePod(name, { traces: "collect" });
  const injected = async (namespace = "default") =>
    imagesOf((await dryRun(ns, PODS, draft("new"), namespace)).body).tracer;
  await apply(ns, "sidecarset-pin/1-stable");
  for (const name of ["a", "b", "c", "d", "e"])
    await ns.create(PODS, { ...draft(name), metadata: { ...draft(name).metadata, namespace: "default" } });
  await sidecarsReach(ns, { updatedReadyPods: 5 }, "tracer");
  expect(await injected(ns.name)).toBeUndefined();
  for (const step of ["2-by-version", "3-by-revision"]) {
    await apply(ns, `sidecarset-pin/${step}`);
    expect((await sidecarsReach(ns, { matchedPods: 5, updatedPods: 1 }, "tracer")).spec.customVersion).toBe("trial");
    expect(await injected()).toBe("busybox:1.36");
  }
  const shown = await succeeds(trimtab(["status", "sidecarset/tracer", `--kubeconfig=${ns.layout.kubeconfig}`]));
  expect(shown).toMatch(/trial +update +1 +busybox:1.37.*\n.*stable +old, pinned +4 +busybox:1.36/);
  expect(shown).toContain("default/a");
  await ns.client.patch(SIDECARSETS, { name: "tracer" }, { spec: { injectionStrategy: null } });
  await eventually(async () => expect(await injected()).toBe("busybox:1.37"));
});

test("a sidecar's annotations are merged and overwritten at injection, and again only with an upgrade", async ({
  ns,
}) => {
  const ports = async () => JSON.parse((await ns.get(PODS, "portal")).metadata.annotations["example.com/ports"]);
  const edit = async (path, value) => {
    await ns.client.patch(SIDECARSETS, { name: "edge" }, [{ op: "add", path, value }], { type: "json" });
    await sidecarsReach(ns, { updatedReadyPods: 1 }, "edge");
  };
  await apply(ns, "sidecarset-annotations");
  await sidecarsReach(ns, { updatedReadyPods: 1 }, "edge");
  expect(Object.keys((await ns.get(CONFIG_MAPS, "portal-barrier")).data)).toHaveLength(2);
  await edit("/spec/patchPodMetadata/0/annotations", { "example.com/ports": '{"edge": 15002}' });
  expect(await ports()).toEqual({ app: 80, edge: 15_001 });
  await edit("/spec/containers/0/image", "busybox:1.37");
  expect(await ports()).toEqual({ app: 80, edge: 15_002 });
});

test("a sidecar's CPU limit follows the containers that its expression names", async ({ ns }) => {
  await apply(ns, "sidecarset-resources");
  const given = (limits) => {
    const containers = Object.entries(limits).map(([name, cpu]) => ({
      name,
      image: "web:v1",
      resources: { limits: { cpu } },
    }));
    return dryRun(ns, PODS, barePod("web", { meter: "inject" }, { containers }));
  };
  for (const [each, cpu] of [
    ["100m", "200m"],
    ["1", "500m"],
    ["8", "1500m"],
  ]) {
    const { body } = await given({ "app-a": each, "app-b": each, other: "4" });
    expect(body.spec.containers[0].resources).toEqual({
      limits: { cpu, memory: "96Mi" },
      requests: { cpu: "20m", memory: "48Mi" },
    });
  }
  expect((await given({ other: "4" })).body.message).toContain("^app-.*$");
});

test("a v1alpha1 DaemonSet's new image is pulled ahead on each node, two at a time", async ({ ns }) => {
  await apply(ns, "daemonset-pre-download");
  const set = handle(ns, ADVANCED_DAEMON_SETS, "exporter");
  await set.reaches({ numberAvailable: 3 });
  await set.image("nginx:1.28");
  await eventually(async () =>
    expect(await ns.list(IMAGE_PULL_JOBS)).toMatchObject([
      { spec: { image: "nginx:1.28", parallelism: 2 }, status: { succeeded: 3 } },
    ]),
  );
  expect((await ns.pods()).map(imageOf)).toEqual(Array(3).fill("nginx:1.27"));
});

test("a CloneSet's label leaves a pod at the preDelete hook out of its replicas", async ({ ns }) => {
  await apply(ns, "cloneset-replace-early");
  const [pod] = await podsReach(ns, { Normal: 2 }, stateOf);
  await ns.label(pod, { "apps.kruise.io/specified-delete": "true" });
  await podsReach(ns, { Normal: 2, PreparingDelete: 1 }, stateOf);
});

test("a pod returns to its zone, and then runs an EphemeralJob", async ({ ns }) => {
  await apply(ns, "persistent-pod-state");
  await handle(ns, POD_STATES, "cache").reaches({ podStates: { "cache-0": {}, "cache-1": {} } });
  // kubectl can take the replacement, which has the same name, for the pod that it waits for.
  await ns.kubectl(["delete", "pod/cache-1", "--wait=false"]);
  await eventually(async () =>
    expect((await ns.get(PODS, "cache-1")).spec.nodeSelector).toHaveProperty(["topology.kubernetes.io/zone"]),
  );
  if (!ns.server.ephemeralContainers) return;
  await ns.create(EPHEMERAL_JOBS, ephemeralJob({ selector: { matchLabels: { app: "cache" } }, parallelism: 2 }));
  await handle(ns, EPHEMERAL_JOBS).reaches({ phase: "Succeeded" });
});

test("a ResourceDistribution is refused, and the manager may not write Secrets", async ({ ns }) => {
  const { stderr } = await ns.tryKubectl(["apply", "-f", "examples/resource-distribution.yaml"]);
  expect(stderr).toMatch(/\(Forbidden\).*the ResourceDistributionGate gate is off/);
  expect(await ns.kubectl(["get", "distributor", "-oname"])).toBe("");
  for (const verb of ["create", "watch"]) {
    const question = ["auth", "can-i", "--as=system:serviceaccount:kruise-system:kruise-manager", verb, "secrets"];
    expect((await ns.tryKubectl(question)).stdout.trim()).toBe("no");
  }
});

test("the dashboard lists a release that waits, forecasts its approval and approves it", async ({ ns }) => {
  await staged(ns, [1, "100%"]);
  const ask = await signIn((await startDashboard(ns)).address);
  const read = async (...request) => (await ask(...request)).json();
  await deploy(ns, "v2");
  await eventually(async () => {
    const { row, seen } = await read(`/api/release?namespace=${ns.name}&name=web`);
    expect([row.attention, (await read("/api/overview")).rows]).toEqual(["waiting", [row]]);
    const request = { target: { kind: "rollout", namespace: ns.name, name: "web" }, action: "approve", seen };
    expect(JSON.stringify(await read("/api/forecast", request))).toContain("up to 4 new pods");
    expect((await read("/api/actions", request)).message).toContain("is approved");
  });
  await podsAre(ns, { v2: 4 });
});

test("a Deployment's version with more errors than the stable one is rolled back", async ({ ns }) => {
  await metrics.follow(ns, serving({ v1: 1, v2: 3 }));
  await addProvider(ns, "prometheus", { type: "Prometheus", url: metrics.url, lag: "1s" });
  await staged(ns, [1, "100%"]);
  const compare = { bad: 'http_requests_total{$pods, code=~"5.."}', total: "http_requests_total{$pods}" };
  await addGate(ns, { checks: [{ name: "errors", compare }] });
  await deploy(ns, "v2");
  await rolledBack(ns, "WorseThanStable");
  await podsAre(ns, { v1: 4 });
});

// Not beside other tests, because it limits the whole cluster.
alone("flow control refuses the deletion after its limit, except for whitelisted pods", async ({ ns }) => {
  const [last, ...first] = await Promise.all(Array.from({ length: 21 }, (_, i) => ns.create(PODS, parked(`pod-${i}`))));
  const disposable = await ns.create(PODS, parked("disposable", { "example.com/disposable": "true" }));
  await apply(ns, "flow-control");
  for (const pod of first) expect((await tryDelete(ns, pod)).code).toBe(200);
  expect(await tryDelete(ns, last)).toMatchObject({
    code: 429,
    body: { message: expect.stringContaining("20 of 20 deletions in 15m") },
  });
  const ask = await signIn((await startDashboard(ns)).address);
  expect((await (await ask("/api/protection")).json()).flowControls.value).toMatchObject([
    {
      allowed: 0,
      reopens: expect.any(String),
      rules: expect.arrayContaining([{ interval: "15m", limit: 20, used: 20 }]),
    },
  ]);
  expect((await tryDelete(ns, disposable)).code).toBe(200);
  await ns.kubectl(["delete", "-f", "examples/flow-control.yaml"]);
  await eventually(async () => expect((await tryDelete(ns, last)).code).toBe(200));
});
