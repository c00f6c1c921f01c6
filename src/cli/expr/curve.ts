/** An expression over a range of inputs, ready to draw. */
import { evaluate, grainOf, UNIT } from "#api/sidecarset/expression/evaluate";
import { type Expression, ExpressionError } from "#api/sidecarset/expression/parse";
import { formatQuantity, type Quantity } from "#kube/quantity";

const SAMPLES = 1000n;

export interface Axis {
  readonly label: string;
  readonly min: number;
  readonly max: number;
  readonly ticks: readonly number[];
}

/** Points are in the units that the axes name. */
export interface Curve {
  readonly title: string;
  readonly points: readonly (readonly [number, number])[];
  readonly x: Axis;
  readonly y: Axis;
}

interface Sample {
  readonly input: bigint;
  readonly result: bigint | ExpressionError;
  /** Which way every `max` and `min` went. Between two samples that agree, the expression is a straight line. */
  readonly branch: string;
}

/** Even samples and every corner between them, in order. Throws for the first input that fails. */
function trace(expression: Expression, min: Quantity, max: Quantity): [bigint, bigint][] {
  const grain = grainOf(expression.variable);
  const traced: [bigint, bigint][] = [];
  function sample(input: bigint): Sample {
    const choices: boolean[] = [];
    try {
      return { input, result: evaluate(expression, { ...max, nanos: input }, choices).nanos, branch: choices.join() };
    } catch (error) {
      if (error instanceof ExpressionError) return { input, result: error, branch: "failed" };
      throw error;
    }
  }
  function keep({ input, result }: Sample): void {
    const where = `at ${expression.variable} = ${formatQuantity({ ...max, nanos: input })}`;
    if (typeof result !== "bigint") throw new ExpressionError(`${where}: ${result.reason}`, result.column);
    traced.push([input, result]);
  }
  function walk(from: Sample, to: Sample): void {
    const half = ((to.input - from.input) / grain / 2n) * grain;
    if (from.branch === to.branch || half === 0n) return keep(to);
    const middle = sample(from.input + half);
    walk(from, middle);
    walk(middle, to);
  }
  let last = sample(min.nanos);
  keep(last);
  for (let i = 1n; i < SAMPLES; i++) {
    const offset = (((max.nanos - min.nanos) * i) / (SAMPLES - 1n) / grain) * grain;
    const next = sample(i === SAMPLES - 1n ? max.nanos : min.nanos + offset);
    walk(last, next);
    last = next;
  }
  return traced;
}

function unitFor(variable: string, largest: bigint): { name: string; size: number } {
  if (variable !== "memory") return { name: "cores", size: Number(UNIT) };
  const names = ["bytes", "Ki", "Mi", "Gi", "Ti", "Pi"];
  const power = Math.max(
    0,
    names.findLastIndex((_, i) => largest >= UNIT * 1024n ** BigInt(i)),
  );
  return { name: names[power] ?? "", size: Number(UNIT) * 1024 ** power };
}

/** About ten steps of 1, 2 or 5 times a power of ten. */
function tickStep(span: number): number {
  const power = 10 ** Math.floor(Math.log10(span / 11));
  return power * ([1, 2, 5].find((factor) => span / (factor * power) <= 11) ?? 10);
}

function axis(label: string, min: number, max: number, step = tickStep(max - min)): Axis {
  const first = Math.ceil(min / step - 1e-9);
  const length = Math.floor(max / step + 1e-9) - first + 1;
  return { label, min, max, ticks: Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(12))) };
}

export function curveOf(title: string, expression: Expression, min: Quantity, max: Quantity): Curve {
  const { variable } = expression;
  const traced = trace(expression, min, max);
  const highest = traced.reduce((most, [, y]) => (y > most ? y : most), 0n);
  const [across, up] = [unitFor(variable, max.nanos), unitFor(variable, highest)];
  const top = Number(highest) / up.size || 1;
  const step = tickStep(top * 1.05);
  return {
    title,
    points: traced.map(([x, y]) => [Number(x) / across.size, Number(y) / up.size]),
    x: axis(
      `${variable} of the targets (${across.name})`,
      Number(min.nanos) / across.size,
      Number(max.nanos) / across.size,
    ),
    y: axis(`${variable} of the sidecar (${up.name})`, 0, Math.ceil((top * 1.05) / step) * step, step),
  };
}

/** How far along the axis a value is, from 0 to 1. */
export function along({ min, max }: Axis, value: number): number {
  return (value - min) / (max - min);
}
