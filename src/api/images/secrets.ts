/** Node agents can read Secrets in one namespace only, so the manager keeps copies of jobs' pull secrets there. */
import { type KubeObject, keyOf } from "#kube/objects";
import type { Tag } from "./node-image.ts";

/** Unless the variable names another. */
export const AGENT_CONFIG_NAMESPACE = "kruise-daemon-config";
export const AGENT_CONFIG_VARIABLE = "KRUISE_DAEMON_CONFIG_NS";

export const COPY = {
  source: "imagepulljobs.kruise.io/source-key",
  references: "imagepulljobs.kruise.io/references",
  mode: "imagepulljobs.kruise.io/mode",
} as const;

export const BATCH = "batch";

/** The keys of the jobs that use a copy. */
export function referencesOf({ metadata }: KubeObject): string[] {
  return metadata.annotations?.[COPY.references]?.split(",").filter(Boolean) ?? [];
}

export function jobOwners({ ownerReferences = [] }: Tag): NonNullable<Tag["ownerReferences"]> {
  return ownerReferences.filter(({ kind }) => kind === "ImagePullJob");
}

/** A NodeImage lists Secrets by repository, not by tag. This keeps one job's Secret from serving another job's tag. */
export function mayUse(tag: Tag, secret: KubeObject): boolean {
  const jobs = jobOwners(tag);
  const { annotations, namespace } = secret.metadata;
  if (annotations?.[COPY.source] ?? annotations?.[COPY.references])
    return jobs.some((job) => referencesOf(secret).includes(keyOf(job)));
  return jobs.length === 0 || jobs.some((job) => job.namespace === namespace);
}
