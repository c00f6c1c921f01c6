/** Requests for a PersistentPodState that are nearly right, and so pin no pod. */
import { asks, specAskedBy } from "#api/persistent-pod-state/annotations";
import { STATE_ANNOTATION } from "#api/persistent-pod-state/schema";
import { isObject } from "#kube/json";
import { noEffect, type Problem } from "#kube/problem";

const FIELD = `metadata.annotations[${STATE_ANNOTATION.generate}]`;

/** For an object of any kind and shape. */
export function podStateMisses(object: unknown): Problem[] {
  const written = isObject(object) && isObject(object.metadata) ? object.metadata.annotations : undefined;
  if (!isObject(written) || [undefined, "", "false"].includes(written[STATE_ANNOTATION.generate] as string)) return [];
  const texts = Object.entries(written).filter((pair): pair is [string, string] => typeof pair[1] === "string");
  const workload = { metadata: { annotations: Object.fromEntries(texts) } };
  if (!asks(workload))
    return noEffect(
      FIELD,
      true,
      'the value must be "true"; any other deletes a generated PersistentPodState and its records',
    );
  const asked = specAskedBy(workload);
  return typeof asked === "string" ? noEffect(FIELD, true, asked) : [];
}
