import fc from "fast-check";
import { expect, test } from "vitest";
import { NOW } from "../../../../test/support/unit/plans.ts";
import { MAX_SURGE, MAX_UNAVAILABLE } from "./fields.ts";
import { resize } from "./resize.ts";
import { slideWindow } from "./window.ts";

function windowFor({ replicas, maxSurge, maxUnavailable }, window, target, available, size = available) {
  const hold = { window, own: { [MAX_UNAVAILABLE]: maxUnavailable }, held: { [MAX_SURGE]: maxSurge } };
  const pods = Array(available).fill({ status: {} });
  const newest = { spec: { replicas: size }, status: { readyReplicas: size } };
  return (
    slideWindow({ hold, observed: { replicas, updated: pods, ready: pods }, target, newest, now: NOW }).window ?? 0
  );
}

const QUARTERS = { replicas: 10, maxSurge: "25%", maxUnavailable: "25%" };

test.for([
  [QUARTERS, 0, 1, 3, 0],
  [QUARTERS, 0, 5, 3, "20%"],
  [QUARTERS, "20%", 10, 5, "70%"],
  [QUARTERS, "70%", 10, 8, "100%"],
  [QUARTERS, "70%", 10, 0, "20%"],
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
  expect([windowFor(spec, 10, 11, 11), windowFor(spec, "3%", 11, 11)]).toEqual(["3%", "3%"]);
});

test("pods that their ReplicaSet has dropped open no window", () => {
  const spec = { replicas: 1, maxSurge: 1, maxUnavailable: 0 };
  expect([windowFor(spec, 0, 1, 1), windowFor(spec, 0, 1, 1, 0)]).toEqual(["100%", 0]);
});

const total = ({ fresh, old }) => old.reduce((sum, size) => sum + size, fresh);
const healthy = (size) => ({ size, available: size });

test("from any sizes, ReplicaSets reach the target within the surge and the budget", () => {
  const upTo = (max) => fc.nat(max);
  const property = fc.property(
    upTo(30),
    upTo(30),
    upTo(30),
    upTo(100),
    upTo(4),
    upTo(4),
    (replicas, fresh, old, share, surge, budget) => {
      const target = share % (replicas + 1);
      const limits = { replicas, surge, target, tolerated: target, unavailable: Math.max(budget, surge === 0 ? 1 : 0) };
      let sizes = { fresh, old: [old] };
      for (let round = 0; round < 100; round++) {
        const next = resize(healthy(sizes.fresh), sizes.old.map(healthy), limits);
        const kept = Math.min(next.fresh, sizes.fresh) + Math.min(next.old[0], sizes.old[0]);
        expect(next.fresh).toBeLessThanOrEqual(Math.max(target, sizes.fresh));
        expect(total(next)).toBeLessThanOrEqual(Math.max(replicas + surge, total(sizes)) + Number(sizes.fresh === 0));
        expect(kept).toBeGreaterThanOrEqual(Math.min(replicas - limits.unavailable, total(sizes)));
        sizes = next;
      }
      expect(sizes).toEqual({ fresh: target, old: [replicas - target] });
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});

const LIMITS = { replicas: 4, target: 1, tolerated: 1, surge: 1, unavailable: 0 };

test.for([
  ["a scale-up adds stable pods", healthy(1), [healthy(0), healthy(0)], { replicas: 8, target: 2 }, 2, [0, 6]],
  ["a scale-in keeps a ready pod", { size: 1, available: 0 }, [healthy(3)], { replicas: 1 }, 1, [1]],
  ["pods that are down go first", healthy(1), [healthy(2), { size: 3, available: 1 }], {}, 1, [2, 1]],
  ["pods of an earlier step stay", healthy(3), [healthy(1)], { tolerated: 3 }, 3, [1]],
  ["an excess goes only after its stand-in", healthy(3), [healthy(1)], {}, 3, [2]],
])("%s", ([, fresh, old, limits, freshAfter, oldAfter]) => {
  expect(resize(fresh, old, { ...LIMITS, ...limits })).toEqual({ fresh: freshAfter, old: oldAfter });
});
