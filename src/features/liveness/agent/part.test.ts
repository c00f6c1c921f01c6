import { expect, test } from "vitest";
import { failuresIn } from "#api/probes/liveness";
import { timestamp } from "#kube/objects";
import { Store } from "#runtime/cache/store";
import { fakeHost } from "../../../../test/support/unit/fake-clock.ts";
import { meta } from "../../../../test/support/unit/plans.ts";
import { livenessProber } from "./part.ts";

/** One pod on a node. `node.answer` is what its probes meet: an exit code, or an error of the runtime. */
function nodeWith(probe, container = {}, conditions = []) {
  const host = fakeHost();
  const store = new Store(expect.unreachable);
  const env = [...(container.env ?? []), { name: "TRIMTAB_LIVENESS_PROBE", value: JSON.stringify(probe) }];
  let pod = {
    metadata: meta("web", { ownerReferences: [{}] }),
    spec: { nodeName: "node-1", terminationGracePeriodSeconds: 40, containers: [{ name: "app", ...container, env }] },
    status: { podIP: "198.18.0.1", conditions },
  };
  const setStatus = (status) => store.put((pod = { ...pod, status: { ...pod.status, ...status } }));
  const node = { answer: 1, calls: [], advance: (seconds) => host.advance(seconds * 1000) };
  node.failures = () => failuresIn(pod.status.conditions);
  node.conditions = () => pod.status.conditions;
  node.run = (restartCount, started = true, startedAt = timestamp(host.clock.now())) => {
    const status = { name: "app", containerID: `id-${restartCount}`, restartCount, started };
    setStatus({ containerStatuses: [{ ...status, state: { running: { startedAt } } }] });
  };
  async function call(request) {
    node.calls.push({ at: host.clock.elapsed() / 1000, ...request });
    if (node.answer instanceof Error) throw node.answer;
    return { exitCode: node.answer, stdout: "", stderr: "no database\n", code: node.answer ? 500 : 200, body: "" };
  }
  node.run(0, !container.startupProbe);
  livenessProber.start({
    ...{ node: "node-1", host, signal: new AbortController().signal, sources: {}, events: { emit() {} } },
    cache: { informer: () => ({ store }) },
    client: { patch: async (_, __, { status }) => setStatus(status) },
    runtime: { exec: call },
    network: { get: call },
  });
  return node;
}

const EXEC = { exec: { command: ["check"] } };

test("three failures in a row after the initial delay are reported, and one success withdraws the report", async () => {
  const node = nodeWith({ ...EXEC, initialDelaySeconds: 20 });
  await node.advance(35);
  node.answer = 0;
  await node.advance(10);
  node.answer = 1;
  await node.advance(25);
  expect(node.calls.map(({ at }) => at)).toEqual([21, 31, 41, 51, 61]);
  expect(node.conditions()).toEqual([]);
  await node.advance(2);
  expect(node.failures()).toMatchObject([
    { name: "app", containerID: "id-0", graceSeconds: 40, message: "no database" },
  ]);
  node.answer = 0;
  await node.advance(10);
  expect(node.conditions()).toMatchObject([{ status: "False", message: "[]" }]);
});

test("each run of a container waits for its startup probe, and starts a fresh count", async () => {
  const node = nodeWith({ ...EXEC, terminationGracePeriodSeconds: 5 }, { startupProbe: EXEC });
  await node.advance(100);
  expect(node.calls).toEqual([]);
  node.run(0);
  await node.advance(15);
  node.run(1);
  await node.advance(15);
  expect([node.calls.map(({ container }) => container), node.failures()]).toEqual([
    ["id-0", "id-0", "id-1", "id-1"],
    [],
  ]);
  await node.advance(10);
  expect(node.failures()).toMatchObject([{ restartCount: 1, graceSeconds: 5 }]);
  node.run(2, false);
  await node.advance(1);
  expect(node.failures()).toEqual([]);
});

test("an error of the runtime counts for nothing, and a restarted agent keeps a report", async () => {
  const node = nodeWith(EXEC);
  node.answer = new Error("cannot exec");
  await node.advance(100);
  expect(node.failures()).toEqual([]);
  node.answer = 1;
  await node.advance(30);
  const next = nodeWith(EXEC, {}, node.conditions());
  await next.advance(5);
  expect([next.failures().length, next.conditions()]).toEqual([1, node.conditions()]);
});

test("a port's name and a command's variables are resolved as the kubelet resolves them", async () => {
  const web = nodeWith(
    { httpGet: { port: "admin" }, timeoutSeconds: 4 },
    { ports: [{ name: "admin", containerPort: 81 }] },
  );
  const shell = nodeWith({ exec: { command: ["$(A)", "$$(A)", "$(date)"] } }, { env: [{ name: "A", value: "a" }] });
  for (const node of [web, shell]) await node.advance(2);
  expect(web.calls).toMatchObject([{ host: "198.18.0.1", port: 81, path: "/", seconds: 4 }]);
  expect(shell.calls).toMatchObject([{ command: ["a", "$(A)", "$(date)"], seconds: 1 }]);
});
