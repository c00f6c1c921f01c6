/** Writes the expression for a polyline. */
import { compute, MILLI, UNIT } from "#api/sidecarset/expression/evaluate";
import { compare, type Fraction, fraction, minus, over, plus, times } from "#api/sidecarset/expression/fraction";
import { DEEPEST_EXPRESSION, parseExpression } from "#api/sidecarset/expression/parse";
import { isList, parseJson } from "#kube/json";
import { parseQuantity } from "#kube/quantity";

export interface Point {
  readonly x: Fraction;
  readonly y: Fraction;
}

interface Segment {
  readonly from: Point;
  readonly to: Point;
  readonly slope: Fraction;
}

const NOUGHT = fraction(0n);

function coordinate(value: unknown, at: number): Fraction {
  const quantity = typeof value === "number" || typeof value === "string" ? parseQuantity(value) : undefined;
  if (!quantity) throw new Error(`point ${at + 1}: ${JSON.stringify(value)} is not a number or a quantity`);
  if (quantity.nanos % MILLI !== 0n)
    throw new Error(`point ${at + 1}: ${JSON.stringify(value)} is finer than a thousandth, which no resource can be`);
  return fraction(quantity.nanos, UNIT);
}

/** Reads `[[x,y], …]` and sorts it by x. */
export function readPoints(json: string): Point[] {
  const pairs = parseJson(json);
  if (!isList(pairs) || pairs.length < 2) throw new Error("give at least two points as JSON, such as [[0,0.5],[4,2]]");
  const points = pairs
    .map((pair, at) => {
      if (!isList(pair) || pair.length !== 2) throw new Error(`point ${at + 1} is not a pair [x,y]`);
      return { x: coordinate(pair[0], at), y: coordinate(pair[1], at) };
    })
    .sort((a, b) => compare(a.x, b.x));
  const repeated = points.find(({ x }, i) => i > 0 && compare(x, points[i - 1]?.x ?? x) === 0);
  if (repeated) throw new Error(`two points have x = ${numberText(repeated.x)}`);
  return points;
}

/** A decimal where a short one is exact, and otherwise a division, which the evaluator keeps exact. */
function numberText({ top, bottom }: Fraction): string {
  if (top < 0n) return `-${numberText({ top: -top, bottom })}`;
  if (10n ** 20n % bottom !== 0n) return `${top}/${bottom}`;
  const decimals = String(((top % bottom) * 10n ** 20n) / bottom).padStart(20, "0");
  return `${top / bottom}.${decimals}`.replace(/\.?0*$/, "");
}

function constantTerm(value: Fraction): string {
  return value.top === 0n ? "" : `${numberText(value)}${value.bottom === 1n ? ".0" : ""}`;
}

function scaledTerm(slope: Fraction, operand: string): string {
  return slope.top === 0n ? "" : `${numberText(slope)}*${operand}`.replace(/^(-?)1\*/, "$1");
}

function sumOf(terms: readonly string[]): string {
  return terms.filter(Boolean).join("+").replaceAll("+-", "-") || "0";
}

function past(variable: string, { x }: Point): string {
  return sumOf([variable, constantTerm(minus(NOUGHT, x))]);
}

function heightAt({ from, slope }: Segment, x: Fraction): Fraction {
  return plus(from.y, times(slope, minus(x, from.x)));
}

/** An intercept finer than a thousandth would be cut, so such a line is measured from its first point instead. */
function lineText(segment: Segment, variable: string): string {
  const { from, slope } = segment;
  const intercept = heightAt(segment, NOUGHT);
  return 1000n % intercept.bottom === 0n
    ? sumOf([scaledTerm(slope, variable), constantTerm(intercept)])
    : sumOf([scaledTerm(slope, `(${past(variable, from)})`), constantTerm(from.y)]);
}

function joinCollinear(segments: readonly Segment[]): Segment[] {
  const joined: Segment[] = [];
  for (const segment of segments) {
    const last = joined.at(-1);
    if (last && compare(last.slope, segment.slope) === 0) joined[joined.length - 1] = { ...last, to: segment.to };
    else joined.push(segment);
  }
  return joined;
}

/** Lines nested from the left in `max` and `min`. Undefined if a later line would cut into the curve before it. */
function nested(segments: readonly Segment[], variable: string): string | undefined {
  const [first] = segments;
  if (!first || segments.length > DEEPEST_EXPRESSION - 2) return undefined;
  // The first segment is extended back to 0, the smallest input there is.
  const earlier: Point[] = first.from.x.top > 0n ? [{ x: NOUGHT, y: heightAt(first, NOUGHT) }] : [];
  let [text, previous] = [lineText(first, variable), first];
  for (const segment of segments.slice(1)) {
    const rises = compare(segment.slope, previous.slope) >= 0;
    earlier.push(previous.from);
    if (earlier.some(({ x, y }) => compare(heightAt(segment, x), y) === (rises ? 1 : -1))) return undefined;
    [text, previous] = [`${rises ? "max" : "min"}(${text},${lineText(segment, variable)})`, segment];
  }
  return text;
}

/** Right for every polyline: the first height, plus each slope times the part of its segment that the input covers. */
function ramps(segments: readonly Segment[], variable: string): string {
  const terms = segments.flatMap(({ from, to, slope }, i) => {
    const begun = i === 0 ? past(variable, from) : `max(${past(variable, from)},0)`;
    const covered = i === segments.length - 1 ? begun : `min(${begun},${constantTerm(minus(to.x, from.x))})`;
    return [i === 0 ? constantTerm(from.y) : "", scaledTerm(slope, covered)];
  });
  return sumOf(terms);
}

export function fit(points: readonly Point[], variable: string): string {
  const segments = points.flatMap((to, i): Segment[] => {
    const from = points[i - 1];
    return from ? [{ from, to, slope: over(minus(to.y, from.y), minus(to.x, from.x)) }] : [];
  });
  const joined = joinCollinear(segments);
  const bends = new Set(joined.slice(1).map(({ slope }, i) => compare(slope, joined[i]?.slope ?? slope)));
  // With bends both ways, OpenKruise's generator repeats a line for collinear points, and its text is kept.
  const repeating = bends.size > 1 ? nested(segments, variable) : undefined;
  return repeating ?? nested(joined, variable) ?? ramps(joined, variable);
}

/** Throws unless the evaluator of admission accepts the expression and hits every point exactly. */
export function verify(text: string, points: readonly Point[], variable: string): void {
  const expression = parseExpression(text, variable);
  for (const { x, y } of points) {
    const { nanos } = compute(expression, { nanos: (x.top * UNIT) / x.bottom, format: "decimal" });
    if (compare(fraction(nanos, UNIT), y) !== 0)
      throw new Error(`it gives ${numberText(fraction(nanos, UNIT))} at ${numberText(x)}, not ${numberText(y)}`);
  }
}
