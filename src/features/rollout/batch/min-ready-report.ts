/** The conditions, events and metrics of the MinReadySeconds strategy. Each follows from a change of status, so none repeats. */
import { BATCH_RELEASES, type BatchRelease, type BatchReleaseStatus } from "#api/rollout/batch-release";
import { type Condition, findCondition, withCondition } from "#kube/conditions";
import type { KubeObject } from "#kube/objects";
import { earliest } from "#runtime/plan";
import type { Effect, Series } from "#runtime/telemetry/effects";
import type { MetricSpec } from "#runtime/telemetry/metrics";
import { DRIFT_DETECTED, MISSING_ANNOTATIONS } from "../styles/inflation.ts";
import type { BatchPlan } from "./progress.ts";

const GAUGE_REFRESH = 5000;

type Fault = Required<Pick<Condition, "reason" | "message">>;

/**
 * A stored format, although people can read it: the status has no other field in which to note that a batch has been
 * ready before. Earlier releases wrote the same three texts, so they must not change.
 */
function batchRecord(batch: number, state: "is moving" | "is moving again" | "is ready"): string {
  return `batch ${batch + 1} ${state}`;
}

function metric(name: string, help: string, ...labels: string[]): MetricSpec {
  return { name: `rollout_minready_${name}`, help, labelNames: ["rollout", "namespace", ...labels] };
}

const BATCHES = metric("batches_total", "Batches that became ready, and episodes of being degraded.", "result");
const DURATION = {
  ...metric("batch_duration_seconds", "From the start of a batch to its being ready."),
  buckets: [5, 15, 30, 60, 180, 600, 1800],
};
const STUCK = metric("stuck_seconds", "How long the current batch has been unready.", "reason");
const DEGRADED = metric("degraded_total", "Entries into the degraded state.", "reason");
const CAUSES: Readonly<Record<string, string>> = {
  [MISSING_ANNOTATIONS.name]: "missing_annotations",
  [DRIFT_DETECTED.name]: "gitops_drift",
};
const OTHER_CAUSE = "controller_error";

const INITIALIZED: Condition = {
  type: "MinReadyInitialized",
  status: "True",
  reason: "MinReadyInitialized",
  message: "the Rollout has saved the Deployment's settings, and now paces its update",
};
export const FINALIZED: Condition = {
  type: "MinReadyFinalized",
  status: "True",
  reason: "MinReadyFinalized",
  message: "the Deployment has its own settings back",
};
export const HEALTHY: Condition = { type: "MinReadyDegraded", status: "False", reason: "MinReadyHealthy", message: "" };

function series(spec: MetricSpec, { metadata }: KubeObject, more: Series["labels"] = {}): Series {
  return { metric: spec, labels: { rollout: metadata.name, namespace: metadata.namespace ?? "", ...more } };
}

/** For a Rollout that is going: its series must not outlive it. */
export function forgetMetrics(rollout: KubeObject): Effect[] {
  return [
    series(DURATION, rollout),
    ...["success", "degraded"].map((result) => series(BATCHES, rollout, { result })),
    ...[...Object.values(CAUSES), OTHER_CAUSE].map((reason) => series(DEGRADED, rollout, { reason })),
  ].map((forget) => ({ forget }));
}

export function isMinReadyCondition({ type }: Condition): boolean {
  return type.startsWith("MinReady");
}

function batching(old: Condition | undefined, { canaryStatus }: BatchReleaseStatus): Condition {
  const batch = canaryStatus?.currentBatch ?? 0;
  const common = { type: "MinReadyBatching", status: "True" };
  if (canaryStatus?.batchState === "Ready")
    return { ...common, reason: "MinReadyBatchReady", message: batchRecord(batch, "is ready") };
  const again =
    old?.message === batchRecord(batch, "is ready") || old?.message === batchRecord(batch, "is moving again");
  return {
    ...common,
    reason: "MinReadyBatching",
    message: batchRecord(batch, again ? "is moving again" : "is moving"),
  };
}

function wantedConditions(status: BatchReleaseStatus, degradation: Fault | undefined): Condition[] {
  if (degradation) return [{ type: "MinReadyDegraded", status: "True", ...degradation }];
  if (status.phase === "Completed") return [FINALIZED, HEALTHY];
  return [
    ...(status.phase === "Progressing" ? [INITIALIZED] : []),
    ...(status.phase === "Progressing" && status.canaryStatus?.batchState
      ? [batching(findCondition(status.conditions, "MinReadyBatching"), status)]
      : []),
    ...(findCondition(status.conditions, "MinReadyDegraded") ? [HEALTHY] : []),
  ];
}

function effectsOf(
  release: BatchRelease,
  old: Condition | undefined,
  { type, reason = "", message = "" }: Condition,
  now: number,
): Effect[] {
  if (reason === HEALTHY.reason || (old?.reason === reason && old.message === message)) return [];
  const degraded = type === "MinReadyDegraded";
  const event: Effect = {
    on: { resource: BATCH_RELEASES, object: release },
    event: { type: degraded ? "Warning" : "Normal", reason, message },
  };
  if (degraded && old?.status !== "True") {
    return [
      event,
      { count: series(BATCHES, release, { result: "degraded" }) },
      { count: series(DEGRADED, release, { reason: CAUSES[reason] ?? OTHER_CAUSE }) },
    ];
  }
  const firstMove = batchRecord(release.status?.canaryStatus?.currentBatch ?? 0, "is moving");
  if (reason !== "MinReadyBatchReady" || old?.message !== firstMove) return [event];
  const value = (now - Date.parse(old.lastUpdateTime ?? "")) / 1000;
  return [
    event,
    { count: series(BATCHES, release, { result: "success" }) },
    { observe: series(DURATION, release), value },
  ];
}

export function withMinReadyReport(
  release: BatchRelease,
  step: BatchPlan,
  degradation: Fault | undefined,
  now: number,
): BatchPlan {
  const status = step.status ?? release.status ?? {};
  const wanted = wantedConditions(status, degradation);
  const conditions = wanted.reduce<readonly Condition[] | undefined>(
    (all, each) => withCondition(all, each, now),
    status.conditions,
  );
  const batch = findCondition(conditions, "MinReadyBatching");
  const moving = status.phase === "Progressing" && !degradation && batch?.reason === "MinReadyBatching";
  const stuck = moving ? Math.floor((now - Date.parse(batch.lastUpdateTime ?? "")) / 1000) : 0;
  return {
    ...step,
    status: { ...status, conditions },
    effects: wanted.flatMap((each) => effectsOf(release, findCondition(status.conditions, each.type), each, now)),
    gauges: [{ ...series(STUCK, release, { reason: "batch_ready_timeout" }), value: stuck }],
    wakeAt: earliest([step.wakeAt, moving ? now + GAUGE_REFRESH : undefined]),
  };
}
