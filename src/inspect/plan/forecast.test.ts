import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { ANNOTATION } from "#api/keys";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { Client } from "#kube/client/client";
import { keyOf } from "#kube/objects";
import { mergePatch } from "#kube/patch";
import { NODES, PODS, pathOf } from "#kube/resource";
import { systemClock } from "#kube/time";
import { publication } from "#manager/process/published";
import { meta } from "../../../test/support/unit/plans.ts";
import { KINDS } from "../catalog.ts";
import { ClusterCopy } from "../cluster/cluster-copy.ts";
import { assumedSettings } from "../cluster/installation.ts";
import { why } from "../why/why.ts";
import { DryRun } from "./dry-run.ts";
import { forecast } from "./forecast.ts";
import { isUndecided } from "./report.ts";

const DAEMON_SETS = KINDS.find(({ resource }) => resource.kind === "DaemonSet").resource;
const UNITED = KINDS.find(({ resource }) => resource.kind === "UnitedDeployment").resource;
const NEW_IMAGE = { image: "web:v2" };
const NEW_ARGS = { args: ["-v"] };

function workload({ kind }, updateStrategy, container = {}, spec = {}) {
  const labels = { app: "web" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "app", image: "web:v1", ...container }] } };
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind,
    metadata: { name: "web", namespace: "shop" },
    spec: { replicas: 3, selector: { matchLabels: labels }, template, updateStrategy, ...spec },
  };
}

/** A server that only reads and makes dry runs. Its pods come from a dry run of the workload's creation. */
async function clusterWith(resource, first = workload(resource, {}), gates = "") {
  const stored = new Map();
  const forbidden = new Set();
  const send = async ({ method, path, body }) => {
    if (path === "/version") return { code: 200, body: { minor: "34" } };
    if (path === "/api/v1") return { code: 200, body: { resources: [{ name: "pods/resize" }] } };
    if (path.endsWith("/leases/kruise-manager"))
      return { code: 200, body: { metadata: { annotations: publication(assumedSettings(gates)) } } };
    if (forbidden.has(path)) return { code: 403, body: { message: `${path} is forbidden` } };
    const all = [...stored.values()];
    const one = all.find(([of, { metadata }]) => pathOf(of, metadata) === path)?.[1];
    if (one)
      return {
        code: 200,
        body: method === "PATCH" ? mergePatch(mergePatch(one, body), { metadata: { generation: 2 } }) : one,
      };
    const items = all.filter(([of]) => path.endsWith(`/${of.plural}`)).map(([, object]) => object);
    return path.endsWith("s") ? { code: 200, body: { metadata: {}, items } } : { code: 404, body: {} };
  };
  const client = new Client({ send }, systemClock);
  const cluster = new ClusterCopy(client, assumedSettings(""), ["shop"]);
  const dryRun = new DryRun(cluster);
  cluster.listeners.push(({ resource: of, next }) => stored.set(`${of.kind} ${keyOf(next.metadata)}`, [of, next]));
  const status = { conditions: [{ type: "Ready", status: "True" }] };
  cluster.put(NODES, { name: "n" }, { metadata: meta("n", { namespace: undefined }), spec: {}, status });
  cluster.put(resource, meta("web"), { ...first, metadata: meta("web") });
  await dryRun.run(10);
  const plan = async (...edit) => (await forecast(client, [workload(resource, ...edit)], "shop", 50)).objects[0];
  return { client, plan, forbidden, stored };
}

test("a set larger than any cluster is cut off alone", async () => {
  const { client, stored } = await clusterWith(CLONESETS);
  const labels = { app: "huge" };
  const huge = workload(CLONESETS, {}, {}, { selector: { matchLabels: labels } });
  Object.assign(huge.metadata, { name: "huge" });
  Object.assign(huge.spec.template.metadata, { labels });
  stored.set("huge", [CLONESETS, { ...huge, metadata: meta("huge", { uid: "huge" }) }]);
  const manifests = [{ ...huge, spec: { ...huge.spec, replicas: 2e9 } }, workload(CLONESETS, {}, NEW_ARGS)];
  const { objects, complete, warnings } = await forecast(client, manifests, "shop", 50);
  expect([complete, warnings]).toEqual([false, [expect.stringContaining("CloneSet huge asks for more than")]]);
  expect(objects[1].waves.flat().filter(({ action }) => action === "recreate")).toHaveLength(3);
});

test("a set of thousands of pods is played to its end", { timeout: 120_000 }, async () => {
  const { client } = await clusterWith(CLONESETS);
  const { objects, complete } = await forecast(client, [workload(CLONESETS, {}, {}, { replicas: 5500 })], "shop", 50);
  expect([complete, objects[0].waves.flat().length]).toEqual([true, 5497]);
});

const rolling = (rest) => ({ rollingUpdate: { podUpdatePolicy: "InPlaceIfPossible", ...rest } });

test.for([
  ["a full partition", CLONESETS, rolling({ partition: "100%" }), {}, true],
  ["a full partition and a scale-in", CLONESETS, rolling({ partition: "100%" }), { replicas: 2 }, true],
  ["OnDelete", CLONESETS, { type: "OnDelete" }, {}, true],
  [
    "a selector that picks no node",
    DAEMON_SETS,
    { rollingUpdate: { selector: { matchLabels: { a: "b" } } } },
    {},
    true,
  ],
  ["a partition that lets one pod through", CLONESETS, rolling({ partition: 2 }), {}, false],
  ["a scale-in to nothing", CLONESETS, rolling(), { replicas: 0 }, false],
])("whether a new template is left unjudged under %s", async ([, resource, strategy, spec, expected]) => {
  const { plan } = await clusterWith(resource);
  expect(isUndecided(await plan(strategy, NEW_ARGS, spec))).toBe(expected);
});

const surge = { maxSurge: 1, maxUnavailable: 0 };

test.for([
  ["spec.template.spec.containers[0].args cannot change", CLONESETS, rolling(surge), NEW_ARGS],
  ["the update policy is ReCreate", CLONESETS, rolling({ ...surge, podUpdatePolicy: "ReCreate" }), NEW_IMAGE],
  ["rollingUpdate.maxSurge adds new pods", CLONESETS, rolling(surge), NEW_IMAGE],
  ["the rolling update type is Standard", DAEMON_SETS, { rollingUpdate: surge }, NEW_IMAGE],
])("under a surge, pods are recreated because %s", async ([reason, resource, strategy, container]) => {
  const { plan } = await clusterWith(resource);
  expect((await plan(strategy, container)).because).toEqual([expect.stringContaining(reason)]);
});

test("a UnitedDeployment's pods go with their subset, and with the kind of its template", async () => {
  const { replicas: _, ...spec } = workload(CLONESETS).spec;
  const template = { metadata: spec.template.metadata, spec };
  const united = (names, templates = { cloneSetTemplate: template }) => {
    const topology = { subsets: names.map((name) => ({ name, replicas: 1 })) };
    return workload(UNITED, undefined, {}, { replicas: names.length, template: templates, topology });
  };
  const { client } = await clusterWith(UNITED, united(["a", "b"]));
  const plan = async (...edit) => (await forecast(client, [united(...edit)], "shop", 50)).objects[0];
  expect(await plan(["a"])).toMatchObject({ method: undefined, waves: [[{ action: "remove" }]] });
  expect(await plan(["a", "c"])).toMatchObject({ method: "recreate", because: ["subset b was removed"] });
  expect((await plan(["a", "b"], { cloneSetTemplate: null, deploymentTemplate: template })).because).toEqual([
    "spec.template.cloneSetTemplate gives way to deploymentTemplate",
  ]);
});

test("someone who may not list nodes gets no answer for a DaemonSet, but gets one for a CloneSet", async () => {
  const [daemons, clones] = [await clusterWith(DAEMON_SETS), await clusterWith(CLONESETS)];
  for (const { forbidden } of [daemons, clones]) forbidden.add(pathOf(NODES));
  await expect(daemons.plan({}, NEW_IMAGE)).rejects.toMatchObject({ code: 403 });
  await expect(why(daemons.client, DAEMON_SETS, meta("web"))).rejects.toMatchObject({ code: 403 });
  expect(await clones.plan(rolling(), NEW_IMAGE)).toMatchObject({ method: "in place" });
});

test("a SidecarSet that someone may not list is not said to be deleted", async () => {
  const { client, forbidden, stored } = await clusterWith(CLONESETS);
  const annotations = { "kruise.io/sidecarset-injected-list": "log", [ANNOTATION.sidecarHash]: '{"log":{"hash":"x"}}' };
  const pod = { metadata: meta("own", { annotations }), spec: { containers: [{ name: "app" }] } };
  stored.set("own", [PODS, pod]);
  forbidden.add(pathOf(SIDECARSETS));
  expect((await why(client, PODS, pod.metadata)).pod.sidecars).toEqual([
    { set: "log", injected: true, why: "it selected the pod at creation, and you may not read it" },
  ]);
});

test("a resize restarts nothing, and still goes by maxUnavailable", async () => {
  const sized = (cpu) => ({ resources: { limits: { cpu }, requests: { cpu } } });
  const first = workload(CLONESETS, {}, sized("1"));
  const { plan } = await clusterWith(CLONESETS, first, "InPlaceWorkloadVerticalScaling=true");
  const { waves, unfinished } = await plan(rolling({ maxUnavailable: 1 }), sized("2"));
  expect([waves, unfinished]).toMatchObject([Array(3).fill([{ action: "update", restarts: [] }]), []]);
});
