import { expect, test } from "vitest";
import { Relearning } from "./relearning.ts";

function gained(...queries) {
  const clock = { time: 0, elapsed: () => clock.time };
  const relearning = new Relearning(clock);
  relearning.begin(["shop"]);
  for (const query of queries) relearning.watchEnded(query, true);
  const barsAt = (time) => {
    clock.time = time;
    return relearning.bars("shop");
  };
  return { relearning, barsAt };
}

test("a gained namespace takes writes only a while after the last cache is back", () => {
  const { relearning, barsAt } = gained("pods", "replicasets");
  relearning.watchBack("replicasets");
  expect([barsAt(10_000), relearning.bars("bank")]).toEqual([true, false]);
  relearning.watchBack("pods");
  expect([barsAt(12_999), barsAt(13_000)]).toEqual([true, false]);
});

test("a watch that never comes back does not bar the namespace for ever", () => {
  const { barsAt } = gained("pods");
  expect([barsAt(89_999), barsAt(90_000)]).toEqual([true, false]);
});
