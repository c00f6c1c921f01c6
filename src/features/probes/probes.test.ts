import { expect, test } from "vitest";
import { ANNOTATION } from "#api/keys";
import { MARKERS, NODE_PROBES } from "#api/probes/schema";
import { timestamp } from "#kube/objects";
import { NODES, PODS } from "#kube/resource";
import { contextOf, meta, NOW, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { Prober } from "./agent/prober.ts";
import { markerRules } from "./feature.ts";
import { planNodeProbes } from "./node.ts";
import { serverlessProbeRule } from "./pod-rule.ts";
import { markPod } from "./results.ts";

/** The state after each look, a second apart. A word is an exit code, `error`, `exited`, or `new` for a new container. */
async function states(words, probe = {}, stored) {
  let [now, word, id] = [NOW, "", 0];
  const runtime = {
    containers: async () =>
      new Map([["app", { id: `c${id}`, state: word === "exited" ? word : "running", startedAt: id ? now : 0 }]]),
    exec: async () =>
      word === "error" ? Promise.reject(new Error("no")) : { exitCode: Number(word), stdout: "", stderr: "" },
  };
  const agent = { runtime, host: { clock: { now: () => now, elapsed: () => now } } };
  const prober = new Prober(
    agent,
    { pod: {}, name: "m#p", containerName: "app", probe: { exec: {}, ...probe } },
    stored,
  );
  const seen = [];
  for (word of words.split(" ")) {
    id += Number(word === "new");
    await prober.step(() => undefined);
    seen.push(prober.state);
    now += 1000;
  }
  return seen;
}

test.for([
  ["0 0 1 1 0 1 1 1", { successThreshold: 2, failureThreshold: 3 }, "USSSSSSF"],
  ["0 1 error 1", { failureThreshold: 2 }, "SSSF"],
  ["0 exited new", { failureThreshold: 9 }, "SFU"],
  ["0 1 1 1", { periodSeconds: 3 }, "SSSF"],
])("the results %s with %o give %s", async ([words, probe, expected]) => {
  expect((await states(words, probe)).map(({ state }) => state[0]).join("")).toBe(expected);
});

test("a restarted agent that finds the same result leaves the stored state as it is", async () => {
  const stored = { name: "m#p", state: "Succeeded", lastProbeTime: timestamp(NOW - 3_600_000) };
  expect(await states("0 0 0", { successThreshold: 2 }, stored)).toEqual([stored, stored, stored]);
});

test("a marker leaves its deletion cost to the WorkloadSpread that writes the pod's", () => {
  const markerPolicy = [{ state: "Succeeded", annotations: { [ANNOTATION.deletionCost]: "-10" } }];
  const results = [{ probe: { markerPolicy }, state: { name: "m#p", state: "Succeeded" } }];
  const written = (annotations) =>
    markPod(podOf("p", { annotations }), results).map(({ writes }) => writes[0].patch.metadata.annotations);
  expect(written({})).toEqual([{ [ANNOTATION.deletionCost]: "-10" }]);
  const spread = { [ANNOTATION.deletionCostBy]: "zones", [ANNOTATION.deletionCost]: "200" };
  expect(written(spread)).toEqual([{ [ANNOTATION.markedDeletionCost]: "-10" }]);
  expect(written({ ...spread, [ANNOTATION.markedDeletionCost]: "-10" })).toEqual([]);
});

test("a new pod tells a virtual node's provider of the probes that have a condition and a container", () => {
  const probe = { tcpSocket: { port: 80 } };
  const probes = [
    { name: "a", containerName: "app", probe, podConditionType: "test/a" },
    { name: "b", containerName: "absent", probe, podConditionType: "test/b" },
  ];
  const view = viewOf([
    [MARKERS, [{ metadata: meta("m"), spec: { selector: { matchLabels: { app: "web" } }, probes } }]],
  ]);
  const object = { metadata: { labels: { app: "web" } }, spec: { containers: [{ name: "app" }] } };
  const { annotations } = serverlessProbeRule.review({ object, namespace: "shop" }, contextOf({ view })).object
    .metadata;
  expect([JSON.parse(annotations[ANNOTATION.podProbes]), annotations[ANNOTATION.podProbeMarkers]]).toEqual([
    [probes[0]],
    "m",
  ]);
});

test("a marker that is too large for its node does not take the others with it", () => {
  const markerOf = (name, command) => {
    const probes = [
      { name: "p", containerName: "app", probe: { exec: { command: [command] } }, podConditionType: `test/${name}` },
    ];
    return { metadata: meta(name), spec: { selector: { matchLabels: { app: "web" } }, probes } };
  };
  const pod = podOf("web", { labels: { app: "web" } });
  const node = { metadata: { name: "node-1" } };
  const view = viewOf([
    [MARKERS, [markerOf("huge", "x".repeat(600_000)), markerOf("small", "x")]],
    [PODS, [{ ...pod, status: { ...pod.status, initialized: true } }]],
    [NODES, [node]],
    [NODE_PROBES, [node]],
  ]);
  const { actions, waits } = planNodeProbes("node-1", contextOf({ view }));
  expect(actions[0].writes[0].patch.spec.podProbes).toMatchObject([{ probes: [{ name: "small#p" }] }]);
  expect(waits).toMatchObject([{ reason: { name: "TooManyProbes" }, subject: "shop/huge" }]);
});

test("a probe's terminationGracePeriodSeconds is accepted with a warning", () => {
  const probes = [undefined, 5].map((terminationGracePeriodSeconds, i) => ({
    name: `p${i}`,
    containerName: "app",
    probe: { tcpSocket: { port: 80 }, terminationGracePeriodSeconds },
    podConditionType: `test/p${i}`,
  }));
  expect(
    markerRules.validate({ object: { spec: { selector: { matchLabels: { app: "web" } }, probes } } }),
  ).toMatchObject({
    problems: [],
    warnings: [{ field: "spec.probes[1].probe.terminationGracePeriodSeconds" }],
  });
});

test.for([
  [{ grpc: { port: 9000, service: "cart" } }, []],
  [{ grpc: { port: 0 } }, ["spec.probes[0].probe.grpc.port"]],
  [{ grpc: { port: 9000 }, tcpSocket: { port: 80 } }, ["spec.probes[0].probe"]],
])("the gRPC probe %j is faulted in %j", ([probe, fields]) => {
  const probes = [{ name: "cart", containerName: "app", probe, podConditionType: "test/cart" }];
  const { problems } = markerRules.validate({
    object: { spec: { selector: { matchLabels: { app: "web" } }, probes } },
  });
  expect(problems.map(({ field }) => field)).toEqual(fields);
});
