/** Adds a job's containers to the pods whose turn it is, and keeps track of those that refuse them. */
import { type EphemeralJob, JOB_VARIABLE } from "#api/ephemeral-job/schema";
import { count } from "#kube/lists";
import { timestamp } from "#kube/objects";
import { PODS } from "#kube/resource";
import { type Action, type ActionType, act, patch } from "#runtime/actions";
import { type PlanContext, type PlanPart, type Wait, waitReason } from "#runtime/plan";
import type { Pod } from "#workload/pod/pod";
import { FIX_IMAGE, REFUSED, SYMPTOM } from "#workload/status/wait-reasons";
import { type JobPod, type PodRefusal, SUBRESOURCE, targetsOf } from "./targets.ts";

const ADD_CONTAINERS: ActionType = {
  what: "add ephemeral containers to pod",
  done: "SuccessfulCreate",
  failed: "CreateFailed",
  slowStart: true,
};
const PARALLELISM_LIMITED = waitReason(
  "ParallelismLimited",
  "wait for the containers to end, or raise parallelism",
  SYMPTOM,
);
const CONTAINER_RUNS = waitReason("ContainerRunning", "wait for it to exit; Kubernetes cannot stop it");
const CONTAINER_WAITS = waitReason("ContainerWaiting", "wait, or see the pod's events for why it does not start");
const PULL_ERRORS = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull"];

/** How long a pod is tried before it counts as failed. An error of the server says less about it than a refusal does. */
const PATIENCE = { refusal: 10_000, error: 120_000 };
/** With this many on record no further pod is tried, which also bounds the status. */
const MOST_REFUSALS = 100;
const LONGEST_MESSAGE = 500;

/** Those on record that still concern a target, with what the last pass has added. */
export function refusalsOf(job: EphemeralJob, { view, failures = [], now }: PlanContext): PodRefusal[] {
  const failed = new Map(failures.filter(({ type }) => type === ADD_CONTAINERS).map((each) => [each.subject, each]));
  return targetsOf(job, view).pods.flatMap(({ pod: { metadata }, state, refusal }): PodRefusal[] => {
    const failure = state === "pending" ? failed.get(metadata.name) : undefined;
    if (!failure) return refusal ? [refusal] : [];
    const since = refusal?.since ?? timestamp(now);
    const final = now - Date.parse(since) >= PATIENCE[failure.refused ? "refusal" : "error"] || undefined;
    return [
      { pod: metadata.name, uid: metadata.uid, message: failure.message.slice(0, LONGEST_MESSAGE), since, final },
    ];
  });
}

/** The pods that have yet to get the containers. One that does not run, or has refused them, goes last, to hold up no other. */
export function queueOf(pods: readonly JobPod[]): JobPod[] {
  const pending = pods.filter(({ state }) => state === "pending");
  const room = Math.max(MOST_REFUSALS - count(pods, ({ refusal }) => refusal), 0);
  const queue = [
    ...pending.filter(({ refusal }) => !refusal).slice(0, room),
    ...pending.filter(({ refusal }) => refusal),
  ];
  const isIdle = ({ pod }: JobPod): number => Number(pod.status.phase !== "Running");
  return queue.sort((a, b) => isIdle(a) - isIdle(b));
}

/** The pods whose turn it is. */
export function dueOf({ spec: { parallelism = 1 } }: EphemeralJob, pods: readonly JobPod[]): JobPod[] {
  return queueOf(pods).slice(0, Math.max(parallelism - count(pods, ({ busy }) => busy), 0));
}

/** Guarded by version: the pod may have lost its labels, or got another container of the same name. */
function addTo({ metadata, spec }: EphemeralJob, pod: Pod): Action {
  const ephemeralContainers = spec.template.ephemeralContainers.map((container) => ({
    ...container,
    env: [...(container.env ?? []), { name: JOB_VARIABLE, value: metadata.uid }],
  }));
  const write = patch(PODS, pod, { spec: { ephemeralContainers } }, { type: "strategic", subresource: SUBRESOURCE });
  return act(ADD_CONTAINERS, pod.metadata.name, "the job selects it", write);
}

function waitsFor({ pod, state, containers, refusal }: JobPod): Wait[] {
  const subject = pod.metadata.name;
  if (refusal && state === "pending")
    return [{ reason: REFUSED, subject, message: `pod ${subject} refuses the containers: ${refusal.message}` }];
  const { name, running, waiting } = containers.find(({ exitCode }) => exitCode === undefined) ?? {};
  if (!name || state === "failed") return [];
  if (running) return [{ reason: CONTAINER_RUNS, subject, message: `container ${name} runs in pod ${subject}` }];
  const message = `container ${name} has not started in pod ${subject}${waiting ? ` (${waiting})` : ""}`;
  return [
    { reason: CONTAINER_WAITS, subject, message, remedy: PULL_ERRORS.includes(waiting ?? "") ? FIX_IMAGE : undefined },
  ];
}

export function planAdditions(job: EphemeralJob, pods: readonly JobPod[]): PlanPart {
  const { parallelism = 1 } = job.spec;
  const due = dueOf(job, pods);
  const held = count(pods, ({ state }) => state === "pending") - due.length;
  const limit = { reason: PARALLELISM_LIMITED, message: `${held} more must wait, as parallelism is ${parallelism}` };
  return {
    actions: due.map(({ pod }) => addTo(job, pod)),
    waits: [...(held > 0 ? [limit] : []), ...pods.flatMap(waitsFor)],
  };
}
