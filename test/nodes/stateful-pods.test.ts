import { expect } from "vitest";
import { EPHEMERAL_JOBS } from "#api/ephemeral-job/schema";
import { POD_STATES } from "#api/persistent-pod-state/schema";
import { PODS } from "#kube/resource";
import { eventually, isReady } from "../support/cluster.ts";
import { handle, runningStatefulSet } from "../support/kinds/advanced.ts";
import { ephemeralJob } from "../support/kinds/ephemeral-job.ts";
import { nodesTest } from "./support/nodes.ts";

const test = nodesTest.concurrent;
const HOST = "kubernetes.io/hostname";

test("an ephemeral container runs beside the application, and its exit code decides the job", async ({ ns }) => {
  await runningStatefulSet(ns, { replicas: 2, podManagementPolicy: "Parallel" });
  const command = ["sh", "-c", 'echo "$KRUISE_EJOB_ID in $(hostname)"; [ $(hostname) = web-0 ]'];
  const container = { image: "web:v1", targetContainerName: "app", command };
  const { metadata } = await ns.create(EPHEMERAL_JOBS, ephemeralJob({ container, parallelism: 2 }));
  await handle(ns, EPHEMERAL_JOBS).reaches({ phase: "Failed", succeeded: 1, failed: 1 });
  expect(await ns.kubectl(["logs", "web-0", "-c", "probe"])).toBe(`${metadata.uid} in web-0\n`);
  expect((await ns.pods()).map((pod) => [isReady(pod), pod.status.containerStatuses[0].restartCount])).toEqual([
    [true, 0],
    [true, 0],
  ]);
});

test("a pinned pod returns to its node, although its template now prefers the other", async ({ ns }) => {
  const annotations = {
    "kruise.io/auto-generate-persistent-pod-state": "true",
    "kruise.io/required-persistent-topology": HOST,
  };
  const set = await runningStatefulSet(ns, { replicas: 1, metadata: { annotations } });
  const old = await ns.get(PODS, "web-0");
  const { nodeName } = old.spec;
  await handle(ns, POD_STATES).reaches({ podStates: { "web-0": { nodeName } } });
  const elsewhere = {
    weight: 100,
    preference: { matchExpressions: [{ key: HOST, operator: "NotIn", values: [nodeName] }] },
  };
  const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [elsewhere] } };
  await set.edit({ template: { spec: { affinity } } });
  const next = await eventually(async () => {
    const pod = await ns.get(PODS, "web-0");
    expect([pod.metadata.uid === old.metadata.uid, isReady(pod)]).toEqual([false, true]);
    return pod;
  });
  expect(next.spec).toMatchObject({ nodeName, nodeSelector: { [HOST]: nodeName }, affinity });
});
