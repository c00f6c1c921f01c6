/** The job's phase, and the event of each change to it. */

import type { BroadcastJob, BroadcastStatus } from "#api/broadcast-job/schema";
import { findCondition, isTrue } from "#kube/conditions";
import { count } from "#kube/lists";
import { timestamp } from "#kube/objects";
import { secondsAfter } from "#kube/time";
import type { EventNote } from "#runtime/telemetry/events";
import { type Convergence, resting } from "#workload/status/convergence";
import { outcomeOf, type Snapshot } from "./snapshot.ts";

export interface JobPhase {
  readonly phase: "running" | "paused" | "completed" | "failed";
  readonly notice?: EventNote;
}

export function hasFailed({ status }: BroadcastJob): boolean {
  return isTrue(status?.conditions, "Failed");
}

export function hasEnded(job: BroadcastJob): boolean {
  return hasFailed(job) || isTrue(job.status?.conditions, "Complete");
}

export function staysOpen({ spec }: BroadcastJob): boolean {
  return spec.completionPolicy?.type === "Never";
}

export function deadlineOf(job: BroadcastJob): number | undefined {
  const seconds = job.spec.completionPolicy?.activeDeadlineSeconds;
  const start = job.status?.startTime;
  return seconds === undefined || !start || staysOpen(job) ? undefined : secondsAfter(start, seconds);
}

function hasRun(job: BroadcastJob, { pods }: Snapshot["desired"][number]): boolean {
  return pods.some((pod) => ["succeeded", "failed"].includes(outcomeOf(job, pod)));
}

export function judge({ job, pods, desired, strays, context }: Snapshot): JobPhase {
  const { paused, failurePolicy, completionPolicy } = job.spec;
  if (paused) return { phase: "paused" };
  const warn = (reason: string, message: string): EventNote => ({ type: "Warning", reason, message });
  const [failed] = pods.failed;
  const failure =
    failed && `pod ${failed.metadata.name} has failed on node ${failed.spec.nodeName ?? failed.spec.pinnedNode}`;
  if (failure && failurePolicy?.type === "Pause")
    return { phase: "paused", notice: warn("Paused", `${failure}; delete it to run its node again`) };
  if (failure && (failurePolicy?.type || "FailFast") === "FailFast")
    return { phase: "failed", notice: warn("failed pod is found", `${failure}, and the failure policy is FailFast`) };
  if ((deadlineOf(job) ?? Infinity) <= context.now) {
    const message = `the job was active for longer than its deadline of ${completionPolicy?.activeDeadlineSeconds} seconds`;
    return { phase: "failed", notice: warn("DeadlineExceeded", message) };
  }
  const done = desired.every((node) => hasRun(job, node));
  // Once a job is complete we stop none of its pods, so pods on nodes that no longer fit must be stopped first.
  if (done && desired.length > 0 && strays.length === 0 && !staysOpen(job)) {
    const message = `every node has run: ${pods.succeeded.length} pods succeeded and ${pods.failed.length} failed`;
    return { phase: "completed", notice: { type: "Normal", reason: "JobComplete", message } };
  }
  const resumed: EventNote = { type: "Normal", reason: "Continue", message: "the job is no longer paused" };
  return { phase: "running", notice: job.status?.phase === "paused" ? resumed : undefined };
}

export function endedConvergence(status: BroadcastStatus | undefined): Convergence {
  const { status: failed, message = "the job has failed" } = findCondition(status?.conditions, "Failed") ?? {};
  return failed === "True" ? { is: "failed", reason: "JobFailed", message } : resting("Complete");
}

export function convergenceOf({ job, pods, desired }: Snapshot, { phase, notice }: JobPhase): Convergence {
  if (phase === "completed") return resting("Complete");
  if (phase === "failed") return { is: "failed", reason: "JobFailed", message: notice?.message ?? "" };
  if (phase === "paused")
    return notice ? { is: "failed", reason: "PodFailed", message: notice.message } : resting("Paused");
  const remaining = count(desired, (node) => !hasRun(job, node));
  if (remaining === 0 && staysOpen(job)) return resting("Complete");
  if (job.spec.parallelism === 0) return resting("Paused");
  // How long a pod may run is for activeDeadlineSeconds to say.
  const busy = pods.active.some(({ status }) => status.phase === "Running");
  const message = desired.length === 0 ? "the job waits for a node that its pod fits" : "nodes have yet to run the job";
  return { is: "moving", message, remaining, busy };
}

export function countsOf({ job, pods, desired, context }: Snapshot): BroadcastStatus {
  return {
    ...job.status,
    observedGeneration: job.metadata.generation,
    startTime: job.status?.startTime ?? timestamp(context.now),
    desired: desired.length,
    active: pods.active.length,
    succeeded: pods.succeeded.length,
    failed: pods.failed.length,
  };
}

export function statusOf(snapshot: Snapshot, { phase, notice }: JobPhase): BroadcastStatus {
  const status = { ...countsOf(snapshot), phase };
  if (phase === "running" || phase === "paused") return status;
  const { active, failed } = snapshot.pods;
  const now = timestamp(snapshot.context.now);
  const type = phase === "failed" ? "Failed" : "Complete";
  const condition = {
    type,
    status: "True",
    reason: type,
    message: notice?.message,
    lastProbeTime: now,
    lastTransitionTime: now,
  };
  return {
    ...status,
    ...(phase === "failed" && { active: 0, failed: failed.length + active.length }),
    completionTime: now,
    conditions: [...(status.conditions ?? []), condition],
  };
}
