import { expect } from "vitest";
import { NODES, PODS } from "#kube/resource";
import { clusterTest, condition, eventually, isReady } from "../../support/cluster.ts";

const test = clusterTest.concurrent;

async function podReaches(ns, container, spec, expected) {
  await ns.create(PODS, {
    metadata: { name: "pod" },
    spec: { containers: [{ name: "app", image: "web:v1", ...container }], ...spec },
  });
  await eventually(async () => expect((await ns.get(PODS, "pod")).status).toMatchObject(expected));
  return ns.get(PODS, "pod");
}

test("nodes take the three zones in turn", async ({ ns }) => {
  const zones = (await ns.client.list(NODES)).map(({ metadata }) => metadata.labels["topology.kubernetes.io/zone"]);
  expect(zones).toEqual(["zone-a", "zone-b", "zone-c"]);
});

test.for([
  [
    "runs, after its init container",
    {},
    { initContainers: [{ name: "init", image: "init:v1" }] },
    {
      phase: "Running",
      initContainerStatuses: [{ state: { terminated: { exitCode: 0 } } }],
      containerStatuses: [{ ready: true, image: "docker.io/library/web:v1" }],
    },
  ],
  [
    "never pulls a missing image",
    { image: "web:missing" },
    {},
    { phase: "Pending", containerStatuses: [{ state: { waiting: { reason: "ImagePullBackOff" } } }] },
  ],
  [
    "crash-loops a broken image",
    { image: "web:broken" },
    {},
    { phase: "Running", containerStatuses: [{ ready: false, state: { waiting: { reason: "CrashLoopBackOff" } } }] },
  ],
  ["finishes", {}, { restartPolicy: "Never" }, { phase: "Succeeded" }],
  ["fails", { image: "web:broken" }, { restartPolicy: "Never" }, { phase: "Failed" }],
])("a simulated pod %s", async ([, container, spec, expected], { ns }) => {
  expect((await podReaches(ns, container, spec, expected)).status.podIP).toMatch(/^198\.18\./);
});

test("a readiness gate holds a pod unready, and a preStop sleep holds it terminating", async ({ ns }) => {
  const container = { lifecycle: { preStop: { exec: { command: ["sleep", "3600"] } } } };
  const spec = { readinessGates: [{ conditionType: "example.com/gate" }], terminationGracePeriodSeconds: 3600 };
  const pod = await podReaches(ns, container, spec, { containerStatuses: [{ ready: true }] });
  expect(condition(pod, "Ready")).toMatchObject({ status: "False", reason: "ReadinessGatesNotReady" });
  await ns.patch(
    PODS,
    "pod",
    { status: { conditions: [{ type: "example.com/gate", status: "True" }] } },
    { type: "strategic", subresource: "status" },
  );
  await eventually(async () => expect(isReady(await ns.get(PODS, "pod"))).toBe(true));
  await ns.client.delete(PODS, pod);
  expect((await ns.get(PODS, "pod")).metadata.deletionTimestamp).toBeDefined();
  await ns.client.delete(PODS, pod, 1);
  await eventually(async () => expect(await ns.get(PODS, "pod")).toBeUndefined());
});
