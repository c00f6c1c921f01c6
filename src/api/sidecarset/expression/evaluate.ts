/** The meaning of `resourcesPolicy` expressions. Admission and `trimtab expr` both come here. */
import { formatQuantity, type Quantity } from "#kube/quantity";
import { compare, type Fraction, fraction, magnitude, minus, over, plus, times } from "./fraction.ts";
import { type Expression, ExpressionError, type Node, parseExpression, type Step, type Value } from "./parse.ts";

export const MILLI = 1_000_000n;
export const UNIT = 1000n * MILLI;
export const ZERO: Quantity = { nanos: 0n, format: "decimal" };
/** Kubernetes counts thousandths in 64 bits. */
const LARGEST_QUANTITY = (2n ** 63n - 1n) * MILLI;
/** It bounds the work that one operation can cost. */
const LARGEST_TERM = 10n ** 90n;

const isQuantity = (value: Value): value is Quantity => "nanos" in value;

function bounded(value: Value, column: number | undefined): Value {
  if (isQuantity(value)) {
    if (magnitude(value.nanos) <= LARGEST_QUANTITY) return value;
    throw new ExpressionError("overflow: a quantity may be at most 9.2P", column);
  }
  if (magnitude(value.top) < LARGEST_TERM && value.bottom < LARGEST_TERM) return value;
  throw new ExpressionError("overflow: a number needs more than 90 digits", column);
}

/** BigInt division cuts towards zero, which is the rule for every step. */
function scale({ nanos, format }: Quantity, { top, bottom }: Fraction): Quantity {
  return { nanos: ((nanos * top) / (bottom * MILLI)) * MILLI, format };
}

function promote(value: Value): Quantity {
  return isQuantity(value) ? value : scale({ nanos: UNIT, format: "decimal" }, value);
}

export function addQuantities(a: Quantity, b: Quantity): Quantity {
  return { nanos: a.nanos + b.nanos, format: a.nanos === 0n ? b.format : a.format };
}

function negate(value: Value): Value {
  return isQuantity(value) ? { ...value, nanos: -value.nanos } : { ...value, top: -value.top };
}

function multiply(a: Value, b: Value, column: number): Value {
  if (!isQuantity(a)) return isQuantity(b) ? scale(b, a) : times(a, b);
  if (isQuantity(b)) throw new ExpressionError("cannot multiply a quantity by a quantity", column);
  return scale(a, b);
}

function divide(a: Value, b: Value, column: number): Value {
  if (isQuantity(b)) throw new ExpressionError("division by a quantity", column);
  if (b.top === 0n) throw new ExpressionError("division by zero", column);
  return isQuantity(a) ? scale(a, fraction(b.bottom, b.top)) : over(a, b);
}

function apply(a: Value, { operator, column }: Step, b: Value, choices?: boolean[]): Value {
  if (operator === "*") return multiply(a, b, column);
  if (operator === "/") return divide(a, b, column);
  const leftWins = (order: number): boolean => (operator === "max" ? order >= 0 : order <= 0);
  if (!isQuantity(a) && !isQuantity(b)) {
    if (operator === "+" || operator === "-") return operator === "+" ? plus(a, b) : minus(a, b);
    return leftWins(compare(a, b)) ? a : b;
  }
  if (operator === "+" || operator === "-") return addQuantities(promote(a), promote(operator === "+" ? b : negate(b)));
  const left = leftWins(Number(promote(a).nanos - promote(b).nanos));
  choices?.push(left);
  return promote(left ? a : b);
}

/** The value as computed, which may be negative. `choices` gets the side that each `max` and `min` took. */
export function compute({ root }: Expression, input: Quantity, choices?: boolean[]): Quantity {
  function valueOf(node: Node): Value {
    if (node.is === "constant") return bounded(node.value, node.column);
    if (node.is === "variable") return bounded(input, node.column);
    if (node.is === "negation") return negate(valueOf(node.operand));
    return node.steps.reduce(
      (left, step) => bounded(apply(left, step, valueOf(step.operand), choices), step.column),
      valueOf(node.first),
    );
  }
  return promote(bounded(promote(valueOf(root)), undefined));
}

/** The finest amount of a resource: a byte of memory, or a thousandth of anything else. */
export function grainOf(variable: string): bigint {
  return variable === "memory" ? UNIT : MILLI;
}

/** What a container gets. Throws an `ExpressionError`. */
export function evaluate(expression: Expression, input: Quantity, choices?: boolean[]): Quantity {
  const result = compute(expression, input, choices);
  if (result.nanos < 0n) throw new ExpressionError(`the result is negative: ${formatQuantity(result)}`);
  const grain = grainOf(expression.variable);
  return { ...result, nanos: ((result.nanos + grain - 1n) / grain) * grain };
}

/** Parses an expression and throws for every fault that does not depend on the input. */
export function compile(text: string, variable: string): Expression {
  const expression = parseExpression(text, variable);
  const [malformed] = expression.malformed;
  if (malformed) throw malformed;
  // Types and divisors never depend on the input, so any one input shows their faults.
  (expression.constant ? evaluate : compute)(expression, ZERO);
  return expression;
}
