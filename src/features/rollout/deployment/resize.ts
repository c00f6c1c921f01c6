/** The paused style's arithmetic: the size that each ReplicaSet should have next. */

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

export interface Limits {
  readonly replicas: number;
  /** How many pods should be new. */
  readonly target: number;
  readonly surge: number;
  readonly unavailable: number;
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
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

function growLargest(sizes: readonly number[], extra: number): number[] {
  const largest = sizes.lastIndexOf(Math.max(...sizes));
  return sizes.map((size, i) => (i === largest ? size + extra : size));
}

function withoutUnavailable(old: readonly Group[], wanted: number): number[] {
  return shrink(
    old.map(({ size }) => size),
    old.map(({ size, available }) => size - available),
    wanted,
  );
}

/** One step towards the target. `old` comes highest revision first, which is the order in which pods go. */
export function roll(fresh: Group, old: readonly Group[], { replicas, target, surge, unavailable }: Limits): Sizes {
  const sizes = old.map(({ size }) => size);
  // Never 0, or the old ReplicaSet would be the only one and Kubernetes would undo each step.
  const grown = Math.min(target, Math.max(replicas + surge - sum(sizes), 1));
  if (grown > fresh.size) return { fresh: grown, old: sizes };
  const excess = sum(sizes) - (replicas - Math.max(target, fresh.size));
  if (excess <= 0) return { fresh: fresh.size, old: growLargest(sizes, -excess) };
  const pruned = withoutUnavailable(old, excess);
  const spare = fresh.available + sum(old.map(({ available }) => available)) - (replicas - unavailable);
  return { fresh: fresh.size, old: shrink(pruned, pruned, Math.min(excess - (sum(sizes) - sum(pruned)), spare)) };
}

/** Spreads a change of `replicas` in proportion to size, with no surge. The new share never grows beyond the target. */
export function rescale(fresh: Group, old: readonly Group[], { replicas, target }: Limits): Sizes {
  const pruned = withoutUnavailable(old, fresh.size + sum(old.map(({ size }) => size)) - replicas);
  const total = fresh.size + sum(pruned);
  // With the old ReplicaSets empty, Kubernetes would put the whole of a later scale-up on the new template.
  const most = target < replicas && sum(pruned) > 0 ? replicas - 1 : replicas;
  const share = Math.min(Math.round((fresh.size * replicas) / total), Math.max(fresh.size, target), most);
  const sizes = pruned.map((size) => Math.floor((size * (replicas - share)) / Math.max(sum(pruned), 1)));
  return { fresh: share, old: growLargest(sizes, replicas - share - sum(sizes)) };
}
