/** The annotations by which a workload asks for a PersistentPodState. */
import { type DraftMeta, isLabelKey } from "#kube/objects";
import { type PodStateSpec, STATE_ANNOTATION } from "./schema.ts";
import { MOST_ITEMS } from "./validate.ts";

const WEIGHT = 100;

type Annotated = { readonly metadata: Pick<DraftMeta, "annotations"> };

export function asks({ metadata }: Annotated): boolean {
  return metadata.annotations?.[STATE_ANNOTATION.generate] === "true";
}

/** The part of the spec that the annotations decide, or what is wrong with them. */
export function specAskedBy({ metadata }: Annotated): Omit<PodStateSpec, "targetRef"> | string {
  const names = [STATE_ANNOTATION.required, STATE_ANNOTATION.preferred, STATE_ANNOTATION.annotations];
  const lists = names.map((name) =>
    [...new Set((metadata.annotations?.[name] ?? "").split(",").map((key) => key.trim()))].filter(Boolean),
  );
  for (const [i, keys] of lists.entries()) {
    if (keys.length > MOST_ITEMS) return `annotation ${names[i]} has more than ${MOST_ITEMS} keys`;
    const wrong = keys.find((key) => !isLabelKey(names[i] === STATE_ANNOTATION.annotations ? key.toLowerCase() : key));
    if (wrong)
      return `annotation ${names[i]} must be keys separated by commas, and ${JSON.stringify(wrong.slice(0, 100))} is no key`;
  }
  const [required = [], preferred = [], saved = []] = lists;
  if (required.length + preferred.length === 0) return `it needs the annotation ${names[0]} or ${names[1]}`;
  return {
    requiredPersistentTopology: required.length > 0 ? { keys: required } : undefined,
    preferredPersistentTopology:
      preferred.length > 0 ? [{ weight: WEIGHT, preference: { keys: preferred } }] : undefined,
    persistentPodAnnotations: saved.length > 0 ? saved.map((key) => ({ key })) : undefined,
  };
}
