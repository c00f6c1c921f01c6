import { isLabelKey, isSubdomain } from "#kube/objects";
import { invalid, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import { type PodStateSpec, RETENTION_POLICIES } from "./schema.ts";

/** In one list. Each key is stored once for every pod, and each preference goes into every pod. */
export const MOST_ITEMS = 64;

export const isWeight = (weight: number): boolean => weight >= 1 && weight <= 100;

function tooMany(field: string, items: readonly unknown[]): Problem[] {
  return items.length > MOST_ITEMS
    ? [{ field, message: `Too many: ${items.length}: must have at most ${MOST_ITEMS} items` }]
    : [];
}

function keyProblems(field: string, keys: readonly string[], suffix = ""): Problem[] {
  const why = "must be a valid key, such as topology.kubernetes.io/zone";
  return problemsOf(
    tooMany(field, keys),
    keys
      .slice(0, MOST_ITEMS)
      .flatMap((key, i) => (isLabelKey(key) ? [] : [invalid(`${field}[${i}]${suffix}`, key, why)])),
  );
}

export function specProblems(spec: PodStateSpec): Problem[] {
  const { targetRef, requiredPersistentTopology: must, preferredPersistentTopology: preferred = [] } = spec;
  const saved = spec.persistentPodAnnotations ?? [];
  return problemsOf(
    (["apiVersion", "kind", "name"] as const)
      .filter((key) => !targetRef[key])
      .map((key) => required(`spec.targetRef.${key}`)),
    targetRef.name &&
      !isSubdomain(targetRef.name) &&
      invalid("spec.targetRef.name", targetRef.name, "no workload can have this name"),
    !must &&
      preferred.length === 0 &&
      required("spec.requiredPersistentTopology", "give this, or preferredPersistentTopology"),
    keyProblems("spec.requiredPersistentTopology.keys", must?.keys ?? []),
    tooMany("spec.preferredPersistentTopology", preferred),
    preferred.slice(0, MOST_ITEMS).flatMap(({ weight, preference }, i) => {
      const field = `spec.preferredPersistentTopology[${i}]`;
      return problemsOf(
        !isWeight(weight) && invalid(`${field}.weight`, weight, "must be from 1 to 100"),
        keyProblems(`${field}.preference.keys`, preference.keys),
      );
    }),
    keyProblems(
      "spec.persistentPodAnnotations",
      saved.map(({ key }) => key.toLowerCase()),
      ".key",
    ),
    unlessOneOf(
      "spec.persistentPodStateRetentionPolicy",
      spec.persistentPodStateRetentionPolicy || undefined,
      RETENTION_POLICIES,
    ),
  );
}
