import { expect, test } from "vitest";
import { CANARY_STAMP, INFLATED } from "#api/rollout/keys";
import { controllerReference, PODS } from "#kube/resource";
import { podOf } from "../../../../test/support/unit/plans.ts";
import { ReleaseFixture } from "../../../../test/support/unit/release-plans.ts";
import { createReplicaSet } from "../styles/replica-set-writes.ts";
import { holdController } from "./controller.ts";

const MIN_READY = "MinReadySecondsStrategy=true";

/** Runs the controller until it has nothing more to write to the workload. */
function moves(fixture, more) {
  for (let passes = 0; passes < 5; passes++) {
    const before = fixture.workload;
    const others = fixture.carryOut(holdController(fixture.kind).plan("shop/web", fixture.context(more)));
    if (fixture.workload === before) return others;
  }
  throw new Error("it keeps writing to the workload");
}

const partitionOf = ({ workload }) => workload.spec.updateStrategy.rollingUpdate.partition;

test.for([
  ["is lowered for one pod", ["v1", "v1", "v1", "v1"], 3],
  ["goes on once that pod is available", ["v1", "v1", "v1", "v2"], 2],
  ["stays up while the budget is spent", ["v1!", "v1", "v1", "v2"], 32_767],
  ["goes back up once the step's pods exist, wherever they are", ["v2", "v2!", "v1", "v1"], 32_767],
])("a native StatefulSet's partition %s", ([, tags, partition]) => {
  const fixture = new ReleaseFixture("StatefulSet", tags, { hold: { size: "50%" }, podManagementPolicy: "Parallel" });
  expect([moves(fixture), partitionOf(fixture)]).toEqual([[], partition]);
});

test("in an ordered StatefulSet, the lowest pod that is down has its turn first", () => {
  const fixture = new ReleaseFixture("StatefulSet", ["v1", "v1!", "v1!", "v1"], { hold: { size: 1 } });
  expect([moves(fixture), fixture.hold.moving]).toEqual([[expect.stringContaining("delete pod web-1")], ["web-1"]]);
});

test("a StatefulSet's pods that are down on a superseded revision go at once, and ready ones wait their turn", () => {
  const fixture = new ReleaseFixture("StatefulSet", ["v1", "v0", "v0!", "v0!"], { hold: { size: 1 } });
  expect(moves(fixture).map((move) => move.split(":")[0])).toEqual(["delete pod web-2", "delete pod web-3"]);
});

test.for(["StatefulSet", "DaemonSet"])(
  "a %s's excess goes back within the budget, unless it was let through",
  (kind) => {
    const movesOf = (tags, hold) => moves(new ReleaseFixture(kind, tags, { hold: { size: 1, ...hold } }));
    expect(movesOf(["v1", "v2", "v2", "v2"])).toEqual(["delete pod web-1: more pods are new than the release allows"]);
    expect(movesOf(["v1!", "v2", "v2", "v2"])).toEqual([]);
    expect(movesOf(["v1", "v2", "v2", "v2"], { kept: "75%" })).toEqual([]);
  },
);

test.for(["StatefulSet", "DaemonSet"])(
  "a pod in another namespace that names a %s as its owner is no excess",
  (kind) => {
    const fixture = new ReleaseFixture(kind, ["v2", "v1", "v1", "v1"], { hold: { size: 1 } });
    const stranger = podOf("web-3", {
      namespace: "other",
      node: "node-3",
      labels: { "controller-revision-hash": fixture.revision },
      ownerReferences: [controllerReference(fixture.resource, fixture.workload)],
    });
    expect(moves(fixture, [[PODS, [stranger]]])).toEqual([]);
  },
);

test("a DaemonSet names a node before it deletes its pod, takes one that is down first, and rounds its budget up", () => {
  const fixture = new ReleaseFixture("DaemonSet", ["v1", "v1", "v1!", "v1"], {
    hold: { size: "100%" },
    maxUnavailable: "30%",
  });
  expect(fixture.carryOut(holdController(fixture.kind).plan("shop/web", fixture.context()))).toEqual([]);
  expect(fixture.hold.moving).toEqual(["node-0", "node-2"]);
  expect(moves(fixture).map((move) => move.split(":")[0])).toEqual(["delete pod web-0", "delete pod web-2"]);
});

test("a DaemonSet's superseded pods go before its stable ones", () => {
  const fixture = new ReleaseFixture("DaemonSet", ["v1", "v0", "v1"], { hold: { size: 1 } });
  expect(moves(fixture).map((move) => move.split(":")[0])).toEqual(["delete pod web-1"]);
});

test.for(["", MIN_READY])("with gates %j, a Deployment that grows from one new pod gets stable ones", (gates) => {
  const fixture = new ReleaseFixture("Deployment", ["v2", "v2"], { hold: { size: "25%" }, replicas: 8, gates });
  expect(moves(fixture)).toEqual(["scale ReplicaSet web-v1: from 0 to 6"]);
});

test("a superseded ReplicaSet gets its minReadySeconds back, and until then Kubernetes is kept from judging it", () => {
  const fixture = new ReleaseFixture("Deployment", ["v1", "v2", "v2", "v0!"], {
    hold: { size: "50%" },
    gates: MIN_READY,
  });
  fixture.replicaSets = { v2: INFLATED, v0: INFLATED };
  fixture.workload = fixture.admit({
    ...fixture.workload,
    spec: { ...fixture.workload.spec, template: fixture.manifest({ tag: "v4" }).spec.template },
  }).object;
  expect([moves(fixture).length, fixture.workload.spec.paused]).toEqual([2, true]);
  fixture.replicaSets = {};
  expect([moves(fixture), fixture.workload.spec.paused]).toEqual([[], undefined]);
});

test.for([
  ["pauses the Deployment if the first two date from the same second", "2020-01-01T00:00:00Z", true],
  ["needs no pause if the second is the younger", "2020-01-01T00:00:01Z", undefined],
])("a third version %s", ([, creationTimestamp, paused]) => {
  const fixture = new ReleaseFixture("Deployment", ["v1", "v2"], { hold: { size: "50%" }, gates: MIN_READY });
  fixture.replicaSets = { v2: INFLATED };
  fixture.revisionMetadata = { v1: { creationTimestamp: "2020-01-01T00:00:00Z" }, v2: { creationTimestamp } };
  expect(fixture.admit(fixture.manifest({ tag: "v3" })).object.spec.paused).toBe(paused);
});

test("a hold whose Rollout is gone, or whose label names another, moves nothing", () => {
  const [orphan, revived] = [0, 1].map(() => new ReleaseFixture("Deployment", ["v1", "v1"], { hold: { size: 1 } }));
  expect(moves(orphan)).toEqual(["scale ReplicaSet web-v2: from 0 to 1", "scale ReplicaSet web-v1: from 2 to 1"]);
  orphan.rollout.metadata.name = "other";
  revived.workload.metadata.labels["trimtab.io/hold"] = "another";
  expect([moves(orphan), moves(revived)]).toEqual([[], []]);
});

test("a scale-in before the first step leaves a Deployment's last stable pod", () => {
  const fixture = new ReleaseFixture("Deployment", ["v1", "v2", "v2"], { hold: { revision: undefined }, replicas: 2 });
  expect([moves(fixture), fixture.hold]).toMatchObject([
    ["scale ReplicaSet web-v2: from 2 to 1"],
    { kept: 2, keptAmong: 3 },
  ]);
});

test.for(["", MIN_READY])(
  "with gates %j, an undo does not stall on a ReplicaSet that states an older size",
  (gates) => {
    const fixture = new ReleaseFixture("Deployment", ["v0"], { hold: { ending: "back" }, gates });
    expect(moves(fixture)).toEqual([]);
    fixture.revisionMetadata = { v0: { annotations: { "deployment.kubernetes.io/desired-replicas": "5" } } };
    expect(moves(fixture)).toEqual(["scale ReplicaSet web-v0: from 1 to 1"]);
  },
);

test("a canary's ReplicaSet that the Deployment adopted in a restore keeps its pods until the routes are gone", () => {
  const hold = { style: "canary", routed: true, size: 0 };
  const fixture = new ReleaseFixture("Deployment", ["v1", "v1", "v0"], { hold, replicas: 2 });
  fixture.revisionMetadata = { v0: { labels: { "pod-template-hash": "v0", [CANARY_STAMP]: "s" } } };
  const movesWhile = (reason) => {
    fixture.rollout.status = { conditions: [{ type: "Progressing", status: "True", reason }] };
    return moves(fixture);
  };
  expect(movesWhile("Initializing")).toEqual([]);
  expect(movesWhile("InRolling")).toEqual(["scale ReplicaSet web-v0: from 1 to 0"]);
});

test("no ReplicaSet grows into the room of pods that another has yet to remove", () => {
  const fixture = new ReleaseFixture("Deployment", ["v1", "v1", "v2"], { hold: { size: 2 }, replicas: 4, maxSurge: 0 });
  fixture.revisionMetadata = { v1: { generation: 2 } };
  expect(moves(fixture)).toEqual([]);
  fixture.revisionMetadata = {};
  expect(moves(fixture)).toEqual(["scale ReplicaSet web-v2: from 1 to 2"]);
});

test("no ReplicaSet is created in the room of pods that another has yet to remove", () => {
  const fixture = new ReleaseFixture("Deployment", ["v1", "v1", "v2"], { hold: { size: 2 }, replicas: 4, maxSurge: 0 });
  fixture.replicaSets = { v2: { template: fixture.manifest({ tag: "superseded" }).spec.template } };
  fixture.revisionMetadata = { v1: { generation: 2 } };
  expect(moves(fixture)).toEqual([]);
  fixture.revisionMetadata = {};
  expect(moves(fixture)).toContainEqual(expect.stringContaining("create ReplicaSet"));
});

test("a ReplicaSet's name is valid where its Deployment's is cut at a dot", () => {
  const { workload } = new ReleaseFixture("Deployment", ["v1"]);
  workload.metadata.name = `${"a".repeat(241)}.b`;
  const { subject } = createReplicaSet(workload, { all: [] }, 1);
  expect(subject).toMatch(/^a{241}-\w+$/);
});
