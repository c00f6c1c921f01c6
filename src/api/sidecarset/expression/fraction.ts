/** An exact number in lowest terms, with a positive denominator. */
export interface Fraction {
  readonly top: bigint;
  readonly bottom: bigint;
}

export function magnitude(value: bigint): bigint {
  return value < 0n ? -value : value;
}

export function fraction(top: bigint, bottom = 1n): Fraction {
  let [a, b] = [magnitude(top), magnitude(bottom)];
  while (b !== 0n) [a, b] = [b, a % b];
  const divisor = bottom < 0n ? -a : a;
  return { top: top / divisor, bottom: bottom / divisor };
}

export function plus(a: Fraction, b: Fraction): Fraction {
  return fraction(a.top * b.bottom + b.top * a.bottom, a.bottom * b.bottom);
}

export function minus(a: Fraction, b: Fraction): Fraction {
  return plus(a, { top: -b.top, bottom: b.bottom });
}

export function times(a: Fraction, b: Fraction): Fraction {
  return fraction(a.top * b.top, a.bottom * b.bottom);
}

export function over(a: Fraction, b: Fraction): Fraction {
  return fraction(a.top * b.bottom, a.bottom * b.top);
}

/** -1, 0 or 1. */
export function compare(a: Fraction, b: Fraction): number {
  return Math.sign(Number(a.top * b.bottom - b.top * a.bottom));
}
