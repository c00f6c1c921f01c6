/** Obstacles that are no controller's wait: they stand in a status, or were asked for. */
import { type IntOrPercent, partitionOf } from "#kube/int-or-percent";
import { waitReason } from "#runtime/plan";
import type { Subject } from "#runtime/telemetry/events";
import type { View } from "#runtime/view";
import { alarm, type Fact } from "#workload/status/inspector";
import { ON_DELETE, PAUSED } from "#workload/status/wait-reasons";
import { inspectorOf } from "../catalog.ts";

const PARTITION = waitReason("Partition", "lower the partition");

interface Common {
  readonly spec?: {
    readonly updateStrategy?: {
      readonly type?: string;
      readonly paused?: boolean;
      readonly partition?: IntOrPercent;
      readonly rollingUpdate?: { readonly partition?: IntOrPercent };
    };
  };
  readonly status?: Readonly<
    Partial<
      Record<
        | "replicas"
        | "updatedReplicas"
        | "matchedPods"
        | "updatedPods"
        | "currentNumberScheduled"
        | "updatedNumberScheduled",
        number
      >
    >
  >;
}

export function podCounts({ status = {} }: Common): { total: number; old: number } {
  const total = status.replicas ?? status.matchedPods ?? status.currentNumberScheduled ?? 0;
  return { total, old: total - (status.updatedReplicas ?? status.updatedPods ?? status.updatedNumberScheduled ?? 0) };
}

/** A workload at rest with old pods. */
export function heldBack(workload: Common): Fact[] {
  const { type, paused, partition, rollingUpdate } = workload.spec?.updateStrategy ?? {};
  const { total, old } = podCounts(workload);
  const kept = partition ?? rollingUpdate?.partition;
  if (old <= 0) return [];
  if (paused) return [{ reason: PAUSED, message: `its update is paused, with ${old} old pods` }];
  if (type === "OnDelete" || type === "NotUpdate")
    return [{ reason: ON_DELETE, message: `under ${type}, its ${old} old pods stay until they are deleted` }];
  return old <= partitionOf(kept, total)
    ? [{ reason: PARTITION, message: `its partition of ${kept} keeps ${old} pods on an old revision` }]
    : [];
}

export function statusFacts({ resource, object }: Subject, view: View): Fact[] {
  const failures = ["ReplicaFailure", "Failed"].flatMap((type) =>
    alarm(object, type, "correct what the message names"),
  );
  return [...failures, ...(inspectorOf(resource).facts?.(object, view) ?? [])];
}
