import { readdir, readFile } from "node:fs/promises";
import { beforeAll, describe, expect } from "vitest";
import { MARKERS, NODE_PROBES } from "#api/probes/schema";
import { PODS } from "#kube/resource";
import { condition, eventually, isReady } from "../support/cluster.ts";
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
} from "../support/kinds/agent.ts";
import { converged, running, setImage } from "../support/kinds/cloneset.ts";
import { ended, nodeImage, pullJob, pullSecret } from "../support/kinds/images.ts";
import { IDLE, publishImage } from "./support/images.ts";
import { PRIVATE_REGISTRY } from "./support/machines.ts";
import { exec, nodesTest as test } from "./support/nodes.ts";
import { startPrivateRegistry } from "./support/private-registry.ts";

const NODE = { name: "node-1", status: "http://10.88.0.11:10221" };
const DAEMON = /trimtab\.js\0daemon\0/;
const CONTAINERD = /^containerd\0--config/;
const read = (id, file) => readFile(`/proc/${id}/${file}`, "utf8").catch(() => "");
const health = async () => (await fetch(`${NODE.status}/healthz`)).status;

/** The suite has its own PID namespace, so it sees only processes that it started. */
async function processOnNode(command) {
  for (const id of (await readdir("/proc")).filter((entry) => /^\d+$/.test(entry))) {
    if (command.test(await read(id, "cmdline")) && (await read(id, "net/fib_trie")).includes("10.88.0.11"))
      return Number(id);
  }
  throw new Error(`no process matches ${command}`);
}

const daemonsReady = (ns) =>
  eventually(async () => {
    const pods = await ns.client.list(PODS, { namespace: "kruise-system", labelSelector: "control-plane=daemon" });
    expect(pods.map(isReady)).toEqual([true, true]);
    for (const name of ["node-1", "node-2"]) expect(await nodeImage(ns, name)).toBeDefined();
    return pods;
  });

/** Its container `app` notes each hook and each SIGTERM in a volume, and ends only once /notes/go exists. */
async function slowPod(ns) {
  const script =
    "trap 'echo term >>/notes/log; until [ -e /notes/go ]; do sleep 0.2; done; exit 0' TERM; sleep 86400 & wait";
  const volumeMounts = [{ name: "notes", mountPath: "/notes" }];
  const lifecycle = { preStop: { exec: { command: ["sh", "-c", "echo hook >>/notes/log"] } } };
  const containers = [
    { ...NEIGHBOURS[1], volumeMounts },
    { ...NEIGHBOURS[0], volumeMounts, lifecycle, command: ["sh", "-c", script] },
  ];
  const spec = {
    nodeName: NODE.name,
    containers,
    volumes: [{ name: "notes", emptyDir: {} }],
    terminationGracePeriodSeconds: 120,
  };
  await ns.create(PODS, { metadata: { name: "web", labels: { app: "web" } }, spec });
  return readyPod(ns);
}

const marker = (ns, probes) =>
  ns.create(MARKERS, {
    metadata: { name: "checks" },
    spec: {
      selector: { matchLabels: { app: "web" } },
      probes: Object.entries(probes).map(([name, probe]) => {
        return {
          name,
          containerName: "neighbour",
          probe: { timeoutSeconds: 20, ...probe },
          podConditionType: `test/${name}`,
        };
      }),
    },
  });

const conditionOf = (ns, name, expected) =>
  eventually(async () => expect(condition(await ns.get(PODS, "web"), `test/${name}`)).toMatchObject(expected));

beforeAll(async () => {
  for (const image of ["nginx:1.27", "fresh:v1", "locked:v1", "later:v1"]) await publishImage(image, IDLE);
});

describe.concurrent("the node agent", () => {
  test("pulls to every node, with a password too, and says why it cannot", async ({ ns }) => {
    const [daemon] = await daemonsReady(ns);
    const registry = await startPrivateRegistry("s3cret-word");
    const locked = `${PRIVATE_REGISTRY}/library/locked:v1`;
    await Promise.all([
      pullJob(ns, "open", "fresh:v1"),
      pullJob(ns, "missing", "fresh:v9"),
      pullJob(ns, "anonymous", locked),
    ]);
    expect(await ended(ns, "open")).toMatchObject({ desired: 2, succeeded: 2 });
    expect(await ended(ns, "missing")).toMatchObject({ failed: 2, failedNodes: ["node-1", "node-2"] });
    expect(await ended(ns, "anonymous")).toMatchObject({ failed: 2 });
    expect((await nodeImage(ns)).status.imageStatuses.fresh.tags).toMatchObject([
      { phase: "Succeeded", imageID: expect.stringMatching(/^fresh@sha256:/) },
      { phase: "Failed", message: expect.stringContaining("fresh:v9: not found") },
    ]);
    await pullSecret(ns, PRIVATE_REGISTRY, "s3cret-word");
    await pullJob(ns, "known", locked, { pullSecrets: ["login"] });
    expect(await ended(ns, "known")).toMatchObject({ succeeded: 2 });
    registry.close();
    const containers = [{ name: "app", image: locked, imagePullPolicy: "Never" }];
    await ns.create(PODS, { metadata: { name: "web" }, spec: { containers } });
    const { imageID } = statusIn(await readyPod(ns), "app");
    await pullJob(ns, "digest", imageID.replace(/^.*\/locked@/, "locked@"), { imagePullPolicy: "Always" });
    expect(await ended(ns, "digest")).toMatchObject({ succeeded: 2 });
    expect(await ns.kubectl(["logs", "-n", "kruise-system", daemon.metadata.name])).not.toContain("s3cret");
  });

  test("marks idle game servers, which scaling in removes first", ({ ns }) =>
    scaleInIdleServers(ns, (pod) => exec(ns, pod, "touch /tmp/players")));

  test("restarts one container and leaves its neighbour", async ({ ns }) => {
    const before = await slowPod(ns);
    await exec(ns, before, "touch /notes/go");
    expect(await restartCommand(ns, "web", "-c", "app")).toMatchObject({ code: 0 });
    const after = await readyPod(ns);
    expect(restartCounts(after)).toEqual([1, 0]);
    expect(statusIn(after, "neighbour").containerID).toBe(statusIn(before, "neighbour").containerID);
    expect(await exec(ns, after, "cat /notes/log")).toBe("hook\nterm\n");
  });

  test("restarts only the container whose env reads a changed label", async ({ ns }) => {
    const pod = await changeLabelThatEnvReads(ns, "two\nlines <&>");
    expect(await exec(ns, pod, 'echo "$TIER $MODE"')).toBe("new two\nlines <&>\n");
  });

  test("finishes an update to another name for the same digest", async ({ ns }) => {
    await publishImage("twin:v1", IDLE, ["v2"]);
    const [before] = await running(ns, { replicas: 1, container: { image: "twin:v1" } });
    await setImage(ns, "twin:v2");
    const [after] = await converged(ns);
    expect(statusIn(after, "app")).toMatchObject({ restartCount: 1, imageID: statusIn(before, "app").imageID });
  });

  test("ends a job's sidecar", async ({ ns }) => {
    const env = [{ name: "KRUISE_TERMINATE_SIDECAR_WHEN_JOB_EXIT", value: "true" }];
    const containers = [
      { ...NEIGHBOURS[1], env },
      { ...NEIGHBOURS[0], command: ["sleep", "3"] },
    ];
    await ns.create(PODS, { metadata: { name: "job" }, spec: { restartPolicy: "Never", containers } });
    await eventually(async () => expect((await ns.get(PODS, "job")).status.phase).toBe("Succeeded"));
  });
});

test.for([
  ["the daemon", DAEMON],
  ["containerd", CONTAINERD],
])("when %s is killed in mid-restart, the restart ends and nothing is stopped twice", async ([, command], { ns }) => {
  await daemonsReady(ns);
  const pod = await slowPod(ns);
  await marker(ns, { file: { exec: { command: ["test", "-e", "/notes/go"] } } });
  await conditionOf(ns, "file", { status: "False" });
  await askRestart(ns, "slow", "web", { strategy: { forceRecreate: true } });
  await eventually(async () =>
    expect(await ns.kubectl(["get", "crr", "slow", "-o=yaml"])).toMatch(/which\s+has\s+until/),
  );
  await eventually(async () => expect(await exec(ns, pod, "cat /notes/log")).toBe("hook\nterm\n"));
  const [agent, victim] = [await processOnNode(DAEMON), await processOnNode(command)];
  if (command === CONTAINERD) {
    // It would be back too soon for the outage to show.
    process.kill(victim, "SIGSTOP");
    await eventually(async () => expect(await health()).toBe(500));
  }
  await pullJob(ns, "meanwhile", "later:v1", { imagePullPolicy: "Always" });
  process.kill(victim, "SIGKILL");
  await eventually(async () =>
    expect([await processOnNode(command), await health()]).toEqual([expect.toSatisfy((id) => id !== victim), 200]),
  );
  await eventually(() => exec(ns, pod, "touch /notes/go"));
  expect((await completed(ns, "slow")).containerRecreateStates).toEqual([
    { name: "app", phase: "Succeeded", isKilled: true },
  ]);
  expect(await ended(ns, "meanwhile")).toMatchObject({ succeeded: 2 });
  await conditionOf(ns, "file", { status: "True" });
  expect(restartCounts(await readyPod(ns))).toEqual([1, 0]);
  expect(await exec(ns, pod, "cat /notes/log")).toBe("hook\nterm\n");
  if (command === CONTAINERD) expect(await processOnNode(DAEMON)).toBe(agent);
});

test("steady probes write nothing, hung and noisy ones harm no other, and the daemon stays under 90 MiB", async ({
  ns,
}) => {
  await daemonsReady(ns);
  const pod = await slowPod(ns);
  await exec(ns, pod, "touch /notes/go");
  const shell = (script) => ({ exec: { command: ["sh", "-c", script] } });
  await marker(ns, {
    http: { httpGet: { port: 80, path: "/" } },
    absent: { httpGet: { port: 80, path: "/absent" } },
    tcp: { tcpSocket: { port: 80 } },
    closed: { tcpSocket: { port: 81 } },
    hung: { ...shell("sleep 600"), timeoutSeconds: 2 },
    noisy: shell("yes | head -c 8000000"),
    counted: shell("echo >>/notes/count"),
  });
  await conditionOf(ns, "http", { status: "True", message: "web:v1\n" });
  await conditionOf(ns, "absent", { status: "False", message: "the HTTP request got the status 404" });
  await conditionOf(ns, "tcp", { status: "True" });
  await conditionOf(ns, "closed", { status: "False", message: expect.stringContaining("ECONNREFUSED") });
  await conditionOf(ns, "hung", { status: "False", message: "the command took longer than 2 s" });
  await conditionOf(ns, "noisy", { status: "True", message: "y\n".repeat(512) });
  await conditionOf(ns, "counted", { status: "True" });
  const own = async () =>
    (await ns.client.get(NODE_PROBES, NODE)).status.podProbeStatuses.map(({ namespace }) => namespace);
  await eventually(async () => expect(await own()).toEqual([ns.name]));
  const versions = async () =>
    [await ns.client.get(NODE_PROBES, NODE), await ns.get(PODS, "web")].map(({ metadata }) => metadata.resourceVersion);
  const before = await versions();
  await exec(ns, pod, "rm /notes/count; until [ $(cat /notes/count | wc -l) -ge 20 ]; do sleep 1; done");
  expect(await versions()).toEqual(before);
  const peak = Number(/VmHWM:\s+(\d+)/.exec(await read(await processOnNode(DAEMON), "status"))[1]) / 1024;
  console.log(`the daemon's peak resident memory: ${peak.toFixed(1)} MiB`);
  expect(peak).toBeLessThan(90);
});
