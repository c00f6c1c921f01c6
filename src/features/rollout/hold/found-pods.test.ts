import { expect, test, vi } from "vitest";
import { HOLD } from "#api/rollout/keys";
import { cloneSetKind } from "../kinds/revisioned.ts";
import { earlyCount } from "./found-pods.ts";

const [BEFORE, SINCE, AFTER] = [1, 2, 3].map((day) => `2026-01-0${day}T00:00:00Z`);
const BEGUN = { id: "h", style: "partition", rollout: "web", since: SINCE, stable: "v1", own: {}, held: {} };
const PODS = Array(8).fill({ metadata: { creationTimestamp: BEFORE } });

/** Six of the eight pods are new. Gives the count that is to be stored, and whether the cache was distrusted. */
function count(stored, creationTimestamp = BEFORE) {
  const hold = { ...BEGUN, ...stored };
  const metadata = { creationTimestamp, labels: { [HOLD]: "h" }, annotations: { [HOLD]: JSON.stringify(hold) } };
  const workload = { metadata, status: { observedGeneration: 1 } };
  const observed = { settled: true, podTemplateHash: "v2", replicas: 8, pods: PODS, updated: PODS.slice(2) };
  const relist = vi.fn();
  const context = { view: { relist }, now: Date.parse(AFTER) + 60_000 };
  return [earlyCount({ kind: cloneSetKind, workload, hold, observed, context })?.kept, relist.mock.calls.length > 0];
}

test("the count of new pods rises until the first step, and never falls", () => {
  expect(count({})).toEqual([6, false]);
  expect(count({ kept: 5, keptAmong: 8 })).toEqual([6, false]);
  expect(count({ kept: 7, keptAmong: 8 })).toEqual([undefined, false]);
  expect(count({ kept: 5, keptAmong: 8, revision: "v2" })).toEqual([undefined, false]);
});

test("the pods of a workload that was created again are listed afresh, but only to store a count", () => {
  expect(count({}, AFTER)).toEqual([6, true]);
  expect(count({ kept: 6, keptAmong: 8 }, AFTER)).toEqual([undefined, false]);
});
