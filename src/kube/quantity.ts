/** A Kubernetes quantity, exact to a billionth. Floats would misround. */
export interface Quantity {
  readonly nanos: bigint;
  /** The notation that it was written in, which its canonical text keeps. */
  readonly format: "decimal" | "binary" | "exponent";
}

const NANO = 10n ** 9n;
const DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
// Digit counts are bounded so that hostile text cannot ask for an enormous power.
const SYNTAX = /^([+-]?)(\d{0,40})(?:\.(\d{0,40}))?(?:[eE]([+-]?\d{1,2})|([KMGTPE]i)|([numkMGTPE]?))$/;

function divideAwayFromZero(value: bigint, by: bigint): bigint {
  return value < 0n ? -divideAwayFromZero(-value, by) : (value + by - 1n) / by;
}

export function parseQuantity(text: string | number): Quantity | undefined {
  const [, sign, whole = "", fraction = "", exponent, binary, decimal = ""] = SYNTAX.exec(String(text).trim()) ?? [];
  if (whole + fraction === "") return undefined;
  const scale = binary ? 1024n ** BigInt(BINARY.indexOf(binary)) : 1n;
  const digits = BigInt(whole + fraction) * scale * (sign === "-" ? -1n : 1n);
  const power = Number(exponent ?? 0) + 3 * DECIMAL.indexOf(decimal) - fraction.length;
  const nanos = power >= 0 ? digits * 10n ** BigInt(power) : divideAwayFromZero(digits, 10n ** BigInt(-power));
  return { nanos, format: binary ? "binary" : exponent === undefined ? "decimal" : "exponent" };
}

function reduce(value: bigint, base: bigint, limit: number): { mantissa: bigint; steps: number } {
  let [mantissa, steps] = [value, 0];
  for (; steps < limit && mantissa % base === 0n; steps++) mantissa /= base;
  return { mantissa, steps };
}

/** The text that the API server would store: `0.5` is `500m`, `1024Mi` is `1Gi`. */
export function formatQuantity({ nanos, format }: Quantity): string {
  if (nanos === 0n) return "0";
  if (format === "binary" && nanos % NANO === 0n && (nanos < 0n ? -nanos : nanos) >= 1024n * NANO) {
    const { mantissa, steps } = reduce(nanos / NANO, 1024n, BINARY.length - 1);
    return `${mantissa}${BINARY[steps]}`;
  }
  const { mantissa, steps } = reduce(nanos, 1000n, format === "exponent" ? 100 : DECIMAL.length - 1);
  if (format !== "exponent") return `${mantissa}${DECIMAL[steps]}`;
  return steps === 3 ? `${mantissa}` : `${mantissa}e${3 * steps - 9}`;
}

/** Rounds up to thousandths, as Kubernetes does for resource lists. */
export function roundUpToMilli({ nanos, format }: Quantity): Quantity {
  return { nanos: divideAwayFromZero(nanos, 1_000_000n) * 1_000_000n, format };
}

export function sameQuantity(a: string | undefined, b: string | undefined): boolean {
  if (a === b || a === undefined || b === undefined) return a === b;
  const parsed = parseQuantity(a);
  return parsed !== undefined && parsed.nanos === parseQuantity(b)?.nanos;
}
