import { expect, test } from "vitest";
import { toleranceOf } from "#api/rollout/hold";
import { granted } from "./record.ts";

const BEGUN = { id: "h", style: "partition", since: "2026-01-02T00:00:00Z", own: {}, held: {} };
const PODS = Array(8).fill({ metadata: { creationTimestamp: "2026-01-01T00:00:00Z" } });
const SIZES = [16, 8, 7, 6, 5, 4, 3, 2, 1];
const SHARE = [6, 6, 5, 4, 3, 3, 2, 1, 1];
const COUNTED = { ...BEGUN, kept: 6, keptAmong: 8 };

/** Six of the eight pods ran the version before this release of it. */
const stepTo = (size, hold = BEGUN, seen = {}) =>
  granted(hold, size, { revision: "r", replicas: 8, pods: PODS, updated: PODS.slice(2), ...seen });

test.for([
  ["keep their number in a scale-out, and their share in a scale-in", stepTo(1), SHARE],
  ["keep it before the first step", COUNTED, SHARE],
  ["keep it at a later step that is still smaller", stepTo("25%", stepTo(1)), SHARE],
  ["keep it if they are counted in mid scale-in", stepTo(1, BEGUN, { replicas: 6 }), SHARE],
  ["are not counted again", stepTo(1, COUNTED, { replicas: 4, pods: PODS.slice(4), updated: PODS.slice(5) }), SHARE],
  [
    "are a share of the replicas in blue-green",
    stepTo(1, { ...BEGUN, style: "blue-green" }, { pods: [...PODS, ...PODS] }),
    SHARE,
  ],
  ["give way to a larger step, also after a jump back", stepTo(1, stepTo(7, stepTo(1))), [7, 7, 7, 6, 5, 4, 3, 2, 1]],
  [
    "keep their number if the record names no size",
    { ...stepTo(1), keptAmong: undefined },
    [6, 6, 6, 6, 5, 4, 3, 2, 1],
  ],
])("pods that ran a version before its release %s", ([, hold, tolerated]) => {
  expect(SIZES.map((size) => toleranceOf(hold, "r", size))).toEqual(tolerated);
});
