import { NODE_IMAGES, type NodeImage } from "#api/images/node-image";
import type { ImagePullJob } from "#api/images/schema";
import { AGENT_CONFIG_NAMESPACE, jobOwners } from "#api/images/secrets";
import { isTerminating, keyOf } from "#kube/objects";
import { SECRETS } from "#kube/resource";
import { type Index, source } from "#runtime/view";

export { imageListPullJobSource as listJobSource } from "#workload/sources";

export const nodeImageSource = source(NODE_IMAGES);
export const agentSecretSource = source(SECRETS, { namespace: AGENT_CONFIG_NAMESPACE });

export function isRunning(job: ImagePullJob): boolean {
  return !!job.spec && !job.status?.completionTime && !isTerminating(job);
}

/** By the key of each job that owns one of its tags. */
export const byJob: Index<NodeImage> = ({ spec }) => [
  ...new Set(Object.values(spec?.images ?? {}).flatMap(({ tags }) => tags.flatMap(jobOwners).map(keyOf))),
];

export function deadlineOf({ spec }: ImagePullJob, startTime = ""): number | undefined {
  const { type, activeDeadlineSeconds: seconds } = spec?.completionPolicy ?? {};
  return type === "Never" || seconds === undefined ? undefined : Date.parse(startTime) + seconds * 1000;
}

/** Whether the job ended because its deadline passed with pulls still open. */
export function ranOutOfTime(job: ImagePullJob): boolean {
  const { startTime, completionTime = "", failed = 0 } = job.status ?? {};
  return failed > 0 && Date.parse(completionTime) >= (deadlineOf(job, startTime) ?? Infinity);
}
