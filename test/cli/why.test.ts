import { describe, expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { IMAGE_PULL_JOBS } from "#api/images/schema";
import { ROLLOUTS } from "#api/rollout/schema";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { KINDS } from "#inspect/catalog";
import { DEPLOYMENTS, PODS, resource } from "#kube/resource";
import { eventually, isReady, clusterTest as test } from "../support/cluster.ts";
import { daemonSet, handle, statefulSet } from "../support/kinds/advanced.ts";
import { cloneSet, editSet, running, setImage, setRolling } from "../support/kinds/cloneset.ts";
import { barePod, budget, budgetReaches, deployed, HELD, readyPods, target } from "../support/kinds/protection.ts";
import { createSet, setSidecar } from "../support/kinds/sidecarset.ts";
import { trimtab } from "../support/run.ts";
import { ask, chains, explains } from "../support/why.ts";

const QUOTAS = resource("v1", "ResourceQuota", "resourcequotas");
const kindNamed = (name) => KINDS.find((kind) => kind.resource.kind === name).resource;
const create = (ns, kind, spec) => ns.create(kindNamed(kind), { metadata: { name: "web" }, spec });
const fresh = (ns, options) => ns.create(CLONESETS, cloneSet({ replicas: 1, ...options }));
const setBudget = (ns, maxUnavailable) =>
  ns.create(BUDGETS, budget({ ...target("CloneSet", "apps.kruise.io/v1beta1"), maxUnavailable }));

async function release(ns, image) {
  await deployed(ns);
  await create(ns, "Rollout", {
    workloadRef: target().targetRef,
    strategy: { canary: { steps: [{ replicas: 1 }, { replicas: "100%" }] } },
  });
  await eventually(async () => expect((await ns.get(ROLLOUTS, "web")).status?.phase).toBe("Healthy"));
  await handle(ns, DEPLOYMENTS).image(image);
}

describe.concurrent("trimtab why names the true cause of", () => {
  test("an update to an image that does not pull, also on the command line", async ({ ns }) => {
    await running(ns);
    expect((await ask(ns, CLONESETS)).causes).toEqual([]);
    await setImage(ns, "web:missing");
    await explains(
      ns,
      CLONESETS,
      "CloneSet:UpdateLimited > Pod:Restarting > Pod:ImagePullBackOff",
      "cannot pull web:missing",
    );
    const { code, stdout } = await trimtab([
      "why",
      "clone/web",
      `--kubeconfig=${ns.layout.kubeconfig}`,
      `-n=${ns.name}`,
    ]);
    expect([code, stdout]).toEqual([
      2,
      expect.stringMatching(/maxUnavailable \(1\) \(for \d+.\)\n {2}└ Pod .*\n.*\n +To unblock: correct the image/),
    ]);
  });

  test("a budget that a broken pod has used up", async ({ ns }) => {
    const [pod] = await running(ns, { rolling: { maxUnavailable: 3 } });
    await setBudget(ns, 1);
    await budgetReaches(ns, { unavailableAllowed: 1 });
    await eventually(async () =>
      expect((await ns.pods()).map(({ metadata }) => metadata.annotations["pub.kruise.io/related-pub"])).toEqual([
        "web",
        "web",
        "web",
      ]),
    );
    await setImage(ns, "web:missing");
    const root = "PodUnavailableBudget:Exhausted > Pod:Restarting > Pod:ImagePullBackOff";
    await explains(ns, CLONESETS, `CloneSet:BudgetExhausted > ${root}`);
    const healthy = (await ns.pods()).find(isReady) ?? pod;
    expect(chains([(await ask(ns, PODS, healthy.metadata.name)).pod.undeletable])).toMatchObject([
      { path: `Pod:Refused > ${root}` },
    ]);
  });

  test("a budget that never allows anything", async ({ ns }) => {
    await running(ns, { replicas: 1 });
    await setBudget(ns, 0);
    await explains(ns, BUDGETS, "PodUnavailableBudget:NoRoom");
  });

  test.for([
    ["a crash loop", { container: { image: "web:broken" } }, "Pod:CrashLoopBackOff", "exits with code 1"],
    ["a pod that fits no node", { pod: { nodeSelector: { pool: "none" } } }, "Pod:Unschedulable", "didn't match"],
    [
      "a readiness probe",
      { container: { readinessProbe: { tcpSocket: { port: 80 }, initialDelaySeconds: 9000 } } },
      "Pod:NotReady",
      "app",
    ],
    ["another controller's gate", { pod: HELD }, "Pod:ReadinessGate", "example.com/open"],
    ["minReadySeconds", { minReadySeconds: 9000 }, "Pod:MinReadySeconds", "counts as available"],
    [
      "a preNormal hook",
      { lifecycle: { preNormal: { labelsHandler: { warm: "yes" } } } },
      "Pod:WaitingForHook",
      "warm=yes to be added",
    ],
    ["a missing service account", { pod: { serviceAccountName: "nobody" } }, "CloneSet:Refused", '"nobody" not found'],
  ])("%s", async ([, options, path, message], { ns }) => {
    await fresh(ns, options);
    await explains(ns, CLONESETS, path, message);
  });

  test("a quota", async ({ ns }) => {
    await ns.create(QUOTAS, { metadata: { name: "small" }, spec: { hard: { pods: "0" } } });
    await fresh(ns);
    await explains(ns, CLONESETS, "CloneSet:Refused", "exceeded quota: small");
  });

  test("a pause, and then a partition", async ({ ns }) => {
    await running(ns, { replicas: 2, rolling: { paused: true, partition: 1 } });
    await setImage(ns, "web:v2");
    await explains(ns, CLONESETS, "CloneSet:Paused");
    await setRolling(ns, { paused: false });
    await explains(ns, CLONESETS, "CloneSet:Partition", "keeps 1 pod on");
  });

  test("a preDelete hook", async ({ ns }) => {
    await running(ns, {
      replicas: 1,
      labels: { drain: "yes" },
      lifecycle: { preDelete: { labelsHandler: { drain: "yes" } } },
    });
    await editSet(ns, { replicas: 0 });
    await explains(ns, CLONESETS, "Pod:WaitingForHook", "preDelete hook for drain=yes to be removed");
  });

  test("a finalizer on a pod", async ({ ns }) => {
    const { spec } = barePod("web");
    await ns.client.delete(
      PODS,
      await ns.create(PODS, { metadata: { name: "web", finalizers: ["example.com/keep"] }, spec }),
    );
    await explains(ns, PODS, "Pod:Finalizer", "example.com/keep");
  });

  test("a StatefulSet whose first pod is broken", async ({ ns }) => {
    await ns.create(ADVANCED_STATEFUL_SETS, statefulSet({ container: { image: "web:broken" } }));
    await explains(ns, ADVANCED_STATEFUL_SETS, "StatefulSet:WaitingInOrder > Pod:CrashLoopBackOff");
  });

  test("a DaemonSet's update that stops at its first node", async ({ ns }) => {
    await ns.create(ADVANCED_DAEMON_SETS, daemonSet());
    await readyPods(ns, 3);
    await handle(ns, ADVANCED_DAEMON_SETS).image("web:broken");
    await explains(ns, ADVANCED_DAEMON_SETS, "DaemonSet:UpdateLimited > Pod:CrashLoopBackOff");
  });

  test("a sidecar's upgrade, and of a pod's having or lacking sidecars", async ({ ns }) => {
    await ns.create(PODS, barePod("early", { app: "web" }));
    await ns.create(PODS, barePod("other", { app: "api" }));
    await createSet(ns);
    for (const name of ["a", "b"]) await ns.create(PODS, barePod(name, { app: "web" }));
    await readyPods(ns, 3);
    const account = async (name) => (await ask(ns, PODS, name)).pod.sidecars.find(({ set }) => set === ns.name);
    expect(await Promise.all(["a", "early", "other"].map(account))).toMatchObject([
      { injected: true },
      { injected: false, why: expect.stringContaining("older than the set") },
      { injected: false, why: expect.stringContaining("does not match the pod") },
    ]);
    await setSidecar(ns, { image: "log:missing" });
    await explains(
      ns,
      SIDECARSETS,
      "SidecarSet:MaxUnavailable > Pod:Restarting > Pod:ImagePullBackOff",
      "container log",
      ns.name,
    );
  });

  test("a Deployment that waits for approval", async ({ ns }) => {
    await release(ns, "web:v2");
    await explains(ns, DEPLOYMENTS, "Rollout:AwaitingApproval", "step 1 of 2");
  });

  test("a release whose canary is broken", async ({ ns }) => {
    await release(ns, "web:broken");
    await explains(ns, ROLLOUTS, "Rollout:StepUpgrade > Pod:CrashLoopBackOff");
  });

  test("a Rollout with no workload", async ({ ns }) => {
    await create(ns, "Rollout", {
      workloadRef: target().targetRef,
      strategy: { canary: { steps: [{ replicas: 1 }] } },
    });
    await explains(ns, ROLLOUTS, "Rollout:NoWorkload", "Deployment web does not exist");
  });

  test("a pull of an image that does not exist", async ({ ns }) => {
    await create(ns, "ImagePullJob", {
      image: `${ns.name}:missing`,
      selector: { names: ["node-1"] },
      pullPolicy: { backoffLimit: 0 },
    });
    await explains(ns, IMAGE_PULL_JOBS, "ImagePullJob:PullFailed", "node node-1 cannot pull");
  });

  test("a UnitedDeployment's subset with no node", async ({ ns }) => {
    const { selector, template } = cloneSet().spec;
    const nodeSelectorTerm = { matchExpressions: [{ key: "pool", operator: "In", values: ["none"] }] };
    const topology = { subsets: [{ name: "a", nodeSelectorTerm }] };
    await create(ns, "UnitedDeployment", {
      replicas: 1,
      selector,
      template: { cloneSetTemplate: { metadata: template.metadata, spec: { selector, template } } },
      topology,
    });
    await explains(ns, kindNamed("UnitedDeployment"), "Pod:Unschedulable");
  });

  test("a pod's subset", async ({ ns }) => {
    await create(ns, "WorkloadSpread", {
      ...target("CloneSet", "apps.kruise.io/v1beta1"),
      subsets: [{ name: "fixed", maxReplicas: 0 }, { name: "elastic" }],
    });
    const [pod] = await running(ns, { replicas: 1 });
    expect((await ask(ns, PODS, pod.metadata.name)).pod.subset).toBe(
      "it is in subset elastic of WorkloadSpread web: at its creation fixed had no room",
    );
  });
});
