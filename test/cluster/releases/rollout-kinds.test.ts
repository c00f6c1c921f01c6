import { expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { BATCH_RELEASES } from "#api/rollout/batch-release";
import { ROLLOUTS } from "#api/rollout/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { DAEMON_SETS, DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS } from "#kube/resource";
import { eventually, fewestReady } from "../../support/cluster.ts";
import { daemonSet, statefulSet } from "../../support/kinds/advanced.ts";
import { cloneSet } from "../../support/kinds/cloneset.ts";
import {
  approve,
  cli,
  deploy,
  deployment,
  mostOf,
  outcome,
  pausedAt,
  podsAre,
  podTemplate,
  releaseTest,
  rollout,
  rolloutReaches,
  staged,
  steer,
} from "../../support/kinds/rollout.ts";
import { succeeds } from "../../support/run.ts";

const test = releaseTest().concurrent;
const ALPHA = { ...ROLLOUTS, version: "v1alpha1" };
const native = (kind, spec) => ({
  apiVersion: "apps/v1",
  kind,
  metadata: { name: "web" },
  spec: { selector: { matchLabels: { app: "web" } }, template: podTemplate(), ...spec },
});
const KINDS = {
  CloneSet: [CLONESETS, cloneSet()],
  StatefulSet: [STATEFUL_SETS, native("StatefulSet", { replicas: 3, serviceName: "web" })],
  DaemonSet: [DAEMON_SETS, native("DaemonSet", {})],
  "Advanced StatefulSet": [ADVANCED_STATEFUL_SETS, statefulSet()],
  "Advanced DaemonSet": [ADVANCED_DAEMON_SETS, daemonSet({ rolling: { paused: false } })],
  "Recreate Deployment": [DEPLOYMENTS, deployment({ replicas: 3, strategy: { type: "Recreate" } })],
};
const batchesOf = (pods) => pods.map(({ metadata }) => metadata.labels["rollouts.kruise.io/rollout-batch-id"]).sort();

test.for(Object.keys(KINDS))(
  "a %s goes through its steps, starts over for a third version, and gets its strategy back",
  async (kind, { ns }) => {
    const [resource, workload] = KINDS[kind];
    const run = await staged(ns, [1, "60%", "100%"], workload, resource);
    const { labels } = (await ns.pods())[0].metadata;
    const first = (labels["controller-revision-hash"] ?? labels["pod-template-hash"]).split("-").at(-1);
    await ns.patch(resource, "web", { metadata: { labels: { "rollouts.kruise.io/rollout-id": "second" } } });
    await deploy(ns, "v2", resource);
    await pausedAt(ns, 1);
    await podsAre(ns, { v1: 2, v2: 1 });
    await ns.patch(resource, "web", {
      metadata: { labels: { "rollouts.kruise.io/rollout-id": "third" } },
      spec: { template: { spec: podTemplate("web:v3").spec } },
    });
    await eventually(async () => expect(mostOf(await run.pods(), "v3")).toBe(1));
    await approve(ns, 1);
    await pausedAt(ns, 2);
    expect([mostOf(await run.pods(), "v2"), mostOf(await run.pods(), "v3")]).toEqual([1, 2]);
    // This is what `rollout undo` goes back to.
    expect((await ns.get(ROLLOUTS, "web")).status.canaryStatus.stableRevision).toContain(first);
    await approve(ns, 2);
    expect(await outcome(ns, resource)).toBe(true);
    expect(batchesOf(await podsAre(ns, { v3: 3 }))).toEqual(["1", "2", "3"]);
    expect({ ...(await ns.get(resource, "web")).spec, template: undefined }).toEqual({
      ...run.spec,
      template: undefined,
    });
    expect(fewestReady(await run.pods())).toBe(2);
  },
);

test.for(Object.keys(KINDS))("a %s is rolled back at once, even while the Rollout is paused", async (kind, { ns }) => {
  const [resource, workload] = KINDS[kind];
  await staged(ns, [2, "100%"], workload, resource);
  await deploy(ns, "v2", resource);
  await pausedAt(ns, 1);
  await succeeds(cli(ns, "pause", "web"));
  await rolloutReaches(ns, {
    conditions: [
      { type: "Progressing", reason: "Paused" },
      { type: "Ready", reason: "Paused" },
    ],
  });
  await succeeds(cli(ns, "undo", "rollout/web"));
  expect(await outcome(ns, resource)).toBe(false);
  await podsAre(ns, { v1: 3 });
  expect(await cli(ns, "status", "web")).toMatchObject({ code: 1, stderr: expect.stringContaining("rolled back") });
});

test.for(["CloneSet", "StatefulSet", "Advanced StatefulSet"])(
  "a %s can be rolled back in batches",
  async (kind, { ns }) => {
    const [resource, workload] = KINDS[kind];
    await staged(ns, ["50%", "100%"], workload, resource);
    await ns.patch(ROLLOUTS, "web", { metadata: { annotations: { "rollouts.kruise.io/rollback-in-batch": "true" } } });
    await deploy(ns, "v2", resource);
    await pausedAt(ns, 1);
    await deploy(ns, "v1", resource);
    await rolloutReaches(ns, {
      currentStepState: "StepPaused",
      canaryStatus: { observedRolloutID: expect.stringMatching(/^rollback-/) },
    });
    await podsAre(ns, { v1: 2, v2: 1 });
    expect((await ns.get(BATCH_RELEASES, "web")).status.canaryStatus.noNeedUpdateReplicas).toBe(1);
    expect(await ns.pods("rollouts.kruise.io/no-need-update")).toHaveLength(1);
    await approve(ns, 1);
    await outcome(ns, resource);
    await podsAre(ns, { v1: 3 });
  },
);

test("a BatchRelease works without a Rollout", async ({ ns }) => {
  await ns.create(CLONESETS, cloneSet({ rolling: { partition: "100%" } }));
  await podsAre(ns, { v1: 3 });
  await deploy(ns, "v2", CLONESETS);
  const { workloadRef } = rollout([], CLONESETS).spec;
  const releasePlan = { batches: [{ canaryReplicas: 1 }, { canaryReplicas: 2 }], batchPartition: 1 };
  await ns.create(
    { ...BATCH_RELEASES, version: "v1alpha1" },
    {
      apiVersion: "rollouts.kruise.io/v1alpha1",
      kind: "BatchRelease",
      metadata: { name: "alone" },
      spec: { targetReference: { workloadRef }, releasePlan },
    },
  );
  await eventually(async () =>
    expect(await ns.kubectl(["get", "batchrelease", "alone", "--no-headers"])).toMatch(
      /CloneSet +Progressing +1 +Ready/,
    ),
  );
  await podsAre(ns, { v1: 1, v2: 2 });
  await ns.patch(BATCH_RELEASES, "alone", { spec: { releasePlan: { batchPartition: null } } });
  await podsAre(ns, { v2: 3 });
  await ns.kubectl(["delete", "batchrelease", "alone"]);
});

test("examples/rollout.yaml is followed and steered with trimtab rollout", async ({ ns }) => {
  await ns.kubectl(["apply", "-f", "examples/rollout.yaml"]);
  await podsAre(ns, { 1.26: 6 });
  expect(await succeeds(cli(ns, "status", "web"))).toContain("No release is under way");
  expect((await cli(ns, "approve", "web")).stderr).toContain("no step waiting for approval");
  await ns.kubectl(["set", "image", "deployment/web", "app=nginx:1.27"]);
  expect(await succeeds(cli(ns, "status", "web", "--until-approval"))).toContain(
    "▶ 1 pod, approve ── · 50% of pods, wait 5 s ── · 100% of pods",
  );
  expect(await cli(ns, "status", "web", "--timeout=200ms")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("timed out"),
  });
  await steer(ns, { nextStepIndex: 9 });
  await rolloutReaches(ns, { canaryStatus: { currentStepIndex: 1, nextStepIndex: 2 } });
  await succeeds(cli(ns, "pause", "web"));
  await succeeds(cli(ns, "resume", "web"));
  await succeeds(cli(ns, "approve", "web"));
  expect(await succeeds(cli(ns, "status", "web"))).toContain("The release has succeeded");
  await podsAre(ns, { 1.27: 6 });
});

test("what is wrong is refused by name", async ({ ns }) => {
  const withSpec = (spec) => ({ ...rollout([1]), spec: { ...rollout([1]).spec, ...spec } });
  const cases = [
    [withSpec({ strategy: { blueGreen: { steps: [] } } }), "spec.strategy.blueGreen.steps"],
    [rollout([1], DEPLOYMENTS, { trafficRoutings: [{ service: "web" }] }), "canary.trafficRoutings"],
    [rollout([{ replicas: "60%", traffic: "20%" }]), "steps[0].replicas"],
    [rollout([]), "canary.steps"],
    [rollout([3, 2]), "steps[1].replicas"],
    [rollout(["101%"]), "steps[0].replicas"],
    [rollout([1], REPLICA_SETS), "spec.workloadRef.kind"],
  ];
  for (const [object, field] of cases)
    await expect(ns.create(ROLLOUTS, object)).rejects.toMatchObject({
      code: 422,
      message: expect.stringContaining(field),
    });
  await ns.create(ROLLOUTS, rollout([1], CLONESETS));
  await rolloutReaches(ns, { phase: "Initial", message: expect.stringContaining("does not exist") });
  await expect(
    ns.create(ROLLOUTS, { ...rollout([1], { ...CLONESETS, version: "v1alpha1" }), metadata: { name: "twin" } }),
  ).rejects.toThrow("Rollout web releases the same workload");
});

test("v1alpha1 means the canary style unless it is annotated, and its weight stands for replicas", async ({ ns }) => {
  const spec = {
    objectRef: { workloadRef: rollout([]).spec.workloadRef },
    strategy: { canary: { steps: [{ weight: 20 }, { replicas: "100%" }] } },
  };
  const alpha = (annotations) => ({
    apiVersion: "rollouts.kruise.io/v1alpha1",
    kind: "Rollout",
    metadata: { name: "web", annotations },
    spec,
  });
  await ns.create(ALPHA, { ...alpha(), metadata: { name: "plain" } });
  expect((await ns.get(ROLLOUTS, "plain")).spec.strategy.canary.enableExtraWorkloadForCanary).toBe(true);
  await ns.kubectl(["delete", "rollout.rollouts.kruise.io/plain"]);
  await ns.create(ALPHA, alpha({ "rollouts.kruise.io/rolling-style": "Partition" }));
  const stored = (await ns.get(ROLLOUTS, "web")).spec;
  expect(stored.strategy.canary).toEqual({ steps: [{ replicas: "20%", traffic: "20%" }, { replicas: "100%" }] });
  await rolloutReaches(ns, { phase: "Initial" });
  await ns.replace(() => ns.get(ALPHA, "web"));
  expect((await ns.get(ROLLOUTS, "web")).spec).toEqual(stored);
});
