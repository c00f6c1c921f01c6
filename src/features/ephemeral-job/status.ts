/** A job's counts, phase and conditions. */
import type { EphemeralJob, EphemeralJobStatus } from "#api/ephemeral-job/schema";
import { findCondition } from "#kube/conditions";
import { compact } from "#kube/json";
import { count } from "#kube/lists";
import { timestamp } from "#kube/objects";
import { type Convergence, resting } from "#workload/status/convergence";
import { describeFailure, type JobPod, type Targets } from "./targets.ts";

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

/** With `replicas`, a pod is entered before it gets the containers, so that it counts even if it goes at once. */
export function servedPodsOf(
  { spec }: EphemeralJob,
  { pods, departed }: Targets,
  due: readonly JobPod[] = [],
): EphemeralJobStatus["servedPods"] {
  if (spec.replicas === undefined) return undefined;
  const entries = [...pods.filter(({ containers }) => containers.length > 0), ...due].map(({ pod, state }) => {
    return [pod.metadata.uid, state === "succeeded" ? "Succeeded" : state === "failed" ? "Failed" : "Started"] as const;
  });
  return compact(Object.fromEntries([...departed, ...entries]));
}

/** Why the job cannot succeed, if it cannot. A failure still counts once its pod has gone. */
export function failureOf({ status }: EphemeralJob, { pods, departed }: Targets): string | undefined {
  const broken = pods.find(({ state }) => state === "failed");
  if (broken) return `pod ${broken.pod.metadata.name} ${describeFailure(broken)}`;
  const lost = departed.some(([, state]) => state !== "Succeeded");
  return (
    findCondition(status?.conditions, "JobFailed")?.message ??
    (lost ? "a pod went away before its containers had succeeded" : undefined)
  );
}

export function statusOf(job: EphemeralJob, targets: Targets, paused: boolean, now: number): EphemeralJobStatus {
  const { pods, departed } = targets;
  const having = (wanted: JobPod["state"]): number => count(pods, ({ state }) => state === wanted);
  const goneWell = count(departed, ([, state]) => state === "Succeeded");
  const refusals = pods.flatMap(({ refusal }) => refusal ?? []);
  const begun = departed.length > 0 || pods.some(({ state }) => state !== "pending" && state !== "waiting");
  const match = pods.length + departed.length;
  let status: EphemeralJobStatus = {
    ...job.status,
    observedGeneration: job.metadata.generation,
    phase: paused ? "Paused" : begun ? "Running" : "Waiting",
    match,
    waiting: having("waiting"),
    running: having("running"),
    succeeded: having("succeeded") + goneWell,
    failed: Math.max(having("failed") + departed.length - goneWell, job.status?.failed ?? 0),
    servedPods: servedPodsOf(job, targets),
    refusals: refusals.length > 0 ? refusals : undefined,
  };
  status = noted(status, "Initialized", "Initialized", "the controller has seen the job", now);
  if (match === 0) status = noted(status, "MatchedEmpty", "MatchEmpty", "the job was for no pod", now);
  const failure = failureOf(job, targets);
  return failure ? noted(status, "JobFailed", "CreateFailed", failure, now) : status;
}

export function ended(status: EphemeralJobStatus, { phase, reason, message }: Ending, now: number): EphemeralJobStatus {
  return { ...noted(status, END_CONDITIONS[phase], reason, message, now), phase, completionTime: timestamp(now) };
}

export function endedConvergence({ phase, conditions }: EphemeralJobStatus): Convergence {
  if (phase !== "Failed" && phase !== "Error") return resting("Complete");
  const { message = "the job has failed" } = findCondition(conditions, END_CONDITIONS[phase]) ?? {};
  return { is: "failed", reason: "JobFailed", message };
}
