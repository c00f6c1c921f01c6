/** Obstacles that are no controller's wait: they stand in a status, or were asked for. */
import { type IntOrPercent, partitionOf } from "#kube/int-or-percent";
import { counted } from "#kube/lists";
import type { KubeObject } from "#kube/objects";
import { waitReason } from "#runtime/plan";
import type { Subject } from "#runtime/telemetry/events";
import type { View } from "#runtime/view";
import { conditionFact, type Fact, type UpdateProgress } from "#workload/status/inspector";
import { ON_DELETE, PAUSED } from "#workload/status/wait-reasons";
import { inspectorOf } from "../catalog.ts";

const PARTITION = waitReason("Partition", "lower the partition");

interface Common {
  readonly spec?: {
    readonly replicas?: number;
    readonly paused?: boolean;
    readonly updateStrategy?: {
      readonly type?: string;
      readonly paused?: boolean;
      readonly partition?: IntOrPercent;
      readonly rollingUpdate?: { readonly partition?: IntOrPercent };
    };
  };
  readonly status?: Readonly<
    Partial<Record<"replicas" | "updatedReplicas" | "currentNumberScheduled" | "updatedNumberScheduled", number>>
  >;
}

export function updateProgress({ resource, object }: Subject<KubeObject & Common>): UpdateProgress {
  const { spec, status = {} } = object;
  const usual = {
    total: status.replicas ?? status.currentNumberScheduled ?? 0,
    updated: status.updatedReplicas ?? status.updatedNumberScheduled ?? 0,
    onDelete: spec?.updateStrategy?.type === "OnDelete",
  };
  return inspectorOf(resource).updateProgress?.(object) ?? usual;
}

/** A workload at rest with old pods. */
export function heldBack(workload: Subject<KubeObject & Common>): Fact[] {
  const { type, paused, partition, rollingUpdate } = workload.object.spec?.updateStrategy ?? {};
  const { total, updated, onDelete } = updateProgress(workload);
  const old = total - updated;
  const kept = partition ?? rollingUpdate?.partition;
  const { replicas = 1, paused: stopped } = workload.object.spec ?? {};
  // A Deployment that is created paused has no pod at all.
  if (stopped && updated < Math.max(replicas, total))
    return [{ reason: PAUSED, message: `it is paused, with ${updated} of ${counted(replicas, "pod")} up to date` }];
  if (old <= 0) return [];
  if (paused) return [{ reason: PAUSED, message: `its update is paused, with ${old} old pods` }];
  if (onDelete)
    return [{ reason: ON_DELETE, message: `under ${type}, its ${old} old pods stay until they are deleted` }];
  return old <= partitionOf(kept, total)
    ? [{ reason: PARTITION, message: `its partition of ${kept} keeps ${counted(old, "pod")} on an old revision` }]
    : [];
}

export function statusFacts({ resource, object }: Subject, view: View): Fact[] {
  const failures = ["ReplicaFailure", "Failed"].flatMap((type) =>
    conditionFact(object, type, "correct what the message names"),
  );
  return [...failures, ...(inspectorOf(resource).facts?.(object, view) ?? [])];
}
