import fc from "fast-check";
import { expect, test } from "vitest";
import { compute } from "#api/sidecarset/expression/evaluate";
import { parseExpression } from "#api/sidecarset/expression/parse";
import { fit, readPoints, verify } from "./fit.ts";

test.each([
  ["[[0,0.5], [1,0.5], [2,1], [3,2], [4,3], [5,3]]", "min(max(max(max(0.5,0.5*cpu),cpu-1.0),cpu-1.0),3.0)"],
  ["[[2,4],[0,0],[1,2]]", "2*cpu"],
  ["[[0,4],[4,0]]", "-cpu+4.0"],
  ["[[0,0],[4,0]]", "0"],
  ["[[0,100],[1,110]]", "10*cpu+100.0"],
  ["[[0,1],[1,1],[2,2],[3,4]]", "max(max(1.0,cpu),2*cpu-2.0)"],
  ["[[0,0],[1,1],[2,1],[3,1.25]]", "min(cpu,1.0)+0.25*max(cpu-2.0,0)"],
  ["[[0,0.1],[1,0.3],[3,0.4]]", "min(0.2*cpu+0.1,0.05*cpu+0.25)"],
  ["[[734003200,20971520],[3984588800,220200960]]", "19/310*(cpu-734003200.0)+20971520.0"],
  ["[[2,1],[3,3]]", "2*cpu-3.0"],
  ['[["0","50m"],["2","250m"]]', "0.1*cpu+0.05"],
])("%s is %s", (json, text) => {
  expect(fit(readPoints(json), "cpu")).toBe(text);
  expect(() => verify(text, readPoints(json), "cpu")).not.toThrow();
});

test("verification names the point that is missed", () => {
  const points = readPoints("[[0,0],[1,1],[2,1],[3,1.25]]");
  expect(() => verify("max(min(cpu,1.0),0.25*cpu+0.5)", points, "cpu")).toThrow("it gives 0.5 at 0, not 0");
});

test.each([
  ["[[0,1]]", "at least two points"],
  ["[[0,1],", "at least two points"],
  ["[[1,1],[1,2]]", "two points have x = 1"],
  ["[[0,1],[1]]", "point 2 is not a pair"],
  ["[[0,1],[1,null]]", "point 2: null is not a number"],
  ["[[0,0.0001],[1,1]]", "finer than a thousandth"],
])("%s is refused", (json, message) => {
  expect(() => readPoints(json)).toThrow(message);
});

test("any polyline is hit exactly at its points, and within a thousandth at midpoints and beyond its ends", () => {
  const polyline = ([max, step]) => {
    const amount = fc.integer({ min: 0, max }).map((n) => BigInt(n) * step);
    return fc.uniqueArray(fc.tuple(amount, amount), { selector: ([x]) => x, minLength: 2, maxLength: 70 });
  };
  // In thousandths: a small grid that has many collinear points, millicores, and mebibytes.
  const scales = fc.constantFrom([5, 1000n], [64_000, 1n], [65_536, 1_048_576_000n]);
  const property = fc.property(scales.chain(polyline), (pairs) => {
    const expression = parseExpression(
      fit(readPoints(JSON.stringify(pairs.map((p) => p.map((n) => `${n}m`)))), "x"),
      "x",
    );
    const at = (x) => compute(expression, { nanos: x * 1_000_000n, format: "decimal" }).nanos / 1_000_000n;
    const sorted = pairs.toSorted(([a], [b]) => Number(a - b));
    for (const [x, y] of sorted) expect(at(x)).toBe(y);
    for (let i = 1; i < sorted.length; i++) {
      const [[x0, y0], [x1, y1]] = [sorted[i - 1], sorted[i]];
      for (const x of [(x0 + x1) / 2n, ...(i === 1 ? [0n] : []), ...(i === sorted.length - 1 ? [x1 + 777n] : [])]) {
        const miss = (at(x) - y0) * (x1 - x0) - (y1 - y0) * (x - x0);
        expect(miss < 0n ? -miss : miss).toBeLessThan(x1 - x0);
      }
    }
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});
