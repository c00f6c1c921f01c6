import { expect, test } from "vitest";
import { toleranceOf } from "#api/rollout/hold";
import { granted } from "./record.ts";

const BEGUN = { id: "h", style: "partition", since: "2026-01-02T00:00:00Z", own: {}, held: {} };
const EARLY = { metadata: { creationTimestamp: "2026-01-01T00:00:00Z" } };
const SIZES = [16, 8, 7, 6, 5, 4, 3, 2, 1];

/** Six of the eight pods ran the version before this release of it. */
const stepTo = (size, hold = BEGUN) =>
  granted(hold, size, { revision: "r", replicas: 8, updated: Array(6).fill(EARLY) });
const toleratedBy = (hold) => SIZES.map((size) => toleranceOf(hold, "r", size));

test.for([
  ["keep their number in a scale-out, and their share in a scale-in", stepTo(1), [6, 6, 5, 4, 3, 3, 2, 1, 1]],
  [
    "keep their share of the size that it began with",
    stepTo(1, { ...BEGUN, keptAmong: 16 }),
    [6, 3, 2, 2, 1, 1, 1, 1, 1],
  ],
  ["keep it at a later step that is still smaller", stepTo("25%", stepTo(1)), [6, 6, 5, 4, 3, 3, 2, 1, 1]],
  ["give way to a larger step, also after a jump back", stepTo(1, stepTo(7, stepTo(1))), [7, 7, 7, 6, 5, 4, 3, 2, 1]],
  [
    "keep their number if the record names no size",
    { ...stepTo(1), keptAmong: undefined },
    [6, 6, 6, 6, 5, 4, 3, 2, 1],
  ],
])("pods that ran a version before its release %s", ([, hold, tolerated]) => {
  expect(toleratedBy(hold)).toEqual(tolerated);
});
