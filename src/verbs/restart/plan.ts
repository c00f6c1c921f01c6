/** Whose turn it is in the restart of a whole workload. */
import { compareText } from "#kube/json";
import { count } from "#kube/lists";
import type { KubeObject } from "#kube/objects";
import { isReady, type Pod } from "#workload/pod/pod";

/** A `maxUnavailable` or a budget. */
export interface Limit {
  /** Completes "waiting for room in". */
  readonly title: string;
  /** The UIDs of the pods that it guards. */
  readonly guarded: ReadonlySet<string>;
  /** The UIDs of the pods that it counts as up. */
  readonly up: readonly string[];
  /** How many must stay up. */
  readonly floor: number;
}

export interface Turn {
  /** In order. */
  readonly pods: readonly Pod[];
  /** The limit that holds back the first of the others. */
  readonly heldBy?: Limit;
}

export function uidOf({ metadata }: KubeObject): string {
  return metadata.uid;
}

/** Unready pods first, since they make room. Then the highest ordinal, as in a StatefulSet's update. */
function byTurn(a: Pod, b: Pod): number {
  const [first, second] = [a.metadata.name, b.metadata.name];
  return Number(isReady(a)) - Number(isReady(b)) || second.length - first.length || compareText(second, first);
}

/** `restarting` are the UIDs of pods with a request under way. They count as down, even while they still look ready. */
export function nextTurn(due: readonly Pod[], limits: readonly Limit[], restarting: ReadonlySet<string>): Turn {
  const room = new Map(limits.map((limit) => [limit, count(limit.up, (uid) => !restarting.has(uid)) - limit.floor]));
  // Unready pods cost no room, but a recovering quorum must not be restarted all at once.
  const turns = new Map(
    limits.map((limit) => {
      const taken = count([...limit.guarded], (uid) => restarting.has(uid));
      return [limit, Math.max(limit.guarded.size - limit.floor, 1) - taken];
    }),
  );
  const pods: Pod[] = [];
  let heldBy: Limit | undefined;
  for (const pod of due.toSorted(byTurn)) {
    const { uid } = pod.metadata;
    if (restarting.has(uid)) continue;
    // A pod that is not ready serves nobody, and is counted as down already.
    const own = limits.filter(({ guarded }) => guarded.has(uid));
    const spent = isReady(pod) ? own : [];
    const full =
      spent.find((limit) => (room.get(limit) ?? 0) <= 0) ?? own.find((limit) => (turns.get(limit) ?? 0) <= 0);
    heldBy ??= full;
    if (full) continue;
    for (const limit of spent) room.set(limit, (room.get(limit) ?? 0) - 1);
    for (const limit of own) turns.set(limit, (turns.get(limit) ?? 0) - 1);
    pods.push(pod);
  }
  return { pods, heldBy };
}
