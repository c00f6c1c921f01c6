/** Which ordinals a set wants. Everything works on intervals, so a range of two billion costs no more than one. */
import type { Gates } from "../gates.ts";
import type { StatefulSetSpec } from "./schema.ts";

/** Both ends are included. */
type Interval = readonly [first: number, last: number];

export function parseReservation(value: number | string): Interval | undefined {
  if (typeof value === "number") return value >= 0 ? [value, value] : undefined;
  const [, first, last] = /^(\d{1,10})-(\d{1,10})$/.exec(value) ?? [];
  return Number(first) <= Number(last) ? [Number(first), Number(last)] : undefined;
}

/** The ordinal in the name of one of the set's pods, or undefined for any other name. */
export function ordinalIn(setName: string, podName: string): number | undefined {
  const digits = podName.startsWith(`${setName}-`) ? podName.slice(setName.length + 1) : "";
  return /^(0|[1-9]\d{0,14})$/.test(digits) ? Number(digits) : undefined;
}

/** The first `replicas` integers from the start that are not reserved. Iteration is ascending. */
export class WantedOrdinals {
  private readonly runs: { readonly first: number; readonly length: number; readonly rank: number }[] = [];

  constructor(
    {
      replicas = 1,
      ordinals,
      reserveOrdinals = [],
    }: Pick<StatefulSetSpec, "replicas" | "ordinals" | "reserveOrdinals">,
    gates: Pick<Gates, "StatefulSetStartOrdinal">,
  ) {
    const reserved = reserveOrdinals.map(parseReservation).filter((interval) => interval !== undefined);
    const end: Interval = [Infinity, Infinity];
    let next = gates.StatefulSetStartOrdinal ? Math.max(ordinals?.start ?? 0, 0) : 0;
    let rank = 0;
    for (const [first, last] of [...reserved.sort((a, b) => a[0] - b[0]), end]) {
      const length = Math.min(first - next, replicas - rank);
      if (length > 0) {
        this.runs.push({ first: next, length, rank });
        rank += length;
      }
      next = Math.max(next, last + 1);
    }
  }

  get highest(): number | undefined {
    const run = this.runs.at(-1);
    return run && run.first + run.length - 1;
  }

  /** How many wanted ordinals are lower, or undefined if this one is not wanted. */
  rankOf(ordinal: number): number | undefined {
    const run = this.runs.find(({ first, length }) => ordinal >= first && ordinal < first + length);
    return run && run.rank + ordinal - run.first;
  }

  *[Symbol.iterator](): Generator<number> {
    for (const { first, length } of this.runs) for (let i = 0; i < length; i++) yield first + i;
  }
}
