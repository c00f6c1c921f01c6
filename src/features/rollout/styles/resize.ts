/** The size that each of a Deployment's ReplicaSets should have next. */
import { sum } from "#kube/lists";

export interface Group {
  readonly size: number;
  /** At most `size`. */
  readonly available: number;
}

export interface Sizes {
  readonly fresh: number;
  /** In the order given. */
  readonly old: readonly number[];
}

export interface ResizeLimits {
  readonly replicas: number;
  /** How many pods should be new, and how many may stay so. */
  readonly target: number;
  readonly tolerated: number;
  readonly surge: number;
  readonly unavailable: number;
}

/** Takes up to `wanted` from the sizes in order, and from each no more than its `room`. */
function shrink(sizes: readonly number[], room: readonly number[], wanted: number): number[] {
  let left = Math.max(wanted, 0);
  return sizes.map((size, i) => {
    const taken = Math.min(room[i] ?? 0, left);
    left -= taken;
    return size - taken;
  });
}

/** Takes `excess` pods from the groups: first those that are down, and then at most `spare` available ones. */
function trim(groups: readonly Group[], excess: number, spare: number): { sizes: number[]; spare: number } {
  const before = groups.map(({ size }) => size);
  const down = groups.map(({ size, available }) => size - available);
  const pruned = shrink(before, down, excess);
  const sizes = shrink(pruned, pruned, Math.min(excess - (sum(before) - sum(pruned)), spare));
  return { sizes, spare: spare - (sum(pruned) - sum(sizes)) };
}

/** How many new pods there should be: the step's, or those of an earlier step that still fit after a scale-in. */
export function freshWanted(
  fresh: Group,
  old: readonly Group[],
  { replicas, target, tolerated, surge }: ResizeLimits,
): number {
  const fit = replicas + Math.max(surge, 1) - sum(old.map(({ size }) => size));
  return Math.max(target, Math.min(fresh.size, tolerated, fit, replicas));
}

/**
 * One move towards the target, from any sizes, within the surge and the budget. `old` is in the order in which its pods
 * are removed, so the stable ReplicaSet, which is the only old one that may grow, comes last.
 */
export function resize(fresh: Group, old: readonly Group[], limits: ResizeLimits): Sizes {
  const { replicas, surge, unavailable } = limits;
  const wanted = freshWanted(fresh, old, limits);
  const oldSize = sum(old.map(({ size }) => size));
  const room = Math.max(replicas + surge - oldSize - fresh.size, 0);
  const spare = fresh.available + sum(old.map(({ available }) => available)) - (replicas - unavailable);
  const fewerFresh = trim([fresh], fresh.size - wanted, spare);
  // A pod that looks down may have just recovered, so enough old ones stay even if all are well.
  const needed = replicas - unavailable - Math.min(fresh.available, sum(fewerFresh.sizes));
  const fewerOld = trim(old, oldSize - Math.max(replicas - wanted, needed), fewerFresh.spare);
  // The first new pod may exceed the surge. While the old ReplicaSet is the only one, Kubernetes keeps it at full size.
  const added = Math.max(Math.min(wanted - fresh.size, Math.max(room, fresh.size === 0 ? 1 : 0)), 0);
  const restored = Math.max(Math.min(replicas - wanted - oldSize, room - added), 0);
  return {
    fresh: sum(fewerFresh.sizes) + added,
    old: fewerOld.sizes.map((size, i) => (i === old.length - 1 ? size + restored : size)),
  };
}
