/** A job's counts, phase and conditions. */
import type { EphemeralJob, EphemeralJobStatus } from "#api/ephemeral-job/schema";
import { findCondition } from "#kube/conditions";
import { count } from "#kube/lists";
import { timestamp } from "#kube/objects";
import { type Convergence, resting } from "#workload/status/convergence";
import { describeFailure, type JobPod } from "./targets.ts";

/** How a job has ended. */
export interface Ending {
  readonly phase: "Succeeded" | "Failed" | "Error";
  readonly reason: string;
  readonly message: string;
}

const END_CONDITIONS = { Succeeded: "JobSucceeded", Failed: "JobFailed", Error: "JobError" } as const;

/** These conditions say what has happened, so each is True and stays. */
function noted(
  status: EphemeralJobStatus,
  type: string,
  reason: string,
  message: string,
  now: number,
): EphemeralJobStatus {
  const { conditions = [] } = status;
  const old = findCondition(conditions, type);
  if (old?.reason === reason) return status;
  const at = timestamp(now);
  const next = {
    type,
    status: "True",
    reason,
    message,
    lastProbeTime: at,
    lastTransitionTime: old?.lastTransitionTime ?? at,
  };
  return {
    ...status,
    conditions: old ? conditions.map((each) => (each === old ? next : each)) : [...conditions, next],
  };
}

export function statusOf(job: EphemeralJob, pods: readonly JobPod[], paused: boolean, now: number): EphemeralJobStatus {
  const [waiting, running, succeeded, failed] = ["waiting", "running", "succeeded", "failed"].map((wanted) =>
    count(pods, ({ state }) => state === wanted),
  );
  const refusals = pods.flatMap(({ refusal }) => refusal ?? []);
  const begun = pods.some(({ state }) => state !== "pending" && state !== "waiting");
  let status: EphemeralJobStatus = {
    ...job.status,
    observedGeneration: job.metadata.generation,
    phase: paused ? "Paused" : begun ? "Running" : "Waiting",
    ...{ match: pods.length, waiting, running, succeeded, failed },
    refusals: refusals.length > 0 ? refusals : undefined,
  };
  status = noted(status, "Initialized", "Initialized", "the controller has seen the job", now);
  if (pods.length === 0) status = noted(status, "MatchedEmpty", "MatchEmpty", "the job was for no pod", now);
  const broken = pods.find(({ state }) => state === "failed");
  return broken ? noted(status, "JobFailed", "CreateFailed", failureOf(broken), now) : status;
}

export function failureOf(target: JobPod): string {
  return `pod ${target.pod.metadata.name} ${describeFailure(target)}`;
}

export function ended(status: EphemeralJobStatus, { phase, reason, message }: Ending, now: number): EphemeralJobStatus {
  return { ...noted(status, END_CONDITIONS[phase], reason, message, now), phase, completionTime: timestamp(now) };
}

export function endedConvergence({ phase, conditions }: EphemeralJobStatus): Convergence {
  if (phase !== "Failed" && phase !== "Error") return resting("Complete");
  const { message = "the job has failed" } = findCondition(conditions, END_CONDITIONS[phase]) ?? {};
  return { is: "failed", reason: "JobFailed", message };
}
