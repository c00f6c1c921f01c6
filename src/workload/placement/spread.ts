/** The shape that a WorkloadSpread asks for, as an order of its pods. The spread and a CloneSet under it both go by it. */
import { ANNOTATION } from "#api/keys";
import { SPREAD_SURGE, SUBSET_MATCH, type SubsetMatch } from "#api/metadata/pod";
import { read } from "#api/metadata/reader";
import type { Subset } from "#api/workload-spread/schema";
import { scaled } from "#kube/int-or-percent";
import type { DraftMeta } from "#kube/objects";

type Draft = { readonly metadata: DraftMeta };

export function matchOf({ metadata }: Draft): SubsetMatch | undefined {
  return read(SUBSET_MATCH, metadata);
}

export function isOverflow({ metadata }: Draft): boolean {
  return metadata.annotations?.[ANNOTATION.overflow] === "true";
}

/** By subset, how far past its limit it may go for this pod, since that many of its pods are about to leave. */
export type Surge = ReadonlyMap<string, number>;

export function surgeOf({ metadata }: Draft): Surge {
  return new Map(Object.entries(read(SPREAD_SURGE, metadata) ?? {}).filter(([, count]) => count > 0));
}

export const COST_STEP = 100;
const DEAREST = 1_000_000_000;
/** Percentages may have nine decimals. */
const WHOLE = 1e11;
/** Keeps a product that should be whole, such as 0.1 × 30, from rounding the wrong way. */
const SLACK = 1e-9;

export const costWithin = (at: number, subsets: number): number => COST_STEP * (subsets - at);
export const costBeyond = (at: number): number => -COST_STEP * (at + 1);
export const costOutside = (subsets: number): number => costBeyond(subsets);

export function hasPercentages(subsets: readonly Subset[]): boolean {
  return subsets.some(({ maxReplicas }) => typeof maxReplicas === "string");
}

/** The deletion cost of the `nth` pod, from 1, of the subset at this position. */
export type CostScale = (at: number, nth: number) => number;

/**
 * A scale-in goes by the costs that pods have already, so under percentages those must suit every smaller size. Each
 * pod is priced by the least size at which its subset needs it: the later it is needed, the sooner it goes.
 */
function proportionalScale(subsets: readonly Subset[], counts: readonly number[]): CostScale {
  const shares = subsets.map(({ maxReplicas }) => (scaled(maxReplicas, WHOLE, "down") ?? 0) / WHOLE);
  const leftFor = (at: number, size: number): number =>
    shares.reduce((left, share, i) => (i < at ? left - Math.min(counts[i] ?? 0, share * size) : left), size);
  const total = counts.reduce((sum, count) => sum + count, 0);

  function neededFrom(at: number, nth: number): number {
    const share = shares[at] ?? 0;
    if (subsets[at]?.maxReplicas !== undefined) {
      if (share === 0) return Infinity;
      if (at < subsets.length - 1) return Math.floor((nth - 1) / share + SLACK) + 1;
    }
    // The last subset, and one with no limit, get what the earlier ones leave.
    let [low, high] = [nth, nth + total];
    while (low < high) {
      const size = Math.floor((low + high) / 2);
      [low, high] = leftFor(at, size) + SLACK >= nth ? [low, size] : [size + 1, high];
    }
    return low;
  }
  return (at, nth) => Math.max(DEAREST - neededFrom(at, nth) * subsets.length - at, 1);
}

/** `counts` is how many pods each subset has. No cost depends on the size of the workload. */
export function costScale(subsets: readonly Subset[], counts: readonly number[]): CostScale {
  if (hasPercentages(subsets)) return proportionalScale(subsets, counts);
  return (at, nth) =>
    nth <= Number(subsets[at]?.maxReplicas ?? Infinity) ? costWithin(at, subsets.length) : costBeyond(at);
}
