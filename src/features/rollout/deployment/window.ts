/** The MinReadySeconds strategy's one lever: each new pod that is truly available frees one more old pod. */
import { findCondition } from "../../../kube/conditions.ts";
import { type IntOrPercent, scaled } from "../../../kube/int-or-percent.ts";
import type { Deployment } from "../../../kube/types.ts";
import { earliest } from "../../../runtime/plan.ts";
import type { Pod } from "../../../workload/pod.ts";
import type { ReplicaSet } from "../../../workload/replica-set.ts";
import type { Batch, Observed, Realised } from "../driver.ts";
import { inflate, liveValues, type Originals, startingValue } from "./inflation.ts";
import { paceOf, replicasOf, resolvePace } from "./strategy.ts";

const BLOCKED_AFTER = 60_000;

/** Kubernetes creates the surge pods whatever `maxUnavailable` is, so a smaller step cannot be honoured. */
export function exposureNote(deployment: Deployment, target: number): string | undefined {
  const replicas = replicasOf(deployment);
  const exposed = Math.min(resolvePace(paceOf(deployment) ?? {}, replicas).surge, replicas);
  return target < exposed
    ? `a step of ${target} exposes ${exposed} pods, because maxSurge is ${exposed}; lower maxSurge for a smaller step`
    : undefined;
}

/** For each new pod that has found no room, since when: refused by a quota, or unschedulable. */
function blockedSince(newest: ReplicaSet | undefined, updated: readonly Pod[]): number[] {
  const failure = findCondition(newest?.status.conditions, "ReplicaFailure");
  const refused = failure?.status === "True" ? Math.max((newest?.spec.replicas ?? 0) - updated.length, 0) : 0;
  const unschedulable = updated.filter(
    ({ status }) => findCondition(status.conditions, "PodScheduled")?.status === "False",
  );
  return [
    ...Array.from({ length: refused }, () => Date.parse(failure?.lastTransitionTime ?? "")),
    ...unschedulable.map(({ metadata }) => Date.parse(metadata.creationTimestamp)),
  ];
}

/** A percentage follows a scale at once. Where none is exact, a batch at rest takes the next lower one. */
export function written(pods: number, replicas: number, atRest: boolean): IntOrPercent {
  const percent = Math.ceil((100 * pods) / replicas);
  if (pods === 0) return 0;
  if (scaled(`${percent}%`, replicas, "down") === pods) return `${percent}%`;
  return atRest && percent > 1 ? `${percent - 1}%` : pods;
}

export interface Situation {
  readonly originals: Originals;
  readonly newest?: ReplicaSet;
  readonly now: number;
}

export function slideWindow(
  deployment: Deployment,
  observed: Observed,
  batch: Batch,
  { originals, newest, now }: Situation,
): Realised<Deployment> {
  const { replicas, updated, ready: available } = observed;
  const { target } = batch;
  const live = liveValues(deployment).maxUnavailable;
  if (replicas === 0) return { workload: inflate(deployment, live) };
  const { surge, unavailable: budget } = resolvePace(
    { ...paceOf(deployment), maxUnavailable: originals.maxUnavailable },
    replicas,
  );
  const ceiling = (blocked: number): number =>
    target === replicas ? replicas : Math.max(Math.min(target - surge + blocked, target), startingValue(deployment));
  const blocked = blockedSince(newest, updated).map((since) => since + BLOCKED_AFTER);
  const widest = Math.min(ceiling(blocked.filter((time) => time <= now).length), available + budget);
  // While pods are short, the ceiling that made room for them stands, however their reports flicker.
  const short = blocked.length > 0 || (newest?.spec.replicas ?? 0) > Math.max(updated.length, target);
  const present = scaled(live, replicas, "down") ?? 0;
  const pods = Math.max(Math.min(present, ceiling(short ? surge : 0)), widest, startingValue(deployment));
  const keep = pods === present && (typeof live === "string" || pods === 0);
  return {
    workload: inflate(deployment, keep ? live : written(pods, replicas, batch.ready)),
    note: exposureNote(deployment, target),
    wakeAt: earliest(blocked.filter((time) => time > now)),
  };
}
