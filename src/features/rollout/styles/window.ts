/** The `maxUnavailable` of the MinReadySeconds strategy: each new pod that is truly available lets one old pod go. */
import type { Hold } from "#api/rollout/hold";
import { findCondition } from "#kube/conditions";
import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import { earliest } from "#runtime/plan";
import { type ReplicaSet, resolvePace } from "#workload/native/deployment";
import type { Observed } from "../kinds/kind.ts";
import { paceIn } from "./fields.ts";

const BLOCKED_AFTER = 60_000;

/** New pods that have found no room, refused by a quota or unschedulable, and from when each counts as blocked. */
function blockedPods(newest: ReplicaSet | undefined, { updated }: Observed): { count: number; from: number }[] {
  const failure = findCondition(newest?.status.conditions, "ReplicaFailure");
  const refused = failure?.status === "True" ? (newest?.spec.replicas ?? 0) - updated.length : 0;
  const since = (count: number, time = ""): { count: number; from: number } => ({
    count,
    from: Date.parse(time) + BLOCKED_AFTER,
  });
  return [
    ...(refused > 0 ? [since(refused, failure?.lastTransitionTime)] : []),
    ...updated
      .filter(({ status }) => findCondition(status.conditions, "PodScheduled")?.status === "False")
      .map(({ metadata }) => since(1, metadata.creationTimestamp)),
  ];
}

/** Prefer a percentage, which follows a scale at once. If none is exact, a resting step takes the next lower one. */
function written(pods: number, replicas: number, atRest: boolean): IntOrPercent {
  const percent = Math.ceil((100 * pods) / replicas);
  if (pods === 0) return 0;
  if (scaled(`${percent}%`, replicas, "down") === pods) return `${percent}%`;
  return atRest && percent > 1 ? `${percent - 1}%` : pods;
}

export interface WindowInput {
  readonly hold: Hold;
  readonly observed: Observed;
  /** How many pods may be new. */
  readonly target: number;
  readonly newest?: ReplicaSet;
  readonly now: number;
}

export function slideWindow({ hold, observed, target, newest, now }: WindowInput): {
  window?: IntOrPercent;
  wakeAt?: number;
} {
  const { replicas, updated, ready } = observed;
  if (replicas === 0) return { window: undefined };
  const { maxSurge } = paceIn(hold.held);
  const { surge, unavailable: budget } = resolvePace({ ...paceIn(hold.own), maxSurge }, replicas);
  const ceiling = (blocked: number): number =>
    target === replicas ? replicas : Math.max(Math.min(target - surge + blocked, target), 0);
  const blocked = blockedPods(newest, observed);
  const overdue = blocked.filter(({ from }) => from <= now).reduce((sum, { count }) => sum + count, 0);
  // While pods are missing, keep the raised limit that made room for them, even if their status flickers.
  const short = blocked.length > 0 || (newest?.spec.replicas ?? 0) > updated.length;
  const present = scaled(hold.window ?? 0, replicas, "down") ?? 0;
  const widest = Math.max(Math.min(present, ceiling(short ? surge : 0)), ceiling(overdue));
  // Our watch may still show pods that the ReplicaSet has dropped.
  const pods = Math.min(widest, Math.min(ready.length, newest?.status.readyReplicas ?? 0) + budget);
  const keep = pods === present && typeof hold.window === "string" && pods > 0;
  return {
    window: keep ? hold.window : written(pods, replicas, ready.length >= target) || undefined,
    wakeAt: earliest(blocked.map(({ from }) => from).filter((time) => time > now)),
  };
}
