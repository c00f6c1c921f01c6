import fc from "fast-check";
import { expect, test } from "vitest";
import { contextOf, meta, NOW, podOf, viewOf } from "../../../../test/support/plans.ts";
import { deployment } from "../../../../test/support/rollout.ts";
import { controllerReference, timestamp } from "../../../kube/meta.ts";
import { DEPLOYMENTS, PODS, REPLICA_SETS } from "../../../kube/resource.ts";
import { slimReplicaSet } from "../../../workload/replica-set.ts";
import { deploymentDriver } from "./driver.ts";
import { FIELDS, inflate, originalsOf, restore, saveOriginals } from "./inflation.ts";
import { holdByInflation } from "./min-ready-hold.ts";
import { holdByPausing, takePaused } from "./paused.ts";
import { rescale, roll } from "./resize.ts";
import { slideWindow } from "./window.ts";

const own = (spec) => ({ ...deployment(spec), metadata: meta("web") });
const inflated = (spec, window = 0) => inflate(saveOriginals(own(spec), FIELDS), window);

function windowFor(spec, live, target, available, ready = false) {
  const workload = inflated(spec, live);
  const observed = { replicas: spec.replicas, updated: [], ready: available };
  return slideWindow(workload, observed, { target, ready }, { originals: originalsOf(workload), now: NOW }).workload
    .spec.strategy.rollingUpdate.maxUnavailable;
}

const QUARTERS = { replicas: 10, maxSurge: "25%", maxUnavailable: "25%" };

test.for([
  [QUARTERS, 0, 1, 3, 0],
  [QUARTERS, 0, 5, 3, "20%"],
  [QUARTERS, "20%", 10, 5, "70%"],
  [QUARTERS, "70%", 10, 8, "100%"],
  [QUARTERS, "70%", 10, 0, "70%"],
  [QUARTERS, "90%", 5, 5, "20%"],
  [{ replicas: 100, maxSurge: 1, maxUnavailable: 10 }, 0, 100, 1, "11%"],
  [{ replicas: 20, maxSurge: 1, maxUnavailable: "25%" }, 0, 10, 0, "25%"],
  [{ replicas: 10, maxSurge: 2, maxUnavailable: 0 }, 0, 10, 2, "20%"],
  [{ replicas: 10, maxSurge: 0, maxUnavailable: 2 }, 1, 5, 1, "30%"],
  [{ replicas: 300, maxSurge: 1, maxUnavailable: 5 }, 0, 11, 0, 5],
])("%j with a window of %s, a step of %i and %i available gets %s", ([spec, live, target, available, expected]) => {
  expect(windowFor(spec, live, target, available)).toBe(expected);
});

test("where no percentage is exact, a ready batch rests at the next lower one and stays there", () => {
  const spec = { replicas: 300, maxSurge: 1, maxUnavailable: 5 };
  expect([windowFor(spec, 10, 11, 11, true), windowFor(spec, "3%", 11, 11, true)]).toEqual(["3%", "3%"]);
});

test("only new pods that are active and have been ready for the user's minReadySeconds are available", () => {
  const workload = inflated({ minReadySeconds: 30 });
  const set = (name, image) =>
    slimReplicaSet({
      metadata: meta(name, { ownerReferences: [controllerReference(DEPLOYMENTS, workload)] }),
      spec: own({ image }).spec,
    });
  const [fresh, old] = [set("fresh", "web:v1"), set("old", "web:v0")];
  const pod = (name, options, owner = fresh) =>
    podOf(name, { ownerReferences: [controllerReference(REPLICA_SETS, owner)], ...options });
  const pods = [
    pod("counts"),
    pod("old", {}, old),
    pod("terminating", { deletionTimestamp: timestamp(NOW) }),
    pod("failed", { phase: "Failed" }),
    pod("flapped", { since: timestamp(NOW - 29_000) }),
  ];
  const observed = deploymentDriver.observe(
    workload,
    contextOf({
      view: viewOf([
        [PODS, pods],
        [REPLICA_SETS, [fresh, old]],
      ]),
    }),
  );
  expect([observed.ready, observed.wakeAt]).toEqual([1, NOW + 1000]);
});

test.for([
  [{ minReadySeconds: 700 }, "spec.progressDeadlineSeconds"],
  [{ minReadySeconds: -1 }, "spec.minReadySeconds"],
  [{ maxUnavailable: "lots" }, "maxUnavailable"],
])("%j is refused, because inflation would hide it from the server", ([spec, field]) => {
  expect(holdByInflation({ written: own(spec), stored: own(), templateChanged: true }, false).problems).toMatchObject([
    { field: expect.stringContaining(field) },
  ]);
});

test("a Deployment that really has no progress deadline gets that back", () => {
  expect(restore(inflated({ progressDeadlineSeconds: 2 ** 31 - 1 })).spec.progressDeadlineSeconds).toBe(2 ** 31 - 1);
});

const total = ({ fresh, old }) => old.reduce((sum, size) => sum + size, fresh);
const healthy = (size) => ({ size, available: size });

test("the paused style reaches its target within surge and budget, and never leaves the old ReplicaSet alone", () => {
  const property = fc.property(
    fc.integer({ min: 2, max: 30 }),
    fc.nat(100),
    fc.nat(4),
    fc.nat(4),
    (replicas, share, surge, budget) => {
      const limits = {
        replicas,
        surge,
        target: 1 + (share % replicas),
        unavailable: Math.max(budget, surge === 0 ? 1 : 0),
      };
      let sizes = { fresh: 0, old: [replicas] };
      for (let round = 0; round < 4 * replicas; round++) {
        sizes = roll(healthy(sizes.fresh), sizes.old.map(healthy), limits);
        expect(
          sizes.fresh > 0 &&
            total(sizes) <= replicas + Math.max(surge, 1) &&
            total(sizes) >= replicas - limits.unavailable,
        ).toBe(true);
      }
      expect(sizes).toEqual({ fresh: limits.target, old: [replicas - limits.target] });
    },
  );
  fc.assert(property, { seed: 1 });
});

test("a scale is spread in proportion, takes unavailable old pods first, and exposes no more than the step", () => {
  expect(rescale(healthy(2), [healthy(2)], { replicas: 8, target: 4 })).toEqual({ fresh: 4, old: [4] });
  expect(rescale(healthy(2), [healthy(2)], { replicas: 8, target: 2 })).toEqual({ fresh: 2, old: [6] });
  expect(rescale(healthy(4), [{ size: 6, available: 4 }], { replicas: 8, target: 4 })).toEqual({ fresh: 4, old: [4] });
});

test("a scale-in below the last step leaves an old pod", () => {
  expect(rescale(healthy(9), [healthy(1)], { replicas: 4, target: 3 })).toEqual({ fresh: 3, old: [1] });
  expect(rescale(healthy(9), [healthy(1)], { replicas: 4, target: 4 })).toEqual({ fresh: 4, old: [0] });
});

test.for([
  [{ maxSurge: 0, maxUnavailable: "0%" }, ["maxUnavailable"]],
  [{ maxSurge: 1, maxUnavailable: "150%" }, ["maxUnavailable"]],
  [{ maxSurge: "2", maxUnavailable: -1 }, ["maxSurge", "maxUnavailable"]],
  [{ maxSurge: "200%", maxUnavailable: 0 }, []],
])("the paused style saves only a strategy that can be put back: %j", ([spec, fields]) => {
  const { problems } = holdByPausing({ written: own(spec), stored: takePaused(own()) });
  expect(problems.map(({ field }) => field)).toEqual(fields.map((field) => `spec.strategy.rollingUpdate.${field}`));
});
