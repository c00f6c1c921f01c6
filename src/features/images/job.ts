/** An ImagePullJob: it hands its image to a few nodes at a time, and counts what they report. */
import { IMAGE_LIST_PULL_JOBS, IMAGE_PULL_JOBS } from "../../api/images/kind.ts";
import { type NodeImage, statusOf } from "../../api/images/node-image.ts";
import { type Filed, fileImage, imageName } from "../../api/images/reference.ts";
import type { ImagePullJob, PullJobStatus } from "../../api/images/schema.ts";
import { parallelismOf, pullJobProblems } from "../../api/images/validate.ts";
import { compareText } from "../../kube/json.ts";
import { addressOf, entry, isTerminating, keyOf, timestamp } from "../../kube/meta.ts";
import { describeProblem } from "../../kube/problem.ts";
import { ownerKeys, type PlanContext } from "../../runtime/feature.ts";
import { keepFinalizer } from "../../runtime/finalizer.ts";
import { earliest, type Plan, type Wait } from "../../runtime/plan.ts";
import { planExpiry } from "../../workload/expiry.ts";
import { JOB_FINALIZER, MOST_REPOSITORIES } from "./admission.ts";
import { dispatch, tagOn } from "./dispatch.ts";
import { byReference, secretReferences, secretWaits } from "./secrets.ts";
import { agentSecretSource, JOB_DEADLINE_MESSAGE, listJobSource } from "./sources.ts";
import { targetsOf } from "./targets.ts";

type Stage = "undispatched" | "active" | "succeeded" | "failed";
type Stages = Readonly<Record<Stage, NodeImage[]>>;

function stageOf(job: ImagePullJob, image: Filed, node: NodeImage): Stage {
  const tag = tagOn(node, image);
  if (!tag?.ownerReferences?.some(({ uid }) => uid === job.metadata.uid)) return "undispatched";
  const phase = statusOf(node, image.key, tag)?.phase;
  return phase === "Succeeded" ? "succeeded" : phase === "Failed" ? "failed" : "active";
}

function deadlineOf({ spec }: ImagePullJob, startTime: string): number | undefined {
  const { type, activeDeadlineSeconds: seconds } = spec.completionPolicy ?? {};
  return type === "Never" || seconds === undefined ? undefined : Date.parse(startTime) + seconds * 1000;
}

function statusOfJob(job: ImagePullJob, stages: Stages, startTime: string, now: number): PullJobStatus {
  const { undispatched, active, succeeded } = stages;
  const open = undispatched.length + active.length;
  const desired = open + succeeded.length + stages.failed.length;
  const late = open > 0 && now >= (deadlineOf(job, startTime) ?? Number.POSITIVE_INFINITY);
  const done = open === 0 && job.spec.completionPolicy?.type !== "Never";
  const failed = late ? [...stages.failed, ...active, ...undispatched] : stages.failed;
  const progress = desired === 0 ? "no progress" : `progress ${((100 * (desired - open)) / desired).toFixed(1)}%`;
  return {
    startTime,
    completionTime: late || done ? timestamp(now) : undefined,
    desired,
    active: late ? 0 : active.length,
    succeeded: succeeded.length,
    failed: failed.length,
    failedNodes: failed.length > 0 ? failed.map(({ metadata }) => metadata.name).sort(compareText) : undefined,
    message: late ? JOB_DEADLINE_MESSAGE : done ? "job has completed" : `job is running, ${progress}`,
  };
}

function planEnded(job: ImagePullJob, { view, now }: PlanContext): Plan {
  const subject = view.find(agentSecretSource, byReference, keyOf(job.metadata))[0]?.metadata.name;
  if (subject)
    return { waits: [{ reason: "ReleasingSecret", subject, message: `Secret ${subject} still lists this job` }] };
  const actions = keepFinalizer(IMAGE_PULL_JOBS, job, JOB_FINALIZER, false);
  if (actions.length > 0) return { actions };
  // A list job would make a child that has expired anew.
  const parents = ownerKeys(IMAGE_LIST_PULL_JOBS, job).flatMap((key) => view.get(listJobSource, addressOf(key)) ?? []);
  if (parents.some(({ status }) => !status?.completionTime)) return {};
  return planExpiry(IMAGE_PULL_JOBS, job, job.spec?.completionPolicy?.ttlSecondsAfterFinished, now);
}

function hasRoom({ spec }: NodeImage, { key }: Filed): boolean {
  return entry(spec?.images, key) !== undefined || Object.keys(spec?.images ?? {}).length < MOST_REPOSITORIES;
}

function nodeWaits(job: ImagePullJob, image: Filed, { active, undispatched }: Stages): Wait[] {
  const full = undispatched.find((node) => !hasRoom(node, image))?.metadata.name;
  const waits = active.map(({ metadata: { name } }): Wait => {
    return { reason: "Pulling", subject: name, message: `node ${name} is pulling ${imageName(image)}` };
  });
  if (full) {
    const message = `NodeImage ${full} has ${MOST_REPOSITORIES} repositories already; one has to expire first`;
    waits.push({ reason: "NodeImageFull", subject: full, message, event: "Warning" });
  }
  if (parallelismOf(job.spec) === 0 && undispatched.length > 0)
    waits.push({ reason: "Paused", message: "spec.parallelism is 0", passive: true });
  return waits;
}

export function planJob(job: ImagePullJob, context: PlanContext): Plan {
  const { view, now } = context;
  if (job.status?.completionTime || isTerminating(job)) return planEnded(job, context);
  if (!job.spec) return {};
  const image = fileImage(job.spec.image);
  if (!image) {
    const message = pullJobProblems(job.spec).map(describeProblem).join("; ");
    return { waits: [{ reason: "InvalidSpec", message, event: "Warning", passive: true }] };
  }
  const protection = keepFinalizer(IMAGE_PULL_JOBS, job, JOB_FINALIZER, true);
  if (protection.length > 0) return { actions: protection };
  const stages: Stages = { undispatched: [], active: [], succeeded: [], failed: [] };
  for (const node of targetsOf(view, job)) stages[stageOf(job, image, node)].push(node);
  const startTime = job.status?.startTime ?? timestamp(now);
  const status = statusOfJob(job, stages, startTime, now);
  if (status.completionTime) return { status };
  const forSecrets = secretWaits(view, job);
  const copying = forSecrets.some(({ passive }) => !passive);
  const slots = copying ? 0 : Math.max((parallelismOf(job.spec) ?? 1) - stages.active.length, 0);
  const order = { job, image, secrets: secretReferences(view, job) };
  const next = stages.undispatched.filter((node) => hasRoom(node, image)).slice(0, slots);
  return {
    status,
    actions: next.map((node) => dispatch(order, node, context)),
    waits: [...forSecrets, ...nodeWaits(job, image, stages)],
    // No watch tells of a Secret that is deleted before it is copied.
    wakeAt: earliest([deadlineOf(job, startTime), copying ? now + 5000 : undefined]),
  };
}
