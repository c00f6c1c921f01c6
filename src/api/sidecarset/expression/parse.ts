/** The grammar of `resourcesPolicy` expressions, by recursive descent. */
import { parseQuantity, type Quantity } from "#kube/quantity";
import { type Fraction, fraction } from "./fraction.ts";

const LONGEST_EXPRESSION = 8192;
export const DEEPEST_EXPRESSION = 64;
const LARGEST_EXPONENT = 40;

type Operator = "+" | "-" | "*" | "/" | "max" | "min";
export type Value = Fraction | Quantity;

export interface Step {
  readonly operator: Operator;
  readonly operand: Node;
  readonly column: number;
}

/** A run of operators is one flat node, so that only nesting, which is limited, makes the tree deep. */
export type Node =
  | { readonly is: "constant"; readonly value: Value; readonly column: number }
  | { readonly is: "variable"; readonly column: number }
  | { readonly is: "negation"; readonly operand: Node }
  | { readonly is: "chain"; readonly first: Node; readonly steps: readonly Step[] };

export interface Expression {
  readonly root: Node;
  readonly variable: string;
  /** It does not use its variable. */
  readonly constant: boolean;
  /** Literals such as `64MB`. They count as 0, as in OpenKruise, so that a set which it admitted blocks no pod. */
  readonly malformed: readonly ExpressionError[];
}

export class ExpressionError extends Error {
  constructor(
    readonly reason: string,
    /** From 1. Absent when the fault is in the result. */
    readonly column?: number,
  ) {
    super(column === undefined ? reason : `column ${column}: ${reason}`);
  }
}

interface Token {
  readonly text: string;
  readonly column: number;
}

// A literal takes all the letters and digits that follow it, so that `64MB` is one bad word and not two good ones.
const TOKEN = /[\d.]+(?:[eE][+-]\d)?[\w.]*%?|[A-Za-z]\w*|\S/gu;
const NUMBER = /^(\d{0,40})(?:\.(\d{0,40}))?(?:[eE]([+-]?\d+))?(%?)$/;
const QUANTITY = /^[\d.]+(?:[mkMGTP]|[KMGTP]i)$/;

function literal({ text, column }: Token): Value | undefined {
  if (QUANTITY.test(text)) return parseQuantity(text);
  const [, whole = "", decimals = "", exponent = "0", percent] = NUMBER.exec(text) ?? [];
  if (whole + decimals === "") return undefined;
  if (Math.abs(Number(exponent)) > LARGEST_EXPONENT)
    throw new ExpressionError(`overflow: an exponent may be at most ${LARGEST_EXPONENT} either way`, column);
  const power = Number(exponent) - decimals.length - (percent ? 2 : 0);
  return fraction(BigInt(whole + decimals) * 10n ** BigInt(Math.max(power, 0)), 10n ** BigInt(Math.max(-power, 0)));
}

function quoted({ text }: Token): string {
  return text === "" ? "the end" : JSON.stringify(text.length > 40 ? `${text.slice(0, 40)}…` : text);
}

class Parser {
  constant = true;
  readonly malformed: ExpressionError[] = [];
  private readonly tokens: Token[];
  private readonly end: Token;
  private position = 0;

  constructor(
    text: string,
    private readonly variable: string,
  ) {
    this.tokens = Array.from(text.matchAll(TOKEN), (match) => ({ text: match[0], column: match.index + 1 }));
    this.end = { text: "", column: text.length + 1 };
  }

  whole(): Node {
    const root = this.sum(0);
    this.expect("", "an operator");
    return root;
  }

  private peek(): Token {
    return this.tokens[this.position] ?? this.end;
  }

  private expect(text: string, wanted: string): void {
    const token = this.peek();
    if (token.text !== text)
      throw new ExpressionError(`syntax error: expected ${wanted}, found ${quoted(token)}`, token.column);
    this.position++;
  }

  private chain(operators: readonly Operator[], operand: () => Node): Node {
    const first = operand();
    const steps: Step[] = [];
    for (;;) {
      const { text, column } = this.peek();
      const operator = operators.find((each) => each === text);
      if (!operator) return steps.length > 0 ? { is: "chain", first, steps } : first;
      this.position++;
      steps.push({ operator, column, operand: operand() });
    }
  }

  private sum(depth: number): Node {
    return this.chain(["+", "-"], () => this.chain(["*", "/"], () => this.operand(depth)));
  }

  private operand(depth: number): Node {
    const token = this.peek();
    const { text, column } = token;
    if (depth > DEEPEST_EXPRESSION) throw new ExpressionError(`nested more than ${DEEPEST_EXPRESSION} deep`, column);
    this.position++;
    if (text === "-") return { is: "negation", operand: this.operand(depth + 1) };
    if (/^[\d.]/.test(text)) return this.constantOf(token);
    if (/^[A-Za-z]/.test(text)) return this.peek().text === "(" ? this.call(token, depth) : this.variableOf(token);
    if (text !== "(") throw new ExpressionError(`syntax error: expected a value, found ${quoted(token)}`, column);
    const inner = this.sum(depth + 1);
    this.expect(")", `")" to close column ${column}`);
    return inner;
  }

  private constantOf(token: Token): Node {
    const value = literal(token);
    const why = `bad quantity ${quoted(token)}: write a number, or digits and one of m k M G T P Ki Mi Gi Ti Pi`;
    if (!value) this.malformed.push(new ExpressionError(why, token.column));
    return { is: "constant", value: value ?? { nanos: 0n, format: "decimal" }, column: token.column };
  }

  private variableOf(token: Token): Node {
    if (token.text.toLowerCase() !== this.variable.toLowerCase())
      throw new ExpressionError(`unknown variable ${quoted(token)}: only ${this.variable} is known here`, token.column);
    this.constant = false;
    return { is: "variable", column: token.column };
  }

  private call(name: Token, depth: number): Node {
    const operator = name.text.toLowerCase();
    if (operator !== "max" && operator !== "min")
      throw new ExpressionError(`unknown function ${quoted(name)}: there are max and min`, name.column);
    this.position++;
    const first = this.sum(depth + 1);
    this.expect(",", `"," (${operator} takes two arguments)`);
    const operand = this.sum(depth + 1);
    this.expect(")", `")" (${operator} takes two arguments)`);
    return { is: "chain", first, steps: [{ operator, operand, column: name.column }] };
  }
}

/** Throws an `ExpressionError`. */
export function parseExpression(text: string, variable: string): Expression {
  if (text.length > LONGEST_EXPRESSION)
    throw new ExpressionError(`longer than ${LONGEST_EXPRESSION} characters`, LONGEST_EXPRESSION + 1);
  const parser = new Parser(text, variable);
  const root = parser.whole();
  return { root, variable, constant: parser.constant, malformed: parser.malformed };
}
