import fc from "fast-check";
import { expect, test } from "vitest";
import { isReady } from "#workload/pod/pod";
import { podOf } from "../../../test/support/unit/plans.ts";
import { nextTurn, uidOf } from "./plan.ts";

const limitOver = (pods, floor, title = "maxUnavailable") => ({
  title,
  floor,
  guarded: new Set(pods.map(uidOf)),
  up: pods.filter(isReady).map(uidOf),
});
const namesIn = ({ pods }) => pods.map(({ metadata }) => metadata.name);
const PODS = [0, 1, 2, 9, 10].map((ordinal) => podOf(`web-${ordinal}`));

test("the highest ordinals go first, as many as there is room for", () => {
  expect(namesIn(nextTurn(PODS, [limitOver(PODS, 3)], new Set()))).toEqual(["web-10", "web-9"]);
});

test("a pod that still looks ready counts as down while its request is under way", () => {
  const turn = nextTurn(PODS, [limitOver(PODS, 4)], new Set(["uid-web-10"]));
  expect(turn).toMatchObject({ pods: [], heldBy: { title: "maxUnavailable" } });
});

test("an unready pod needs no room, and leaves none for the others", () => {
  const pods = [podOf("web-0", { ready: false }), podOf("web-1")];
  expect(namesIn(nextTurn(pods, [limitOver(pods, 1)], new Set()))).toEqual(["web-0"]);
});

test("unready pods take turns too", () => {
  const pods = [0, 1, 2].map((ordinal) => podOf(`web-${ordinal}`, { ready: false }));
  const turn = (...restarting) => namesIn(nextTurn(pods, [limitOver(pods, 2)], new Set(restarting)));
  expect([turn(), turn("uid-web-2")]).toEqual([["web-2"], []]);
});

test("a budget that is spent holds back only its own pods", () => {
  const turn = nextTurn(PODS, [limitOver(PODS, 3), limitOver(PODS.slice(3), 2, "budget")], new Set());
  expect([namesIn(turn), turn.heldBy.title]).toEqual([["web-2", "web-1"], "budget"]);
});

test("no turn takes any limit below its floor", () => {
  const pod = fc.record({ ready: fc.boolean(), restarting: fc.boolean() });
  const limit = fc.record({ from: fc.nat(8), floor: fc.nat(8) });
  fc.assert(
    fc.property(fc.array(pod, { maxLength: 12 }), fc.array(limit, { maxLength: 3 }), (states, shapes) => {
      const pods = states.map(({ ready }, i) => podOf(`web-${i}`, { ready }));
      const restarting = new Set(pods.filter((_, i) => states[i].restarting).map(uidOf));
      const limits = shapes.map(({ from, floor }) => limitOver(pods.slice(from), floor));
      const chosen = nextTurn(pods, limits, restarting).pods.map(uidOf);
      for (const { up, floor } of limits) {
        const before = up.filter((uid) => !restarting.has(uid));
        const after = before.filter((uid) => !chosen.includes(uid));
        expect(after.length).toBeGreaterThanOrEqual(Math.min(floor, before.length));
      }
    }),
    { seed: 22, numRuns: 500 },
  );
});
