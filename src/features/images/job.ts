/** An ImagePullJob: its status, its deadline and its end. `dispatch.ts` hands its image to the nodes. */

import { type Filed, fileImage, imageName } from "#api/images/reference";
import { IMAGE_LIST_PULL_JOBS, IMAGE_PULL_JOBS, type ImagePullJob, type PullJobStatus } from "#api/images/schema";
import { parallelismOf, pullJobProblems } from "#api/images/validate";
import { compareText } from "#kube/json";
import { addressOf, isTerminating, keyOf, timestamp } from "#kube/objects";
import { keepFinalizer } from "#runtime/actions";
import { ownerKeys } from "#runtime/feature";
import { type Plan, type PlanContext, type Wait, waitReason } from "#runtime/plan";
import { planExpiry } from "#workload/lifecycle/expiry";
import { AWAITING_NODE_AGENT, ENDS_BY_ITSELF, invalidSpec, PAUSED, QUEUED } from "#workload/status/wait-reasons";
import { JOB_FINALIZER, MOST_REPOSITORIES } from "./admission.ts";
import { withJobConvergence } from "./convergence.ts";
import { byReference, secretWaits } from "./secrets.ts";
import { agentSecretSource, deadlineOf, listJobSource } from "./sources.ts";
import { hasRoom, type NodesByStage, stagesOf } from "./targets.ts";

export const PULLING = waitReason("Pulling", `wait, or ${AWAITING_NODE_AGENT.remedy}`, { passing: true });
const RELEASING_SECRET = waitReason("ReleasingSecret", ENDS_BY_ITSELF);
const NODE_IMAGE_FULL = waitReason(
  "NodeImageFull",
  "wait for a tag to expire, or delete jobs that are no longer needed",
);

function statusOfJob(job: ImagePullJob, stages: NodesByStage, startTime: string, now: number): PullJobStatus {
  const { undispatched, active, succeeded } = stages;
  const open = undispatched.length + active.length;
  const desired = open + succeeded.length + stages.failed.length;
  const late = open > 0 && now >= (deadlineOf(job, startTime) ?? Infinity);
  const done = open === 0 && job.spec.completionPolicy?.type !== "Never";
  const failed = late ? [...stages.failed, ...active, ...undispatched] : stages.failed;
  const progress = desired === 0 ? "no node is selected yet" : `${desired - open} of ${desired} nodes have finished`;
  const ending = late
    ? "activeDeadlineSeconds has passed, so unfinished nodes count as failed"
    : "all nodes have finished";
  return {
    startTime,
    completionTime: late || done ? timestamp(now) : undefined,
    desired,
    active: late ? 0 : active.length,
    succeeded: succeeded.length,
    failed: failed.length,
    failedNodes: failed.length > 0 ? failed.map(({ metadata }) => metadata.name).sort(compareText) : undefined,
    message: late || done ? ending : progress,
  };
}

function planEnded(job: ImagePullJob, { view, now }: PlanContext): Plan {
  const subject = view.find(agentSecretSource, byReference, keyOf(job.metadata))[0]?.metadata.name;
  if (subject)
    return { waits: [{ reason: RELEASING_SECRET, subject, message: `Secret ${subject} still lists this job` }] };
  const actions = keepFinalizer(IMAGE_PULL_JOBS, job, JOB_FINALIZER, false);
  if (actions.length > 0) return { actions };
  // Keep it while its list job runs, or the list job would create it again.
  const parents = ownerKeys(IMAGE_LIST_PULL_JOBS, job).flatMap((key) => view.get(listJobSource, addressOf(key)) ?? []);
  if (parents.some(({ status }) => !status?.completionTime)) return {};
  return planExpiry(IMAGE_PULL_JOBS, job, job.spec?.completionPolicy?.ttlSecondsAfterFinished, now);
}

function nodeWaits(job: ImagePullJob, image: Filed, { active, undispatched }: NodesByStage): Wait[] {
  const full = undispatched.find((node) => !hasRoom(node, image))?.metadata.name;
  const waits = active.map(({ metadata: { name } }): Wait => {
    return { reason: PULLING, subject: name, message: `node ${name} is pulling ${imageName(image)}` };
  });
  if (full) {
    const message = `NodeImage ${full} has ${MOST_REPOSITORIES} repositories already; one has to expire first`;
    waits.push({ reason: NODE_IMAGE_FULL, subject: full, message, event: "Warning" });
  }
  const [next] = undispatched;
  if (next && parallelismOf(job.spec) === 0)
    waits.push({ reason: PAUSED, message: "spec.parallelism is 0", passive: true });
  else if (next)
    waits.push({ reason: QUEUED, subject: next.metadata.name, message: `node ${next.metadata.name} is next` });
  return waits;
}

function planPulls(job: ImagePullJob, context: PlanContext): Plan {
  const { view, now } = context;
  if (job.status?.completionTime || isTerminating(job)) return planEnded(job, context);
  if (!job.spec) return {};
  const image = fileImage(job.spec.image);
  if (!image) return { waits: pullJobProblems(job.spec).map(invalidSpec) };
  const protection = keepFinalizer(IMAGE_PULL_JOBS, job, JOB_FINALIZER, true);
  if (protection.length > 0) return { actions: protection };
  const stages = stagesOf(view, job, image);
  const startTime = job.status?.startTime ?? timestamp(now);
  const status = statusOfJob(job, stages, startTime, now);
  if (status.completionTime) return { status };
  return {
    status,
    waits: [...secretWaits(context, job), ...nodeWaits(job, image, stages)],
    wakeAt: deadlineOf(job, startTime),
  };
}

export function planJob(job: ImagePullJob, context: PlanContext): Plan {
  return withJobConvergence(job, planPulls(job, context), context.now);
}
