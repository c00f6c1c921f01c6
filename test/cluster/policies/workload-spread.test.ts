import { expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { forecast } from "#inspect/plan/forecast";
import { DEPLOYMENTS, PODS, REPLICA_SETS, resource, STATEFUL_SETS } from "#kube/resource";
import { strategicMerge } from "#workload/templates/strategic-merge";
import { eventually, imageOf, clusterTest as test, withoutBackOff } from "../../support/cluster.ts";
import { cloneSet, converged, editSet, running } from "../../support/kinds/cloneset.ts";
import { barePod, deployed, deployment, dryRun, readyPods } from "../../support/kinds/protection.ts";
import {
  COST,
  countBy,
  inZone,
  podsReach,
  spread,
  spreadSettles,
  subsetOf,
  zoneTerm,
} from "../../support/kinds/topology.ts";
import { ask, explains } from "../../support/why.ts";

const QUOTAS = resource("v1", "ResourceQuota", "resourcequotas");
const CLONESET = { kind: "CloneSet", apiVersion: "apps.kruise.io/v1beta1" };
const ALPHA = { ...WORKLOAD_SPREADS, version: "v1alpha1" };
const priced = (pod) => `${subsetOf(pod)} ${pod.metadata.annotations?.[COST]}`;
const alphaOf = (manifest) => ({ ...manifest, apiVersion: "apps.kruise.io/v1alpha1" });

test.concurrent("a v1alpha1 spread steers a CloneSet; pods past the limits overflow, and scale-in takes the excess first", async ({
  ns,
}) => {
  const subsets = ["a", "b"].map((name) => ({ name, maxReplicas: 2, requiredNodeSelectorTerm: zoneTerm(name) }));
  await ns.create(ALPHA, alphaOf(spread(subsets, { kind: "CloneSet", apiVersion: "apps.kruise.io/v1alpha1" })));
  expect((await ns.get(WORKLOAD_SPREADS, "web")).spec.subsets).toEqual([inZone("a", 2), inZone("b", 2)]);
  await ns.create(CLONESETS, cloneSet({ replicas: 5 }));
  const pods = await readyPods(ns, 5);
  await spreadSettles(ns, [2, 2]);
  await podsReach(ns, { "a 200": 2, "b 100": 2, "none undefined": 1 }, priced);
  expect(pods.filter((pod) => subsetOf(pod) === "b").map(({ spec }) => spec.nodeName)).toEqual(["node-2", "node-2"]);
  await ns.patch(WORKLOAD_SPREADS, "web", { spec: { subsets: [inZone("a", 1), inZone("b", 2)] } });
  await podsReach(ns, { "a 200": 1, "a -100": 1, "b 100": 2, "none -300": 1 }, priced);
  await editSet(ns, { replicas: 3 });
  await podsReach(ns, { "a 200": 1, "b 100": 2 }, priced);
});

/** The subsets of the pods that `trimtab plan` expects a manifest to delete. */
async function plannedRemovals(ns, manifest, pods) {
  const [{ waves, unfinished }] = (await forecast(ns.client, [manifest], ns.name, 100)).objects;
  expect(unfinished).toEqual([]);
  const removed = waves.flat().flatMap(({ action, name }) => (["remove", "recreate"].includes(action) ? name : []));
  return countBy(
    pods.filter(({ metadata }) => removed.includes(metadata.name)),
    subsetOf,
  );
}

test.concurrent.for([CLONESETS, DEPLOYMENTS])(
  "halves stay halves when a $kind goes from 8 pods to 4",
  async (kind, { ns, skip }) => {
    skip(kind === DEPLOYMENTS && ns.server.minor < 22, "ReplicaSets heed no deletion costs yet");
    const [target, manifestOf] = kind === CLONESETS ? [CLONESET, cloneSet] : [{}, deployment];
    await ns.create(WORKLOAD_SPREADS, spread([inZone("a", "50%"), inZone("b", "50%")], target));
    await ns.create(kind, manifestOf({ replicas: 8 }));
    const pods = await readyPods(ns, 8);
    await spreadSettles(ns, [4, 4]);
    // Two pods have the same cost only while the controller swaps them.
    await eventually(async () => expect(new Set((await ns.pods()).map(priced)).size).toBe(8));
    if (kind === CLONESETS) expect(await plannedRemovals(ns, cloneSet({ replicas: 4 }), pods)).toEqual({ a: 2, b: 2 });
    await ns.patch(kind, "web", { spec: { replicas: 4 } });
    await podsReach(ns, { a: 2, b: 2 });
    await spreadSettles(ns, [2, 2]);
    expect((await ask(ns, WORKLOAD_SPREADS)).causes).toEqual([]);
  },
);

test.concurrent.for(["ReCreate", "InPlaceIfPossible"])(
  "a spread of 1 and 3 outlasts a surge by %s",
  async (podUpdatePolicy, { ns }) => {
    await ns.create(WORKLOAD_SPREADS, spread([inZone("a", 1), inZone("b", 3)], CLONESET));
    const options = { replicas: 4, rolling: { podUpdatePolicy, maxSurge: 1, maxUnavailable: 0 } };
    const pods = await running(ns, options);
    await spreadSettles(ns, [1, 3]);
    const next = cloneSet({ ...options, container: { image: "web:v2" } });
    const removals = await plannedRemovals(ns, next, pods);
    const states = await ns.record();
    await editSet(ns, { template: next.spec.template });
    const after = await converged(ns);
    expect(countBy(after, subsetOf)).toEqual({ a: 1, b: 3 });
    expect((await states()).flat().map(subsetOf)).not.toContain("none");
    if (podUpdatePolicy === "ReCreate") return;
    const gone = pods.filter((pod) => !after.some(({ metadata }) => metadata.uid === pod.metadata.uid));
    expect([countBy(gone, subsetOf), removals]).toEqual([{ b: 1 }, { b: 1 }]);
  },
);

test.concurrent.for([CLONESETS, DEPLOYMENTS])(
  "the first subset fills after a quota has refused a $kind's pods",
  async (kind, { ns }) => {
    const [target, manifestOf] = kind === CLONESETS ? [CLONESET, cloneSet] : [{}, deployment];
    await ns.create(WORKLOAD_SPREADS, spread([inZone("a", 4), inZone("b")], target));
    await ns.create(QUOTAS, { metadata: { name: "few" }, spec: { hard: { pods: "1" } } });
    await eventually(async () => expect((await ns.get(QUOTAS, "few")).status.used).toBeDefined());
    await ns.create(kind, manifestOf({ replicas: 6 }));
    await readyPods(ns, 1);
    await (kind === CLONESETS
      ? explains(ns, CLONESETS, "CloneSet:Refused", "exceeded quota")
      : ns.event("FailedCreate", "went to pods that do not exist yet"));
    await ns.patch(QUOTAS, "few", { spec: { hard: { pods: "6" } } });
    await withoutBackOff(ns, async () => expect(await ns.pods()).toHaveLength(6));
    expect(countBy(await ns.pods(), subsetOf)).toEqual({ a: 4, b: 2 });
  },
);

test.concurrent("running pods are adopted where they are, and a rollout gives the new version the full limits", async ({
  ns,
}) => {
  const affinity = {
    nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference: zoneTerm("c") }] },
  };
  const before = await deployed(ns, {
    replicas: 3,
    pod: { affinity, nodeSelector: { "kubernetes.io/hostname": "node-1" } },
  });
  const patch = {
    metadata: { labels: { tier: "first" } },
    spec: { containers: [{ name: "app", env: [{ name: "ZONE", value: "a" }] }] },
  };
  await ns.create(WORKLOAD_SPREADS, spread([inZone("a", 2, { patch }), inZone("b")]));
  const adopted = await podsReach(ns, { "a 200": 2, "a -100": 1 }, priced);
  expect(adopted.map(({ metadata, spec }) => [metadata.labels.tier, spec])).toEqual(
    before.map(({ spec }) => ["first", spec]),
  );
  const template = { spec: { nodeSelector: null, containers: [{ name: "app", image: "web:v2" }] } };
  await ns.patch(DEPLOYMENTS, "web", { spec: { template } });
  const shape = (pod) => `${imageOf(pod)} ${pod.spec.nodeName} ${pod.spec.containers[0].env?.[0].value}`;
  await podsReach(ns, { "web:v2 node-1 a": 2, "web:v2 node-2 undefined": 1 }, shape);
  expect(Object.keys((await spreadSettles(ns, [2, 1])).versionedSubsetStatuses)).toHaveLength(1);
});

test.concurrent("with a probe marker, idle pods go first within their subset, and the cost has one writer", async ({
  ns,
}) => {
  const name = "game-server";
  const target = { kind: "CloneSet", apiVersion: "apps.kruise.io/v1beta1", name };
  const { metadata } = await ns.create(WORKLOAD_SPREADS, spread([inZone("a", 2), inZone("b")], target));
  await ns.kubectl(["apply", "-f", "examples/probe-marker.yaml"]);
  const idle = await podsReach(ns, { "a 190": 2, "b 90": 2 }, priced);
  const busy = { metadata: { annotations: { "sandbox.trimtab.io/failing-probes": "all" } } };
  for (const subset of ["a", "b"])
    await ns.patch(PODS, idle.find((pod) => subsetOf(pod) === subset).metadata.name, busy);
  const settled = await podsReach(ns, { "a 190": 1, "a 210": 1, "b 90": 1, "b 110": 1 }, priced);
  const states = await ns.record();
  await ns.patch(CLONESETS, name, { spec: { replicas: 3 } });
  await podsReach(ns, { "a 190": 1, "a 210": 1, "b 110": 1 }, priced);
  await ns.patch(CLONESETS, name, { spec: { replicas: 2 } });
  await podsReach(ns, { "a 190": 1, "a 210": 1 }, priced);
  const seen = (pods) => new Set(pods.map((pod) => `${pod.metadata.name} ${priced(pod)}`));
  expect(seen((await states()).flat())).toEqual(seen(settled));
  await ns.client.delete(WORKLOAD_SPREADS, { metadata });
  await podsReach(ns, { "a -10": 1, "a 10": 1 }, priced);
});

test.concurrent("a StatefulSet is spread by ordinal, and a Job by its parallelism", async ({ ns }) => {
  await ns.create(WORKLOAD_SPREADS, spread([inZone("a", 1), inZone("b", 2), inZone("c")], { kind: "StatefulSet" }));
  await ns.create(
    WORKLOAD_SPREADS,
    spread([inZone("a", "50%"), inZone("c")], { kind: "Job", apiVersion: "batch/v1", name: "batch" }),
  );
  const { spec } = deployment({ replicas: 4, serviceName: "web", podManagementPolicy: "Parallel" });
  await ns.create(STATEFUL_SETS, { metadata: { name: "web" }, spec });
  const { template } = deployment({ name: "batch", pod: { restartPolicy: "Never", schedulerName: "none" } }).spec;
  await ns.create(resource("batch/v1", "Job", "jobs"), {
    metadata: { name: "batch" },
    spec: { parallelism: 3, template },
  });
  await spreadSettles(ns, [1, 2, 1]);
  await spreadSettles(ns, [2, 1], "batch");
  expect((await ns.pods("app=web")).map(subsetOf)).toEqual(["a", "b", "b", "c"]);
  expect(countBy(await ns.pods("app=batch"), priced)).toEqual({ "a undefined": 2, "c undefined": 1 });
});

test.concurrent("a bare ReplicaSet's pods get the costs of a newest version, and an Advanced StatefulSet goes by ordinal", async ({
  ns,
}) => {
  const advanced = { apiVersion: "apps.kruise.io/v1beta1", kind: "StatefulSet" };
  const subsets = [inZone("a", 1), inZone("b")];
  const specOf = (name, more) => deployment({ name, replicas: 2, pod: { schedulerName: "none" }, ...more }).spec;
  await Promise.all([
    ns.create(WORKLOAD_SPREADS, spread(subsets, { kind: "ReplicaSet" })),
    ns.create(WORKLOAD_SPREADS, spread(subsets, { ...advanced, name: "db" })),
  ]);
  await ns.create(REPLICA_SETS, { metadata: { name: "web" }, spec: specOf("web") });
  const spec = specOf("db", { serviceName: "db", podManagementPolicy: "Parallel" });
  await ns.create(ADVANCED_STATEFUL_SETS, { ...advanced, metadata: { name: "db" }, spec });
  await spreadSettles(ns, [1, 1]);
  await spreadSettles(ns, [1, 1], "db");
  expect(countBy(await ns.pods("app=web"), priced)).toEqual({ "a 200": 1, "b 100": 1 });
  expect((await ns.pods("app=db")).map(priced)).toEqual(["a undefined", "b undefined"]);
});

test.concurrent("bad input is refused by field, and Adaptive with no limit anywhere is accepted", async ({ ns }) => {
  await ns.create(DEPLOYMENTS, deployment({ replicas: 0 }));
  const refusal = async (manifest, kind = WORKLOAD_SPREADS) => {
    const { code, body } = await dryRun(ns, kind, manifest);
    return `${code} ${body.message}`;
  };
  const badTerm = { matchExpressions: [{ key: "zone", operator: "Near" }] };
  expect(
    await refusal(alphaOf(spread([{ name: "a" }, { name: "b", requiredNodeSelectorTerm: badTerm }])), ALPHA),
  ).toMatch(/^400 .*spec.subsets\[1\].requiredNodeSelectorTerm.matchExpressions\[0\].operator/);
  expect(
    await refusal(spread([inZone("a"), inZone("b", 1, { tolerations: [{ key: "k", effect: "Never" }] })])),
  ).toMatch(/^400 .*spec.subsets\[1\].tolerations\[0\].effect/);
  expect(await refusal(spread([inZone("a", 1, { patch: { spec: { containers: [{ name: "typo" }] } } })]))).toMatch(
    /^400 .*spec.subsets\[0\].patch.*image/,
  );
  expect(await refusal(spread([inZone("a", 1, { patch: { metadata: { labels: { app: "other" } } } })]))).toMatch(
    /^400 .*spec.subsets\[0\].patch.*selects its pods/,
  );
  const scheduleStrategy = { type: "Adaptive", adaptive: { rescheduleCriticalSeconds: 30 } };
  await ns.create(WORKLOAD_SPREADS, spread([inZone("a"), inZone("b")], { scheduleStrategy }));
  expect(await refusal({ ...spread([inZone("a")]), metadata: { name: "again" } })).toContain(
    "WorkloadSpread web has the same target",
  );
  await expect(ns.patch(WORKLOAD_SPREADS, "web", { spec: { targetRef: { name: "other" } } })).rejects.toThrow(
    "cannot be changed",
  );
  await ns.patch(DEPLOYMENTS, "web", { spec: { replicas: 2 } });
  await spreadSettles(ns, [2, 0]);
  expect(await ns.kubectl(["get", "ws"])).toMatch(/web +web +Deployment/);
  expect((await ns.create(PODS, barePod("bare", { app: "other" }))).metadata.annotations).toBeUndefined();
});

test.concurrent("a subset's patch merges as kubectl's does", async ({ ns }) => {
  const env = (...names) => names.map((name) => ({ name, value: name }));
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "web", labels: { keep: "1", drop: "1" }, finalizers: ["example.com/a"] },
    spec: {
      containers: [
        { name: "app", args: ["a"], env: env("A", "B", "C", "D"), ports: [{ containerPort: 80 }] },
        { name: "log" },
        { name: "old" },
      ],
      tolerations: [{ key: "a" }],
      volumes: [{ name: "data", emptyDir: {} }],
    },
  };
  const patch = {
    metadata: { labels: { drop: null, add: "1" }, finalizers: ["example.com/b"] },
    spec: {
      containers: [
        {
          name: "app",
          args: ["b"],
          env: [{ name: "C", value: "changed" }, ...env("E")],
          ports: [{ containerPort: 81 }],
        },
        { name: "new" },
        { name: "old", $patch: "delete" },
      ],
      tolerations: [{ key: "b" }],
      volumes: [{ name: "data", $retainKeys: ["name", "hostPath"], hostPath: { path: "/data" } }],
    },
  };
  const theirs = await ns.kubectl(["patch", "--local", "-f", "-", "-o", "json", "-p", JSON.stringify(patch)], pod);
  expect(strategicMerge(pod, patch)).toMatchObject({ spec: JSON.parse(theirs).spec });
  expect(JSON.parse(theirs)).toMatchObject(strategicMerge(pod, patch));
});
