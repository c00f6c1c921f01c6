import { NODE_IMAGES, type NodeImage } from "#api/images/node-image";
import type { ImagePullJob } from "#api/images/schema";
import { AGENT_CONFIG_NAMESPACE, AGENT_CONFIG_VARIABLE, jobOwners } from "#api/images/secrets";
import { isTerminating, keyOf } from "#kube/objects";
import { SECRETS } from "#kube/resource";
import type { Flag, Settings } from "#runtime/context";
import { type Index, namespaceOf, source } from "#runtime/view";

export { imageListPullJobSource as listJobSource } from "#workload/sources";

export const nodeImageSource = source(NODE_IMAGES);

export const SECRETS_NAMESPACE: Flag = {
  name: "daemon-config-namespace",
  description: `where node agents read the copies of pull secrets (env ${AGENT_CONFIG_VARIABLE})`,
  default: AGENT_CONFIG_NAMESPACE,
  namespaceVariable: AGENT_CONFIG_VARIABLE,
};
export const agentSecretSource = source(SECRETS, { namespaceFlag: SECRETS_NAMESPACE });

export function agentNamespace({ flags }: Pick<Settings, "flags">): string {
  return namespaceOf(agentSecretSource, flags) ?? AGENT_CONFIG_NAMESPACE;
}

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
