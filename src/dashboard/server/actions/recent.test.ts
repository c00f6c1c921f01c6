import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { RecentAnswers } from "./recent.ts";

const clock = {
  elapsed: () => Date.now(),
  after(milliseconds, run) {
    const timer = setTimeout(() => run(), milliseconds);
    return () => clearTimeout(timer);
  },
};
const silence = () => new Promise(() => undefined);

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test("an old answer serves while it is renewed, and a new version is waited for", async () => {
  const recent = new RecentAnswers(clock);
  const get = (version, value) => recent.get("key", version, async () => value);
  expect([await get("a", 1), await get("a", 2)]).toEqual([{ value: 1 }, { value: 1 }]);
  await vi.advanceTimersByTimeAsync(31_000);
  await get("a", 2);
  expect([await get("a", 3), await get("b", 4)]).toEqual([{ value: 2 }, { value: 4 }]);
  await vi.advanceTimersByTimeAsync(31_000);
  expect(await recent.get("key", "b", silence)).toEqual({ value: 4 });
});

test("a server that does not answer holds a page up once, for a second", async () => {
  const recent = new RecentAnswers(clock);
  const first = recent.get("key", "a", silence);
  await vi.advanceTimersByTimeAsync(1000);
  expect([await first, await recent.get("key", "a", silence)]).toEqual([undefined, undefined]);
});

test("a failure is asked about again soon", async () => {
  const recent = new RecentAnswers(clock);
  expect(await recent.get("key", "a", () => Promise.reject("no"))).toEqual({ error: "no" });
  await vi.advanceTimersByTimeAsync(3000);
  await recent.get("key", "a", async () => 1);
  expect(await recent.get("key", "a", silence)).toEqual({ value: 1 });
});
