import { expect, test } from "vitest";
import { Scene } from "../../../../test/support/release-plans.ts";
import { INFLATED } from "../../../api/rollout/keys.ts";
import { holdController } from "./controller.ts";

const MIN_READY = "MinReadySecondsStrategy=true";

/** Runs the controller until it has nothing more to write to the workload. */
function moves(scene) {
  for (let passes = 0; passes < 5; passes++) {
    const before = scene.workload;
    const others = scene.carryOut(holdController(scene.kind).plan("shop/web", scene.context()));
    if (scene.workload === before) return others;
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
  const scene = new Scene("StatefulSet", tags, { hold: { size: "50%" }, podManagementPolicy: "Parallel" });
  expect([moves(scene), partitionOf(scene)]).toEqual([[], partition]);
});

test("in an ordered StatefulSet, the lowest pod that is down has its turn first", () => {
  const scene = new Scene("StatefulSet", ["v1", "v1!", "v1!", "v1"], { hold: { size: 1 } });
  expect([moves(scene), scene.hold.moving]).toEqual([[expect.stringContaining("delete pod web-1")], ["web-1"]]);
});

test("a StatefulSet's pods that are down on a superseded revision go at once, and ready ones wait their turn", () => {
  const scene = new Scene("StatefulSet", ["v1", "v0", "v0!", "v0!"], { hold: { size: 1 } });
  expect(moves(scene).map((move) => move.split(":")[0])).toEqual(["delete pod web-2", "delete pod web-3"]);
});

test.for(["StatefulSet", "DaemonSet"])(
  "a %s's excess goes back within the budget, unless it was let through",
  (kind) => {
    const movesOf = (tags, hold) => moves(new Scene(kind, tags, { hold: { size: 1, ...hold } }));
    expect(movesOf(["v1", "v2", "v2", "v2"])).toEqual(["delete pod web-1: more pods are new than the release allows"]);
    expect(movesOf(["v1!", "v2", "v2", "v2"])).toEqual([]);
    expect(movesOf(["v1", "v2", "v2", "v2"], { kept: "75%" })).toEqual([]);
  },
);

test("a DaemonSet names a node before it deletes its pod, takes one that is down first, and rounds its budget up", () => {
  const scene = new Scene("DaemonSet", ["v1", "v1", "v1!", "v1"], { hold: { size: "100%" }, maxUnavailable: "30%" });
  expect(scene.carryOut(holdController(scene.kind).plan("shop/web", scene.context()))).toEqual([]);
  expect(scene.hold.moving).toEqual(["node-0", "node-2"]);
  expect(moves(scene).map((move) => move.split(":")[0])).toEqual(["delete pod web-0", "delete pod web-2"]);
});

test.for(["", MIN_READY])("with gates %j, a Deployment that grows from one new pod gets stable ones", (gates) => {
  const scene = new Scene("Deployment", ["v2", "v2"], { hold: { size: "25%" }, replicas: 8, gates });
  expect(moves(scene)).toEqual(["scale replica set web-v1: from 0 to 6"]);
});

test("a superseded ReplicaSet gets its minReadySeconds back, and until then Kubernetes is kept from judging it", () => {
  const scene = new Scene("Deployment", ["v1", "v2", "v2", "v0!"], { hold: { size: "50%" }, gates: MIN_READY });
  scene.replicaSets = { v2: INFLATED, v0: INFLATED };
  scene.workload = scene.admit({
    ...scene.workload,
    spec: { ...scene.workload.spec, template: scene.manifest({ tag: "v4" }).spec.template },
  }).object;
  expect([moves(scene).length, scene.workload.spec.paused]).toEqual([2, true]);
  scene.replicaSets = {};
  expect([moves(scene), scene.workload.spec.paused]).toEqual([[], undefined]);
});

test("a hold whose Rollout is gone, or whose label names another, moves nothing", () => {
  const [orphan, revived] = [0, 1].map(() => new Scene("Deployment", ["v1", "v1"], { hold: { size: 1 } }));
  expect(moves(orphan)).toEqual(["scale replica set web-v2: from 0 to 1", "scale replica set web-v1: from 2 to 1"]);
  orphan.rollout.metadata.name = "other";
  revived.workload.metadata.labels["trimtab.io/hold"] = "another";
  expect([moves(orphan), moves(revived)]).toEqual([[], []]);
});
