/** Divides the replicas among the subsets. */
import type { Subset } from "#api/united-deployment/schema";
import { countOf } from "#api/united-deployment/settings";
import { compareText } from "#kube/json";
import { sum } from "#kube/lists";

export interface Bounds {
  readonly min: number;
  readonly max: number;
}

export interface Demand extends Bounds {
  /** At most this many of its pods count towards the total. For the rest, later subsets run stand-ins. */
  readonly counted?: number;
}

/** A maximum wins over its minimum. */
export function boundsOf({ minReplicas, maxReplicas }: Subset, total: number): Bounds {
  const max = countOf(maxReplicas, total) ?? Infinity;
  return { min: Math.min(countOf(minReplicas, total) ?? 0, max), max };
}

/** Stated sizes in list order while the total lasts, and equal shares for the others. `sizes` are the present ones. */
export function allocateEvenly(total: number, subsets: readonly Subset[], sizes: readonly number[]): number[] {
  let left = total;
  const stated = subsets.map(({ replicas }) => {
    const size = countOf(replicas, total);
    const given = size && Math.min(size, left);
    left -= given ?? 0;
    return given;
  });
  // Leftovers stay where they are, so that no pod moves without need.
  const sharing = subsets
    .flatMap(({ name }, at) => (stated[at] === undefined ? [{ name, at, size: sizes[at] ?? 0 }] : []))
    .sort((a, b) => b.size - a.size || compareText(b.name, a.name))
    .map(({ at }) => at);
  return stated.map((size, at) => {
    if (size === undefined)
      return Math.floor(left / sharing.length) + Number(sharing.indexOf(at) < left % sharing.length);
    return sharing.length === 0 && at === subsets.length - 1 ? size + left : size;
  });
}

/** Minimums and then maximums, each in list order. What nobody takes goes to the last subset with no `maxReplicas`. */
export function allocateInOrder(total: number, subsets: readonly Subset[], demands: readonly Demand[]): number[] {
  const sizes = demands.map(() => 0);
  let left = total;
  for (const bound of ["min", "max"] as const) {
    for (const [at, demand] of demands.entries()) {
      if (left <= 0) break;
      const counted = (): number => Math.min(sizes[at] ?? 0, demand.counted ?? Infinity);
      left += counted();
      sizes[at] = Math.max(sizes[at] ?? 0, Math.min(demand[bound], left));
      left -= counted();
    }
  }
  // Autoscalers add nodes only for pods that are pending.
  const open = subsets.findLastIndex(({ maxReplicas }) => maxReplicas === undefined);
  const taker = open < 0 ? subsets.length - 1 : open;
  const shortfall = Math.max(total - sum(sizes), 0);
  return sizes.map((size, at) => (at === taker ? size + shortfall : size));
}
