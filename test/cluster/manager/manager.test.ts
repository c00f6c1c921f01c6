import { readFile } from "node:fs/promises";
import { expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { parseGates } from "#api/gates";
import { Client } from "#kube/client/client";
import { CRDS, LEASES, PODS, REVISIONS, resource } from "#kube/resource";
import { FEATURES } from "#manager/features";
import { NAMES } from "#manager/names";
import { runControllers } from "#manager/process/replica";
import { Cache } from "#runtime/cache/cache";
import { Metrics } from "#runtime/telemetry/metrics";
import { stop } from "#sandbox/processes";
import { eventually, freshSandboxTest, host, imageOf, names, uids } from "../../support/cluster.ts";
import {
  afterFullPasses,
  cloneSet,
  converged,
  editSet,
  running,
  setRolling,
  statusReaches,
} from "../../support/kinds/cloneset.ts";
import { budget, budgetReaches, tryDelete } from "../../support/kinds/protection.ts";
import { relaunchManager, restartManager, served, untilReady } from "../../support/manager.ts";
import { start, succeeds, TRIMTAB, trimtab } from "../../support/run.ts";
import { ask } from "../../support/why.ts";

const test = freshSandboxTest();
const CLUSTER_ROLES = resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", "Cluster");
const lease = (ns) => ns.client.get(LEASES, { namespace: "kruise-system", name: "kruise-manager" });

/** Runs `work` while the manager serves webhooks but its controllers look elsewhere. */
async function withoutControllers(ns, work) {
  await restartManager(ns, ["--namespace=elsewhere"]);
  await work();
  await restartManager(ns);
}

/** Kubernetes' own controllers write to other resources at times of their own. */
const OURS = /kruise\.io"|"(pods|controllerrevisions|secrets|customresourcedefinitions|\w+webhookconfigurations)"/;

/** The API server's counters of writes to what the manager looks after. */
async function writes(ns) {
  const lines = (await ns.kubectl(["get", "--raw", "/metrics"])).split("\n");
  return lines.filter(
    (line) => /^apiserver_request_total\{.*verb="(POST|PUT|PATCH|APPLY|DELETE)"/.test(line) && OURS.test(line),
  );
}

async function leaseRenewals(ns, count) {
  const seen = new Set();
  await eventually(async () => expect(seen.add((await lease(ns)).spec.renewTime).size).toBeGreaterThan(count));
}

test("an idle cluster gets no writes but the lease, even from a restarted manager", async ({ ns }) => {
  await running(ns, { progressDeadlineSeconds: 600 });
  // The pods get their last writes after the set counts them as available.
  const atRest = await eventually(async () => {
    const before = await writes(ns);
    await leaseRenewals(ns, 2);
    expect(await writes(ns)).toEqual(before);
    return before;
  });
  expect(atRest.join()).toContain('resource="pods"');
  await restartManager(ns);
  await leaseRenewals(ns, 3);
  expect(await writes(ns)).toEqual(atRest);
});

test("it serves health and metrics, and logs JSON lines with no refusal by RBAC", async ({ ns }) => {
  await running(ns);
  expect(await served(ns, "health", "/healthz")).toBe("ok");
  const metrics = await served(ns, "metrics", "/metrics");
  expect(metrics).toContain("kruise_manager_is_leader 1");
  expect(metrics).toContain('controller_runtime_reconcile_total{controller="cloneset-controller",result="success"}');
  expect(metrics).toContain(
    'controller_runtime_webhook_requests_total{webhook="/mutate-apps-kruise-io-cloneset",code="200"}',
  );
  const log = (await readFile(ns.layout.log("manager"), "utf8"))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(log.map(({ msg }) => msg)).toContain("became the leader");
  expect(log.filter(({ error }) => /forbidden/.test(error))).toEqual([]);
  const asManager = ["auth", "can-i", "--as=system:serviceaccount:kruise-system:kruise-manager"];
  expect((await ns.tryKubectl([...asManager, "delete", "nodes"])).stdout.trim()).toBe("no");
});

test("OpenKruise's revisions and pods, in mid-update, are taken over with no restart and no new revision", async ({
  ns,
}) => {
  let before;
  await withoutControllers(ns, async () => {
    const container = {
      resources: { limits: { cpu: "0.5" } },
      env: [{ name: "EMPTY", value: "" }],
      fieldOfTheFuture: true,
    };
    const set = await ns.create(
      CLONESETS,
      cloneSet({ rolling: { partition: 2 }, container: { ...container, image: "web:v2" } }),
    );
    const ownerReferences = [
      { apiVersion: "apps.kruise.io/v1alpha1", kind: "CloneSet", name: "web", uid: set.metadata.uid, controller: true },
    ];
    const templateOf = (image) => {
      const { fieldOfTheFuture: _, ...typed } = set.spec.template.spec.containers[0];
      const spec = { ...set.spec.template.spec, containers: [{ ...typed, image, env: [{ name: "EMPTY" }] }] };
      return { $patch: "replace", metadata: { creationTimestamp: null, labels: { app: "web" } }, spec };
    };
    for (const [revision, hash, image] of [
      [1, "old111", "web:v1"],
      [2, "new222", "web:v2"],
    ]) {
      const metadata = {
        name: `web-${hash}`,
        labels: { app: "web", "controller.kubernetes.io/hash": hash },
        ownerReferences,
      };
      await ns.create(REVISIONS, { metadata, revision, data: { spec: { template: templateOf(image) } } });
    }
    const state = JSON.stringify({
      revision: "web-new222",
      updateTimestamp: "2026-01-01T00:00:00Z",
      lastContainerStatuses: { app: { imageID: "before" } },
    });
    for (const [id, hash, image] of [
      ["a", "old111", "web:v1"],
      ["b", "old111", "web:v1"],
      ["c", "new222", "web:v2"],
    ]) {
      const updating = hash === "new222";
      const labels = {
        app: "web",
        "controller-revision-hash": `web-${hash}`,
        "lifecycle.apps.kruise.io/state": updating ? "Updating" : "Normal",
      };
      const annotations = updating ? { "apps.kruise.io/inplace-update-state": state } : {};
      const spec = { ...templateOf(image).spec, readinessGates: [{ conditionType: "InPlaceUpdateReady" }] };
      await ns.create(PODS, { metadata: { name: `web-${id}`, labels, annotations, ownerReferences }, spec });
    }
    const counters = {
      replicas: 3,
      readyReplicas: 2,
      availableReplicas: 2,
      updatedReplicas: 1,
      updatedReadyReplicas: 0,
    };
    const status = { ...counters, observedGeneration: 1, currentRevision: "web-old111", updateRevision: "web-new222" };
    await ns.patch(CLONESETS, "web", { status }, { subresource: "status" });
    before = await ns.pods();
  });
  await statusReaches(ns, { availableReplicas: 3 });
  await afterFullPasses(ns);
  await statusReaches(ns, { updatedReplicas: 1, currentRevision: "web-old111", updateRevision: "web-new222" });
  const summary = (pod) => [pod.metadata.uid, imageOf(pod), pod.status.containerStatuses?.[0].restartCount ?? 0];
  expect((await ns.pods()).map(summary)).toEqual(before.map(summary));
  await setRolling(ns, { partition: 0 });
  expect(uids(await converged(ns))).toEqual(uids(before));
  expect(names(await ns.list(REVISIONS))).toEqual(["web-new222", "web-old111"]);
});

test("when the watch never delivers a deletion, the controller reads again and carries on", async ({ ns }) => {
  await withoutControllers(ns, async () => {
    const isLost = ({ type, object }) =>
      object.kind === "Pod" && (type === "DELETED" || object.metadata.deletionTimestamp);
    const lossy = {
      send: (request, signal) => ns.http.send(request, signal),
      stream: (request, onLine, signal) => ns.http.stream(request, (line) => isLost(line) || onLine(line), signal),
    };
    const client = new Client(lossy, host.clock);
    const { signal } = ns.lifetime;
    const settings = { gates: parseGates(""), flags: {}, server: ns.server };
    const runtime = { host, client, cache: new Cache(client, host, signal, ns.name), metrics: new Metrics(), settings };
    const features = FEATURES.filter(({ kinds }) => kinds?.[0].resource === CLONESETS);
    const stopped = runControllers(features, runtime, undefined, signal);
    await running(ns);
    await editSet(ns, { replicas: 2 });
    expect(await converged(ns)).toHaveLength(2);
    expect(await runtime.metrics.registry.metrics()).toContain(
      `cloneset_scale_expectation_leakage{namespace="${ns.name}",name="web"} 1`,
    );
    ns.lifetime.abort();
    await stopped;
  });
});

test("trimtab manifests is accepted by the server", async ({ ns }) => {
  const crds = await succeeds(trimtab(["manifests", "--crds"]));
  expect(new Set(crds.match(/^kind: .*/gm))).toEqual(new Set(["kind: CustomResourceDefinition"]));
  const all = await succeeds(trimtab(["manifests", "--image=trimtab:v1", `--kubernetes-version=1.${ns.server.minor}`]));
  const { stdout, stderr } = await ns.tryKubectl(["create", "--namespace=", "-f", "-"], all);
  expect(stdout).toContain("deployment.apps/kruise-controller-manager created");
  expect(
    stderr
      .trim()
      .split("\n")
      .filter((line) => !line.includes("already exists")),
  ).toEqual([]);
});

test("a manager outside the cluster installs itself, takes the released lease, and ends cleanly", async ({ ns }) => {
  const { layout } = ns;
  const first = (await lease(ns)).spec.holderIdentity;
  await stop(layout, "manager", 10_000);
  expect((await lease(ns)).spec.holderIdentity ?? "").toBe("");
  await ns.kubectl(["delete", "validatingwebhookconfiguration", "kruise-validating-webhook-configuration"]);
  const ports = ["--webhook-port=0", "--metrics-addr=0", "--health-probe-addr=0"];
  const flags = [
    `--kubeconfig=${layout.kubeconfig}`,
    "--webhook-host=127.0.0.1",
    "--install",
    `--webhook-cert-dir=${layout.state("outside")}`,
  ];
  const manager = start(process.execPath, [TRIMTAB, "manager", ...flags, ...ports]);
  try {
    await eventually(() => expect(manager.output.stderr).toContain("controller started"));
    expect((await lease(ns)).spec.holderIdentity).not.toBe(first);
    await eventually(() =>
      expect(ns.create(CLONESETS, cloneSet({ name: "bad", selector: {} }))).rejects.toThrow("spec.selector"),
    );
    expect(await running(ns)).toHaveLength(3);
  } finally {
    manager.child.kill("SIGTERM");
  }
  expect((await manager.ended).code).toBe(0);
});

test("a missing CRD and a denied permission each turn off one feature, and health and doctor say which", async ({
  ns,
}) => {
  const role = { name: NAMES.role };
  const { rules } = await ns.client.get(CLUSTER_ROLES, role);
  const denied = "poddeletionflowcontrols";
  const without = rules.map((rule) => ({ ...rule, resources: rule.resources.filter((name) => name !== denied) }));
  const crd = await ns.client.get(CRDS, { name: "workloadspreads.apps.kruise.io" });
  await ns.kubectl(["delete", "crd", crd.metadata.name]);
  await ns.client.patch(CLUSTER_ROLES, role, { rules: without.filter(({ resources }) => resources.length > 0) });
  await relaunchManager(ns);
  const outages = [
    "the CRD workloadspreads.apps.kruise.io is not installed (off: WorkloadSpread)",
    "the manager may not list and watch poddeletionflowcontrols.policy.kruise.io (off: PodDeletionFlowControl)",
  ];
  await eventually(async () => expect(await served(ns, "health", "/readyz")).toBe(["ok", ...outages].join("\n")));
  expect(await served(ns, "metrics", "/metrics")).toContain("\ntrimtab_outages 2\n");

  const [pod] = await running(ns);
  await ns.create(BUDGETS, budget({ selector: { matchLabels: { app: "web" } }, maxUnavailable: 1 }));
  await budgetReaches(ns, { unavailableAllowed: 1 });
  expect((await tryDelete(ns, pod)).code).toBe(200);
  await ns.patch(BUDGETS, "web", { spec: { maxUnavailable: 0 } });
  await budgetReaches(ns, { currentAvailable: 3, unavailableAllowed: 0 });
  expect((await tryDelete(ns, (await converged(ns))[0])).body.message).toContain("PodUnavailableBudget");
  await eventually(async () => {
    const { code, stdout } = await trimtab(["doctor", `--kubeconfig=${ns.layout.kubeconfig}`]);
    expect([code, outages.filter((outage) => stdout.replace(/\s+/g, " ").includes(outage))]).toEqual([2, outages]);
  });

  expect((await ask(ns, CLONESETS)).warnings).toEqual(outages);

  await ns.client.patch(CLUSTER_ROLES, role, { rules });
  await ns.client.create(CRDS, { metadata: { name: crd.metadata.name }, spec: crd.spec });
  await untilReady(ns);
});
