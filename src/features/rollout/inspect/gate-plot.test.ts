import { expect, test } from "vitest";
import { shareOf } from "../gates/checks/compare.ts";
import { plotOf } from "./gate-plot.ts";

const looks = (...values) => values.map((value, i) => ({ time: String(i), outcome: "Good", value }));

test("a metric is plotted against its limits, with a gap where it has no finite value", () => {
  const plot = plotOf({ type: "metric", looks: looks("0.25", undefined, "+Inf", "1e-7") }, { metric: { max: 0.5 } });
  expect([plot.points.map(({ value }) => value), plot.max]).toEqual([[0.25, undefined, undefined, 1e-7], 0.5]);
});

test("a comparison's limit follows the stable pods", () => {
  const value = `${shareOf({ bad: 3, total: 100 })} against ${shareOf({ bad: 4, total: 400 })}`;
  expect(plotOf({ type: "compare", looks: looks(value, undefined) }, { compare: { tolerance: 2 } })).toEqual({
    points: [{ time: "0", value: 3, stable: 1 }, { time: "1" }],
    limits: [2, null],
    unit: "%",
  });
});
