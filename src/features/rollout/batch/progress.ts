/** A BatchRelease that has control: realising the current batch, and telling when it is ready. */

import type { BatchRelease, BatchReleaseStatus, ReleasePlan } from "#api/rollout/batch-release";
import { shareOf } from "#api/rollout/hold";
import { ROLLOUT_LABEL } from "#api/rollout/keys";
import { digest } from "#kube/hash";
import { scaled } from "#kube/int-or-percent";
import { jsonEqual } from "#kube/json";
import { timestamp } from "#kube/objects";
import { type Plan, waitReason } from "#runtime/plan";
import { SYMPTOM } from "#workload/status/wait-reasons";
import { relistBeforeCounting } from "../hold/found-pods.ts";
import { granted, withHold } from "../hold/record.ts";
import { changeWorkload, controlledBy, controllerOfRelease, workloadAction } from "../markers.ts";
import type { HoldSnapshot as Held } from "../styles/style.ts";
import { podsFor, styleOf } from "../styles/styles.ts";
import { carries, labelBatches } from "./labels.ts";

const BATCH_NOT_READY = waitReason(
  "BatchNotReady",
  "make the batch's pods ready, or go back to the stable template",
  SYMPTOM,
);
export const REALISE_BATCH = workloadAction("let a batch through in");

export interface BatchSnapshot extends Held {
  readonly release: BatchRelease;
}

export type BatchPlan = Plan & { readonly status?: BatchReleaseStatus };

export function planHash(plan: ReleasePlan): string {
  return digest(plan);
}

function currentBatchOf({ spec: { releasePlan: plan }, status }: BatchRelease): number {
  const limit = Math.max(Math.min(plan.batchPartition ?? 0, (plan.batches?.length ?? 0) - 1), 0);
  const { currentBatch = 0, batchState } = status?.canaryStatus ?? {};
  // A new id starts from the first batch, so that the pods are labelled afresh.
  if ((status?.observedRolloutID ?? "") !== (plan.rolloutID ?? "")) return 0;
  if (status?.observedReleasePlanHash !== planHash(plan)) return limit;
  return Math.min(batchState === "Ready" ? currentBatch + 1 : currentBatch, limit);
}

function isReached({ release, observed }: BatchSnapshot, wanted: number, labelsWanted: number): boolean {
  const { failureThreshold, rolloutID } = release.spec.releasePlan;
  const { replicas, updated, ready } = observed;
  const tolerance = scaled(failureThreshold, updated.length, "up") ?? 0;
  const labelled = rolloutID
    ? updated.filter((pod) => carries(pod, ROLLOUT_LABEL.rolloutId, rolloutID)).length
    : labelsWanted;
  return (
    replicas === 0 ||
    (updated.length >= wanted &&
      ready.length + tolerance >= wanted &&
      (ready.length > 0 || wanted === 0) &&
      labelled >= labelsWanted)
  );
}

export function planProgress(subject: BatchSnapshot): BatchPlan {
  const { release, kind, workload, hold, observed, context } = subject;
  const { status: old, spec } = release;
  const { batches = [], rolloutID } = spec.releasePlan;
  const currentBatch = currentBatchOf(release);
  const size = batches[currentBatch]?.canaryReplicas ?? 0;
  const untouched = Math.min(old?.canaryStatus?.noNeedUpdateReplicas ?? 0, observed.replicas);
  const podsIn = (batch: typeof size): number => podsFor(styleOf(kind, hold), batch, observed.replicas);
  const target = untouched > 0 ? shareOf(size, observed.replicas - untouched) : podsIn(size);
  const totals = batches.slice(0, currentBatch + 1).map(({ canaryReplicas }) => podsIn(canaryReplicas));
  const reached = isReached(subject, untouched + target, target);
  const step = (spec.releasePlan.batchPartition ?? 0) + 1;
  const podMetadata = hold.style === "canary" ? spec.releasePlan.patchPodTemplateMetadata : undefined;
  relistBeforeCounting(subject);
  const next = { ...granted(hold, untouched > 0 ? untouched + target : size, observed), step, podMetadata };
  const changes =
    jsonEqual(next, hold) && controllerOfRelease(workload)?.uid === release.metadata.uid
      ? []
      : changeWorkload(
          kind.resource,
          workload,
          controlledBy(withHold(kind, workload, next), release),
          REALISE_BATCH,
          `batch ${currentBatch + 1} is ${target} pods`,
        );
  const actions = [...changes, ...(rolloutID ? labelBatches(observed.updated, rolloutID, totals) : [])];

  const was = old?.canaryStatus?.batchState;
  const begins =
    currentBatch !== old?.canaryStatus?.currentBatch ||
    observed.replicas !== old.observedWorkloadReplicas ||
    was === undefined;
  const upgrading = begins || (was === "Ready" && !reached) || (was === "Upgrading" && changes.length > 0);
  const batchState = upgrading ? "Upgrading" : reached ? "Ready" : "Verifying";
  const batchReadyTime =
    batchState === "Ready" ? (old?.canaryStatus?.batchReadyTime ?? timestamp(context.now)) : undefined;
  const counts = { updatedReplicas: observed.updated.length, updatedReadyReplicas: observed.ready.length };
  const overshoot = observed.updated.length - untouched > target && next.kept !== undefined;
  const message = overshoot
    ? `the step asks for ${target} pods but ${observed.updated.length} are updated, and pods that were let through stay`
    : undefined;
  const facts = `${observed.ready.length} of the ${untouched + target} pods of batch ${currentBatch + 1} are ready`;
  return {
    status: {
      ...old,
      message,
      observedGeneration: release.metadata.generation,
      observedReleasePlanHash: planHash(spec.releasePlan),
      observedRolloutID: rolloutID,
      observedWorkloadReplicas: observed.replicas,
      canaryStatus: { ...old?.canaryStatus, currentBatch, batchState, batchReadyTime, ...counts },
    },
    actions,
    waits: reached ? [] : [{ reason: BATCH_NOT_READY, message: facts }],
    wakeAt: observed.wakeAt,
  };
}
