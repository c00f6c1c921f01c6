import { expect, test } from "vitest";
import { fakeHost } from "../../../test/support/unit/fake-clock.ts";
import { WorkQueue } from "./queue.ts";

/** Each run takes 100 ms and ends with the next of `requeues`. `runs` has `key@time` for each start. */
function queueOf({ workers = 2, requeues = [] } = {}) {
  const { clock, advance } = fakeHost();
  const [runs, stop] = [[], new AbortController()];
  async function work(key) {
    runs.push(`${key}@${clock.time}`);
    await clock.sleep(100);
    return requeues.shift() ?? {};
  }
  return { queue: new WorkQueue(clock, workers, work, stop.signal), runs, advance, stop };
}

test("keys run in order of arrival, a few at once, and one that waits is not queued twice", async () => {
  const { queue, runs, advance } = queueOf();
  for (const key of ["a", "b", "c", "a", "c"]) queue.add(key);
  expect([runs, queue.depth]).toEqual([[], 3]);
  await advance(1000);
  expect([runs, queue.depth]).toEqual([["a@0", "b@0", "c@100"], 0]);
});

test("a key that is added while it runs is run once more, afterwards", async () => {
  const { queue, runs, advance } = queueOf();
  queue.add("a");
  await advance(50);
  queue.add("a");
  queue.add("a");
  await advance(1000);
  expect(runs).toEqual(["a@0", "a@100"]);
});

test("a timer runs the key again, and an earlier event takes its place", async () => {
  const { queue, runs, advance } = queueOf({ requeues: [{ again: 500 }, { again: 500 }] });
  queue.add("a");
  await advance(800);
  queue.add("a");
  await advance(5000);
  expect(runs).toEqual(["a@0", "a@600", "a@800"]);
});

test("a burst of events during a key's rest costs one run, and holds up no other key", async () => {
  const { queue, runs, advance } = queueOf({ workers: 1, requeues: [{ rest: 400 }] });
  queue.add("a");
  await advance(200);
  for (const key of ["a", "a", "b"]) queue.add(key);
  await advance(5000);
  expect(runs).toEqual(["a@0", "b@200", "a@500"]);
});

test("nothing starts after the signal", async () => {
  const { queue, runs, advance, stop } = queueOf({ workers: 1, requeues: [{ again: 500 }] });
  for (const key of ["a", "b", "c"]) queue.add(key);
  await advance(150);
  stop.abort();
  queue.add("d");
  await advance(5000);
  expect(runs).toEqual(["a@0", "b@100"]);
});
