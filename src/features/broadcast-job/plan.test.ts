import { expect, test } from "vitest";
import { pinnedNode } from "#kube/node-fit";
import { timestamp } from "#kube/objects";
import { NODES, PODS } from "#kube/resource";
import { broadcastJob } from "../../../test/support/kinds/advanced.ts";
import {
  cachedPod,
  createdBy,
  nodesUpTo,
  ownedBy,
  reasonsOf,
  subjectsOf,
  tainted,
} from "../../../test/support/unit/passes.ts";
import { contextOf, LONG_AGO, meta, NOW, viewOf } from "../../../test/support/unit/plans.ts";
import { planBroadcastJob } from "./plan.ts";

const [DONE, FAILED] = [{ phase: "Succeeded" }, { phase: "Failed" }];

/** `pods` are on nodes `n0`, `n1`, … in turn. `ownSpec` is what the server says of them. */
function plan({ count = 5, nodes, pods = [], status, ownSpec, ...options }) {
  const job = { ...broadcastJob(options), metadata: meta("web"), status };
  const labels = { "broadcastjob-name": "web", "broadcastjob-controller-uid": "uid-web" };
  const cached = pods.map((traits, n) =>
    cachedPod(String(n), {
      labels,
      ownerReferences: ownedBy(job),
      spec: { nodeName: `n${n}`, restartPolicy: "OnFailure" },
      ...traits,
    }),
  );
  const whole = ({ path }) => ({
    code: 200,
    body: { metadata: meta(path.split("/").at(-1)), spec: { containers: [], ...ownSpec } },
  });
  return planBroadcastJob(
    job,
    contextOf({
      view: viewOf(
        [
          [PODS, cached],
          [NODES, nodesUpTo(count, nodes)],
        ],
        whole,
      ),
    }),
  );
}

const filled = (options) =>
  createdBy(plan(options))
    .map(({ spec }) => pinnedNode(spec).slice(1))
    .join(" ");
const asking = (cpu, rest) => ({ name: "x", resources: { requests: { cpu } }, ...rest });

test.for([
  [{ count: 10, parallelism: "25%" }, "0 1 2"],
  [{ count: 10, parallelism: "25%", pods: [DONE, {}, {}] }, "3"],
  [{ parallelism: 0 }, ""],
  [{ paused: true }, ""],
  [
    {
      nodes: [
        tainted("NoSchedule"),
        tainted("NoExecute"),
        { spec: { unschedulable: true } },
        tainted("PreferNoSchedule"),
      ],
    },
    "3 4",
  ],
  [{ count: 1, nodes: [{ spec: { unschedulable: true } }], pod: { tolerations: [{ operator: "Exists" }] } }, "0"],
  [{ pod: { nodeName: "n3" } }, "3"],
  [{ count: 1, pod: { containers: [asking("1"), asking("1")], initContainers: [asking("2")] } }, "0"],
  [
    { count: 1, pod: { containers: [asking("1500m")], initContainers: [asking("1", { restartPolicy: "Always" })] } },
    "",
  ],
  [{ count: 1, container: { resources: { limits: { "example.com/gpu": "1" } } } }, ""],
])("%j starts pods on nodes %j", ([options, expected]) => {
  expect(filled(options)).toBe(expected);
});

test("no two of 10,000 nodes get the same pod name, and a node's name does not depend on the pass", () => {
  const names = (options) => createdBy(plan(options)).map(({ metadata }) => metadata.name);
  expect(new Set(names({ count: 10_000 })).size).toBe(10_000);
  expect(names({ pods: [{}, {}] })).toEqual(names({}).slice(2));
});

test.for([
  [3, [2, 1], 0],
  [3, [2, 2], 1],
  [undefined, [1], 1],
])("with restartLimit %s, restarts of %j make %i failed", ([restartLimit, restarts, failed]) => {
  expect(plan({ pods: [{ restarts }], failurePolicy: { type: "Continue", restartLimit } }).status).toMatchObject({
    failed,
    active: 1 - failed,
  });
});

test("FailFast counts the active pods as failed, and stops them once that is stored", () => {
  const options = { parallelism: 3, pods: [DONE, { restarts: [1] }, {}, {}] };
  const { status, actions, effects } = plan(options);
  expect(status).toMatchObject({
    phase: "failed",
    desired: 5,
    active: 0,
    succeeded: 1,
    failed: 3,
    conditions: [
      { type: "Failed", reason: "Failed" },
      { type: "Ready", status: "False" },
      { type: "Stalled", reason: "JobFailed" },
    ],
  });
  expect([actions, effects[0].event.reason]).toEqual([undefined, "failed pod is found"]);
  const after = plan({ ...options, status });
  expect([subjectsOf(after, "delete pod"), createdBy(after), after.status]).toEqual([["1", "2", "3"], [], status]);
});

test.for([
  [
    "every pod failed, under Continue",
    { pods: [FAILED, { restarts: [1] }], failurePolicy: { type: "Continue" } },
    "completed",
  ],
  ["a pod deleted in mid-run", { pods: [DONE, { deletionTimestamp: LONG_AGO }] }, "running"],
  [
    "a deleted pod that failed as it was stopped",
    { pods: [DONE, { ...FAILED, deletionTimestamp: LONG_AGO }] },
    "running",
  ],
  [
    "a deleted pod that a finalizer keeps",
    { pods: [DONE, { ...DONE, deletionTimestamp: LONG_AGO, finalizers: ["a/b"] }] },
    "completed",
  ],
  ["type Never", { pods: [DONE, DONE], completionPolicy: { type: "Never" } }, "running"],
  ["type Never and a failed pod", { pods: [FAILED], completionPolicy: { type: "Never" } }, "failed"],
  ["no node", { count: 0 }, "running"],
  [
    "a pause past the deadline",
    { paused: true, status: { startTime: LONG_AGO }, completionPolicy: { activeDeadlineSeconds: 1 } },
    "paused",
  ],
])("with %s, the phase is right", ([, options, phase]) => {
  expect(plan({ count: 2, ...options }).status.phase).toBe(phase);
});

test("a job that fits no node says so once it has stalled", () => {
  const status = { ...plan({ count: 0 }).status, lastProgressTime: LONG_AGO };
  expect(plan({ count: 0, status }).status.conditions).toContainEqual(
    expect.objectContaining({ type: "Stalled", message: expect.stringContaining("waits for a node") }),
  );
});

test("a pause by the failure policy has one event", () => {
  const options = { pods: [FAILED], failurePolicy: { type: "Pause" } };
  const { status, effects } = plan(options);
  expect([effects.length, plan({ ...options, status }).effects]).toEqual([1, []]);
});

test("an active pod leaves a node that its own spec no longer fits, and a finished one stays", () => {
  const options = { count: 2, pods: [{}, DONE], nodes: [tainted("NoSchedule"), tainted("NoSchedule")] };
  expect(plan(options)).toMatchObject({
    actions: [{ what: "delete pod", subject: "0" }],
    status: { desired: 0, succeeded: 1, failed: 0 },
  });
  expect(plan({ ...options, ownSpec: { tolerations: [{ key: "busy", operator: "Exists" }] } })).toMatchObject({
    actions: [],
    status: { desired: 1 },
  });
});

test("a job does not complete while a pod runs on a node that it no longer fits", () => {
  const options = { count: 2, nodes: [tainted("NoSchedule")] };
  expect(plan({ ...options, pods: [{}, DONE] })).toMatchObject({
    actions: [{ what: "delete pod", subject: "0" }],
    status: { phase: "running" },
  });
  expect(plan({ ...options, pods: [{ deletionTimestamp: LONG_AGO }, DONE] }).status).toMatchObject({
    phase: "completed",
    active: 0,
  });
});

test("lowering parallelism deletes nothing", () => {
  const result = plan({ parallelism: 1, pods: [{}, {}] });
  expect([result.actions, reasonsOf(result)]).toEqual([[], ["TooManyActivePods"]]);
});

test("the deadline and the TTL are timed from status", () => {
  const start = timestamp(NOW - 10_000);
  expect(plan({ status: { startTime: start }, completionPolicy: { activeDeadlineSeconds: 60 } }).wakeAt).toBe(
    NOW + 51_000,
  );
  const status = { completionTime: start, conditions: [{ type: "Complete", status: "True" }] };
  expect(plan({ status, completionPolicy: { ttlSecondsAfterFinished: 10 } })).toMatchObject({
    actions: [],
    waits: [],
    effects: [],
    wakeAt: NOW + 1000,
  });
  expect(subjectsOf(plan({ status, completionPolicy: { ttlSecondsAfterFinished: 9 } }), "delete BroadcastJob")).toEqual(
    ["web"],
  );
});
