import { expect, test } from "vitest";
import { RelistBarrier } from "./relist-barrier.ts";

function gained(...queries) {
  const clock = { time: 0, elapsed: () => clock.time };
  const relistBarrier = new RelistBarrier(clock);
  relistBarrier.begin(["shop"]);
  for (const query of queries) relistBarrier.watchEnded(query, true);
  const barsAt = (time) => {
    clock.time = time;
    return relistBarrier.bars("shop");
  };
  return { relistBarrier, barsAt };
}

test("a gained namespace takes writes only a while after the last cache is back", () => {
  const { relistBarrier, barsAt } = gained("pods", "replicasets");
  relistBarrier.watchBack("replicasets");
  expect([barsAt(10_000), relistBarrier.bars("bank")]).toEqual([true, false]);
  relistBarrier.watchBack("pods");
  expect([barsAt(12_999), barsAt(13_000)]).toEqual([true, false]);
});

test("a watch that never comes back does not bar the namespace for ever", () => {
  const { barsAt } = gained("pods");
  expect([barsAt(89_999), barsAt(90_000)]).toEqual([true, false]);
});
