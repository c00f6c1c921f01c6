import { describe, expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { MARKERS, NODE_PROBES } from "#api/probes/schema";
import { RESTARTS } from "#api/restart/schema";
import { PODS } from "#kube/resource";
import { condition, eventually, isReady, Namespace, clusterTest as test } from "../../support/cluster.ts";
import {
  askRestart,
  changeLabelThatEnvReads,
  completed,
  NEIGHBOURS,
  readyPod,
  restartCommand,
  restartCounts,
  scaleInIdleServers,
  statusIn,
} from "../../support/kinds/agent.ts";
import { running } from "../../support/kinds/cloneset.ts";
import { ask } from "../../support/why.ts";

const failProbes = (ns, name, which) =>
  ns.patch(PODS, name, { metadata: { annotations: { "sandbox.trimtab.io/failing-probes": which } } });
const plainPod = (ns, spec = {}) =>
  ns.create(PODS, { metadata: { name: "web", labels: { app: "web" } }, spec: { containers: NEIGHBOURS, ...spec } });
const marker = (ns, name, ...probes) =>
  ns.create(MARKERS, { metadata: { name }, spec: { selector: { matchLabels: { app: "web" } }, probes } });
const probe = (name, check) => ({ name, containerName: "app", probe: check, podConditionType: `test/${name}` });
const conditionsAre = (ns, expected) =>
  eventually(async () => {
    const pod = await ns.get(PODS, "web");
    expect(Object.keys(expected).map((type) => condition(pod, type)?.status)).toEqual(Object.values(expected));
    return pod;
  });

describe.concurrent("probes", () => {
  test("the example marks idle pods, and scaling in removes them first", ({ ns }) =>
    scaleInIdleServers(ns, (pod) => failProbes(ns, pod.metadata.name, "all")));

  test("a command as a string, and a condition type among the annotations, work", async ({ ns }) => {
    await plainPod(ns);
    const markerPolicy = [
      { state: "Succeeded", labels: { idle: "true" }, annotations: { note: "free" } },
      { state: "Failed", labels: { idle: "false" }, annotations: { podConditionType: "game.io/idle" } },
    ];
    const written = { name: "Idle", containerName: "app", probe: { exec: "/home/game/idle.sh" }, markerPolicy };
    const [stored] = (await marker(ns, "game", written)).spec.probes;
    expect(stored).toMatchObject({
      probe: { exec: { command: [written.probe.exec] } },
      podConditionType: "game.io/idle",
    });
    expect((await conditionsAre(ns, { "game.io/idle": "True" })).metadata.annotations.note).toBe("free");
    await failProbes(ns, "web", "/home/game/idle.sh");
    const { labels, annotations } = (await conditionsAre(ns, { "game.io/idle": "False" })).metadata;
    expect([labels.idle, annotations.note, annotations.podConditionType]).toEqual(["false", undefined, undefined]);
  });

  test("probes of one container are kept apart, and a hung one holds up no other", async ({ ns }) => {
    await plainPod(ns, { containers: [{ ...NEIGHBOURS[0], ports: [{ name: "http", containerPort: 80 }] }] });
    const hung = probe("hung", { exec: { command: ["sleep", "infinity"] }, timeoutSeconds: 3600 });
    await marker(
      ns,
      "m",
      hung,
      probe("tcp", { tcpSocket: { port: 81 } }),
      probe("http", { httpGet: { port: "http", path: "/" } }),
    );
    await conditionsAre(ns, { "test/tcp": "True", "test/http": "True" });
    await failProbes(ns, "web", "80");
    await conditionsAre(ns, { "test/tcp": "True", "test/http": "False" });
    await expect(marker(ns, "bad", { ...hung, podConditionType: "Ready" })).rejects.toMatchObject({ code: 400 });
  });

  test("deleting a marker spares one whose name ends in its own, and its namesake elsewhere", async ({ ns }) => {
    const other = await Namespace.create(ns.layout);
    const check = { tcpSocket: { port: 80 } };
    for (const each of [ns, other]) await plainPod(each, { nodeName: "node-1" });
    await Promise.all([
      marker(ns, "a", probe("x", check)),
      marker(ns, "beta", probe("y", check)),
      marker(other, "a", probe("x", check)),
    ]);
    await Promise.all([
      conditionsAre(ns, { "test/x": "True", "test/y": "True" }),
      conditionsAre(other, { "test/x": "True" }),
    ]);
    await ns.kubectl(["delete", "podprobemarker", "a"]);
    const { podProbes } = (await ns.client.get(NODE_PROBES, { name: "node-1" })).spec;
    const left = ({ name }) => podProbes.find(({ namespace }) => namespace === name).probes.map((each) => each.name);
    expect([left(ns), left(other)]).toEqual([["beta#y"], ["a#x"]]);
    await other.close();
  });
});

describe.concurrent("restarts", () => {
  test("the example takes the pod out of service, restarts one container and puts it back", async ({ ns }) => {
    await plainPod(ns, { readinessGates: [{ conditionType: "KruisePodReady" }] });
    await readyPod(ns);
    const states = await ns.record();
    await ns.kubectl(["apply", "-f", "examples/restart.yaml"]);
    expect((await completed(ns, "restart-app")).containerRecreateStates).toEqual([
      { name: "app", phase: "Succeeded", isKilled: true },
    ]);
    expect(restartCounts(await readyPod(ns))).toEqual([1, 0]);
    const [unready] = (await states()).find(([pod]) => !isReady(pod));
    expect(unready.status.containerStatuses.map(({ ready }) => ready)).toEqual([true, true]);
    const alpha = await ns.get({ ...RESTARTS, version: "v1alpha1" }, "restart-app");
    expect(alpha.metadata.annotations).toHaveProperty(["crr.apps.kruise.io/unready-acquired"]);
    await eventually(async () => expect((await ns.get(RESTARTS, "restart-app")).metadata.finalizers).toBeUndefined());
  });

  test("trimtab restart reports success, a wrong name, and a pod that cannot restart", async ({ ns }) => {
    await plainPod(ns);
    const forever = { ...NEIGHBOURS[0], command: ["sleep", "infinity"] };
    await ns.create(PODS, { metadata: { name: "once" }, spec: { restartPolicy: "Never", containers: [forever] } });
    await Promise.all([readyPod(ns), readyPod(ns, "once")]);
    expect(await restartCommand(ns, "web", "-c", "neighbour")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("neighbour: restarted"),
    });
    expect(restartCounts(await readyPod(ns))).toEqual([0, 1]);
    expect((await restartCommand(ns, "web", "-c", "ap")).stderr).toContain("the pod's containers are app, neighbour");
    expect(await restartCommand(ns, "once")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("allows no restart"),
    });
    expect((await ns.get(PODS, "once")).status.phase).toBe("Running");
  });

  test("a stop that outlasts the deadline is pending through its hook, and is still reported", async ({ ns }) => {
    const lifecycle = { preStop: { exec: { command: ["sleep", "8"] } } };
    await plainPod(ns, { containers: [{ ...NEIGHBOURS[0], lifecycle }, NEIGHBOURS[1]] });
    await readyPod(ns);
    const history = await ns.record(RESTARTS);
    await askRestart(ns, "late", "web", { activeDeadlineSeconds: 3 });
    const { status } = await eventually(async () => {
      const request = await ns.get(RESTARTS, "late");
      expect(request.status.containerRecreateStates).toEqual([{ name: "app", phase: "Recreating", isKilled: true }]);
      expect(request.metadata.labels).not.toHaveProperty(["crr.apps.kruise.io/active"]);
      return request;
    });
    expect(status).toMatchObject({ phase: "Completed", message: expect.stringContaining("activeDeadlineSeconds") });
    const states = (await history()).flat().flatMap((each) => each.status?.containerRecreateStates ?? []);
    expect(new Set(states.flatMap(({ phase, isKilled }) => (isKilled ? [] : phase)))).toEqual(new Set(["Pending"]));
    await eventually(async () => expect(restartCounts(await readyPod(ns))).toEqual([1, 0]));
    expect((await ask(ns, RESTARTS, "late")).causes).toEqual([]);
  });

  test("a request spends the pod's budget for as long as it lasts, and a dry run spends none", async ({ ns }) => {
    const lifecycle = { preStop: { exec: { command: ["sleep", "600"] } } };
    const pods = await running(ns, {
      replicas: 2,
      container: { lifecycle },
      pod: { terminationGracePeriodSeconds: 600 },
    });
    const [first, second] = pods.map(({ metadata }) => metadata.name);
    const spec = { selector: { matchLabels: { app: "web" } }, maxUnavailable: 1 };
    await ns.create(BUDGETS, { metadata: { name: "web" }, spec });
    const request = { apiVersion: "apps.kruise.io/v1alpha1", kind: RESTARTS.kind, metadata: { name: "dry" } };
    await ns.kubectl(["apply", "--dry-run=server", "-f-"], {
      ...request,
      spec: { podName: second, containers: [{ name: "app" }] },
    });
    await askRestart(ns, "first", first);
    const entry = async () => (await ns.get(BUDGETS, "web")).status.unavailablePods[first];
    const entered = await entry();
    await eventually(async () => expect(Date.parse(await entry())).toBeGreaterThan(Date.parse(entered)));
    await expect(askRestart(ns, "second", second)).rejects.toMatchObject({ code: 403 });
    await askRestart(ns, "queued", first, { activeDeadlineSeconds: 3 });
    expect((await completed(ns, "queued")).message).toContain("not ready again within activeDeadlineSeconds");
    await expect(ns.patch(RESTARTS, "first", { spec: { podName: second } })).rejects.toMatchObject({ code: 403 });
    await ns.kubectl(["delete", "crr", "first"]);
  });

  test("a label change restarts only the container whose env reads it", async ({ ns }) => {
    await changeLabelThatEnvReads(ns, "two\nlines");
  });

  test("a job completes although its sidecar would run for ever", async ({ ns }) => {
    await ns.kubectl(["apply", "-f", "examples/job-sidecar.yaml"]);
    await ns.kubectl(["wait", "job/report", "--for=condition=Complete", "--timeout=90s"]);
    await eventually(async () => {
      const [pod] = await ns.pods();
      expect(pod.status.phase).toBe("Succeeded");
      expect(statusIn(pod, "log-shipper").state).toHaveProperty("terminated");
    });
  });
});
