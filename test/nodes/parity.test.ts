/** The simulated nodes report what real kubelets report: each case runs on both, and the two must agree. */
import { afterAll, beforeAll, expect } from "vitest";
import { PODS } from "#kube/resource";
import { condition, eventually, Namespace } from "../support/cluster.ts";
import { startSandbox } from "../support/sandbox.ts";
import { nodesTest } from "./support/nodes.ts";

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox(["--nodes=1"]);
});
afterAll(() => sandbox?.stop());

function containerReport({ ready, started, image, imageID, containerID, restartCount, state, lastState, resources }) {
  const [[name, { reason, exitCode }]] = Object.entries(state);
  return {
    state: [name, reason, exitCode],
    lastExitCode: lastState?.terminated?.exitCode,
    ready,
    started,
    image,
    imageID: imageID.replace(/[0-9a-f]{64}$/, ""),
    containerID: containerID?.replace(/[0-9a-f]{64}$/, ""),
    // How often a crash has been repeated depends on when one looks.
    restartCount: reason === "CrashLoopBackOff" ? undefined : restartCount,
    limits: name === "running" ? resources?.limits : undefined,
  };
}

/** Everything that a controller reads from a status, less times, addresses and hashes. */
function report(pod) {
  const { phase, podIP, observedGeneration, initContainerStatuses, containerStatuses } = pod.status;
  const [Initialized, ContainersReady, Ready, PodResizePending] = [
    "Initialized",
    "ContainersReady",
    "Ready",
    "PodResizePending",
  ].map((type) => condition(pod, type) && [condition(pod, type).status, condition(pod, type).reason]);
  return {
    phase,
    hasAddress: podIP !== undefined,
    observedGeneration,
    conditions: { Initialized, ContainersReady, Ready, PodResizePending },
    init: initContainerStatuses?.map(containerReport),
    app: containerStatuses?.map(containerReport)[0],
  };
}

const change = (container, subresource) => (ns) =>
  ns.patch(PODS, "pod", { spec: { containers: [{ name: "app", ...container }] } }, { type: "strategic", subresource });
const limits = (cpu) => ({ resources: { limits: { cpu, memory: "32Mi" }, requests: { cpu, memory: "32Mi" } } });
const state = (...expected) => ({ app: { state: expect.arrayContaining(expected) } });

const CASES = {
  "runs after its init container": {
    spec: { initContainers: [{ name: "init", image: "web:v1", command: ["sleep", "1"] }] },
    settles: { app: { ready: true } },
  },
  "cannot pull its image": { container: { image: "web:missing" }, settles: state("ImagePullBackOff") },
  "crashes again and again": { container: { image: "web:broken" }, settles: state("CrashLoopBackOff") },
  finishes: {
    container: { command: ["sleep", "1"] },
    spec: { restartPolicy: "Never" },
    settles: { phase: "Succeeded" },
  },
  fails: { container: { image: "web:broken" }, spec: { restartPolicy: "Never" }, settles: { phase: "Failed" } },
  "waits for a readiness gate": {
    spec: { readinessGates: [{ conditionType: "example.com/gate" }] },
    settles: { app: { ready: true }, conditions: { Ready: ["False", "ReadinessGatesNotReady"] } },
  },
  "takes a new image": { edit: change({ image: "web:v2" }), settles: { app: { restartCount: 1, ready: true } } },
  "takes an image that cannot be pulled": {
    edit: change({ image: "web:missing" }),
    settles: state("ImagePullBackOff"),
  },
  "is resized": {
    container: limits("100m"),
    edit: change(limits("200m"), "resize"),
    settles: { app: { limits: { cpu: "200m" } } },
  },
  "asks for more than the node has": {
    container: limits("100m"),
    edit: change(limits("500"), "resize"),
    settles: { conditions: { PodResizePending: ["True", "Infeasible"] } },
  },
};

nodesTest.concurrent.for(Object.keys(CASES))("a pod that %s", async (name, { ns }) => {
  const { container, spec, edit, settles } = CASES[name];
  const simulated = await Namespace.create(sandbox.layout);
  const reportIn = async (where) => report(await where.get(PODS, "pod"));
  for (const where of [simulated, ns]) {
    const containers = [{ name: "app", image: "web:v1", ...container }];
    await where.create(PODS, { metadata: { name: "pod" }, spec: { containers, ...spec } });
    if (!edit) continue;
    await eventually(async () => expect(await reportIn(where)).toMatchObject({ app: { ready: true } }));
    await edit(where);
  }
  await eventually(async () => {
    const expected = await reportIn(simulated);
    expect(expected).toMatchObject(settles);
    expect(await reportIn(ns)).toEqual(expected);
  });
  await simulated.close();
});
