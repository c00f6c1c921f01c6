import { ifNegative, invalid, type Problem } from "./problem.ts";

export type IntOrPercent = number | string;

/** The most that a count in a status may be. */
export const LARGEST_INT32 = 2 ** 31 - 1;

const PERCENT = /^(\d{1,9})(?:\.(\d{1,9}))?%$/;

/** The count that a value stands for out of `total`, or undefined if it is malformed. Admission and control share it. */
export function scaled(value: IntOrPercent | undefined, total: number, round: "up" | "down"): number | undefined {
  if (typeof value !== "string") return value;
  const [, whole, fraction = ""] = PERCENT.exec(value) ?? [];
  if (whole === undefined) return undefined;
  const divisor = 100n * 10n ** BigInt(fraction.length);
  return Number((BigInt(whole + fraction) * BigInt(total) + (round === "up" ? divisor - 1n : 0n)) / divisor);
}

/** How many of `replicas` stay on old revisions. A percentage below 100 leaves at least one free. */
export function partitionOf(value: IntOrPercent | undefined, replicas: number): number {
  // A malformed partition holds every pod back, which is the safe way to be wrong.
  const count = scaled(value ?? 0, replicas, "up") ?? replicas;
  const roundedUpToAll = typeof value === "string" && count === replicas && (scaled(value, 100, "down") ?? 100) < 100;
  return roundedUpToAll && replicas > 1 ? replicas - 1 : Math.min(Math.max(count, 0), replicas);
}

export function intOrPercentProblems(field: string, value: IntOrPercent | undefined): Problem[] {
  if (typeof value !== "string") return ifNegative(field, value);
  return PERCENT.test(value) ? [] : [invalid(field, value, 'must be an integer or a percentage such as "25%"')];
}

/** Reads a decimal int32 out of a label or annotation, or undefined. */
export function parseInt32(text: string | undefined): number | undefined {
  const value = text !== undefined && /^[+-]?\d{1,10}$/.test(text) ? Number(text) : Number.NaN;
  return value >= -(2 ** 31) && value < 2 ** 31 ? value : undefined;
}
