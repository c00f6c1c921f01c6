import { expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { PODS } from "#kube/resource";
import { clusterTest, condition, eventually, imageOf, isReady, stateOf, uids } from "../../support/cluster.ts";
import {
  afterFullPasses,
  cloneSet,
  converged,
  editSet,
  running,
  setImage,
  setRolling,
  statusReaches,
} from "../../support/kinds/cloneset.ts";

const test = clusterTest.concurrent;
const hook = (extra) => ({ labelsHandler: { hooked: "true" }, ...extra });
const labels = { hooked: "true" };

function onlyPodIn(ns, state, check = () => undefined) {
  return eventually(async () => {
    const pods = await ns.pods();
    expect(pods.map(stateOf)).toEqual([state]);
    check(pods[0]);
    return pods[0];
  });
}

test("a new pod waits for its preNormal token, and an event says so", async ({ ns }) => {
  await ns.create(CLONESETS, cloneSet({ replicas: 1, lifecycle: { preNormal: hook() } }));
  await statusReaches(ns, { readyReplicas: 1, availableReplicas: 0 });
  await ns.event("WaitingForHook", "at the preNormal hook for hooked=true to be added");
  await ns.label(await onlyPodIn(ns, "PreparingNormal"), labels);
  expect((await converged(ns)).map(stateOf)).toEqual(["Normal"]);
});

test("a pod waits for both of a hook's labels, before the update and after it", async ({ ns }) => {
  const both = { a: "1", b: "2" };
  await running(ns, { replicas: 1, labels: both, lifecycle: { inPlaceUpdate: { labelsHandler: both } } });
  await setImage(ns, "web:v2");
  const pod = await onlyPodIn(ns, "PreparingUpdate");
  await ns.label(pod, { a: null });
  await afterFullPasses(ns);
  expect(imageOf(await onlyPodIn(ns, "PreparingUpdate"))).toBe("web:v1");
  await ns.label(pod, { b: null });
  await onlyPodIn(ns, "Updated");
  await ns.label(pod, { a: "1" });
  await afterFullPasses(ns);
  await onlyPodIn(ns, "Updated");
  await ns.label(pod, { b: "2" });
  expect((await converged(ns)).map(imageOf)).toEqual(["web:v2"]);
});

test.for([
  ["the template is reverted", (ns) => setImage(ns, "web:v1")],
  ["the partition rises", (ns) => setRolling(ns, { partition: 1 })],
])("a pod in PreparingUpdate returns to Normal, ready, when %s", async ([, callOff], { ns }) => {
  await running(ns, { replicas: 1, labels, lifecycle: { inPlaceUpdate: hook({ markPodNotReady: true }) } });
  await setImage(ns, "web:v2");
  const held = await onlyPodIn(ns, "PreparingUpdate");
  expect(condition(held, "KruisePodReady")).toMatchObject({
    status: "False",
    message: '[{"userAgent":"Lifecycle","key":"preUpdateHook"}]',
  });
  await callOff(ns);
  const pod = await onlyPodIn(ns, "Normal", (each) => expect(isReady(each)).toBe(true));
  expect([imageOf(pod), condition(pod, "KruisePodReady").message]).toEqual(["web:v1", "[]"]);
});

test("one replica with a hook takes a broken image, and then takes the revert", async ({ ns }) => {
  const [pod] = await running(ns, { replicas: 1, labels, lifecycle: { inPlaceUpdate: hook() } });
  await setImage(ns, "web:broken");
  await ns.label(await onlyPodIn(ns, "PreparingUpdate"), { hooked: null });
  await onlyPodIn(ns, "Updated");
  await setImage(ns, "web:v1");
  expect((await onlyPodIn(ns, "PreparingUpdate")).metadata.labels).toMatchObject(labels);
  await ns.label(pod, { hooked: null });
  await onlyPodIn(ns, "Updated", (each) => expect(imageOf(each)).toBe("web:v1"));
  await ns.label(pod, labels);
  expect(uids(await converged(ns))).toEqual([pod.metadata.uid]);
});

test("scale-in waits at a preDelete finalizer, and can be called off", async ({ ns }) => {
  const finalizers = ["example.com/hook"];
  const set = cloneSet({ replicas: 1, lifecycle: { preDelete: { finalizersHandler: finalizers } } });
  set.spec.template.metadata.finalizers = finalizers;
  await ns.create(CLONESETS, set);
  const [pod] = await converged(ns);
  await editSet(ns, { replicas: 0 });
  await onlyPodIn(ns, "PreparingDelete");
  await editSet(ns, { replicas: 1 });
  expect(uids(await converged(ns))).toEqual([pod.metadata.uid]);
  await editSet(ns, { replicas: 0 });
  await onlyPodIn(ns, "PreparingDelete");
  await ns.patch(PODS, pod.metadata.name, { metadata: { finalizers: null } });
  await eventually(async () => expect(await ns.list(PODS)).toEqual([]));
});

test.for(["v1alpha1", "v1beta1"])(
  "kubectl label turns exclude-preparing-delete on and off in %s",
  async (version, { ns }) => {
    const [target, key] = [
      `clonesets.${version}.apps.kruise.io/web`,
      "apps.kruise.io/cloneset-scaling-exclude-preparing-delete",
    ];
    const [first, second] = await running(ns, {
      replicas: 2,
      labels,
      rolling: { maxUnavailable: 2 },
      lifecycle: { preDelete: hook() },
    });
    await ns.label(first, { "apps.kruise.io/specified-delete": "true" });
    await statusReaches(ns, { availableReplicas: 1 });
    await afterFullPasses(ns);
    expect(await ns.pods()).toHaveLength(2);
    await ns.kubectl(["label", target, `${key}=true`]);
    await statusReaches(ns, { replicas: 3, availableReplicas: 2 });
    await ns.kubectl(["label", target, `${key}-`]);
    expect((await ns.get(CLONESETS, "web")).spec.scaleStrategy.excludePreparingDelete).toBeUndefined();
    await statusReaches(ns, {});
    await ns.label(second, { "apps.kruise.io/specified-delete": "true" });
    await statusReaches(ns, { availableReplicas: 1 });
    await afterFullPasses(ns);
    expect(await ns.pods()).toHaveLength(3);
  },
);

test("any pod that asks for the KruisePodReady gate gets it opened", async ({ ns }) => {
  const spec = {
    containers: [{ name: "app", image: "web:v1" }],
    readinessGates: [{ conditionType: "KruisePodReady" }],
  };
  await ns.create(PODS, { metadata: { name: "bare" }, spec });
  await eventually(async () => expect(isReady(await ns.get(PODS, "bare"))).toBe(true));
});
