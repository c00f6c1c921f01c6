import { expect, test } from "vitest";
import { ApiError } from "#kube/errors";
import { CONFIG_MAPS } from "#kube/resource";
import { sleep } from "#kube/time";
import { VirtualClock } from "../../../../test/simulation/time.ts";
import { RESERVATION_TIMEOUT, ReservationBatcher } from "./batcher.ts";

const target = { source: { resource: CONFIG_MAPS }, address: { namespace: "shop", name: "ledger" } };

/**
 * A batcher to a server whose reads and writes take this many milliseconds. Its first writes fail with `errors`, and
 * those after them take `laterWrite`.
 */
function batcherOf({ read, write, errors = [], laterWrite = write }) {
  const clock = new VirtualClock();
  const stored = { metadata: { resourceVersion: "1" }, status: { taken: false } };
  const writes = [];
  async function take(milliseconds, signal) {
    await sleep(clock, milliseconds, signal);
    signal.throwIfAborted();
  }
  const until = (signal) => ({
    get: () => take(read, signal).then(() => structuredClone(stored)),
    async patch(_resource, _address, { status }) {
      await take(errors.length > 0 ? write : laterWrite, signal);
      if (errors.length > 0) throw errors.shift();
      writes.push(status.taken);
      return structuredClone(Object.assign(stored, { status }));
    },
  });
  const client = { until };
  const options = { host: { clock, random: () => 0 }, client, cache: { informer: () => ({ store: new Map() }) } };
  let idle = false;
  const batcher = new ReservationBatcher(target, options, () => {
    idle = true;
  });
  const claimOf = (options) => ({
    ...target,
    decide: ({ status }) => ({ status: { taken: !status.taken }, undo: () => ({ taken: false }) }),
    ...options,
  });
  const submit = (options, allowed = 1000) => batcher.submit(claimOf(options), true, clock.time + allowed);
  return { clock, writes, submit, drained: () => clock.run(() => idle) };
}

test.for([
  ["is not stored if its time ran out during the reads", { read: 1500, write: 10 }, {}, []],
  ["that is stored too late is undone if it is solitary", { read: 10, write: 1500 }, { solitary: true }, [true, false]],
  ["that is stored too late stays if another request may rely on it", { read: 10, write: 1500 }, {}, [true]],
])("a reservation %s", async ([, delays, options, expected]) => {
  const { submit, drained, writes } = batcherOf(delays);
  const result = submit(options);
  await drained();
  expect([(await result).refusal.code, writes]).toEqual([429, expected]);
});

test.for([
  ["firms up", 500, 500],
  ["stays so", Infinity, 2000],
])("a tentative result that %s is stored once, and no sooner than it must be", async ([, firmAt, storedAt]) => {
  const { clock, submit, drained, writes } = batcherOf({ read: 1, write: 1 });
  const began = clock.time;
  const decide = () => ({ status: { taken: true }, tentative: clock.time - began < firmAt });
  const took = submit({ decide }, RESERVATION_TIMEOUT).then(() => clock.time - began);
  await drained();
  expect([writes, Math.floor((await took) / 100) * 100]).toEqual([[true], storedAt]);
});

const conflict = new ApiError(409, { message: "the object has been modified" });
const outage = new ApiError(500, { message: "etcd has no leader" });

test.for([
  ["a slow server", { read: 1500, write: 10 }, "the API server is slow to answer"],
  ["conflicts", { read: 300, write: 300, errors: [conflict] }, "others keep changing it"],
  [
    "a slow server after one conflict",
    { read: 5, write: 5, errors: [conflict], laterWrite: 60_000 },
    "the API server is slow to answer",
  ],
  ["an error", { read: 300, write: 300, errors: [outage] }, "etcd has no leader"],
  ["conflicts after an error", { read: 200, write: 200, errors: [outage, conflict] }, "others keep changing it"],
])("a reservation that runs out of time over %s says so", async ([, server, cause]) => {
  const { submit, drained } = batcherOf(server);
  const result = submit();
  await drained();
  expect((await result).refusal.message).toContain(cause);
});

test("a reservation is not told of a conflict that an earlier write overcame", async () => {
  const { clock, submit, drained } = batcherOf({ read: 10, write: 10, errors: [conflict], laterWrite: 700 });
  // The second spends most of its time behind the write of the first.
  const [first, second] = [submit(), clock.sleep(40).then(() => submit())];
  await drained();
  expect((await first).refusal).toBeUndefined();
  expect((await second).refusal.message).toContain("the API server is slow to answer");
});

test("a reservation that outlasts an unanswered request is also told that the server is slow", async () => {
  const { clock, submit, drained } = batcherOf({ read: 60_000, write: 10 });
  const results = [submit(), clock.sleep(RESERVATION_TIMEOUT - 500).then(() => submit())];
  await drained();
  for (const { refusal } of await Promise.all(results))
    expect(refusal.message).toContain("the API server is slow to answer");
});

test("a reservation that finds the batcher empty does not wait for its rest to end", async () => {
  const { clock, submit, drained } = batcherOf({ read: 100, write: 100 });
  const answeredAt = submit()
    .then(() => clock.sleep(10))
    .then(() => submit())
    .then(() => clock.time);
  await drained();
  expect(await answeredAt).toBe(310);
});
