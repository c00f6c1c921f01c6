/** What may change in the claim templates of a set that expands its claims. */
import type { StatefulSetSpec } from "#api/statefulset/schema";
import { compareText } from "#kube/json";
import type { ClaimTemplate } from "#kube/objects";
import { forbidden, type Problem } from "#kube/problem";
import { listLive, type View } from "#runtime/view";
import { fixedDifference, readClass, STORAGE_CLASSES, type StorageClass, sizeOf } from "./expansion.ts";

const FIELD = "spec.volumeClaimTemplates";
const DEFAULT_MARKS = [
  "storageclass.kubernetes.io/is-default-class",
  "storageclass.beta.kubernetes.io/is-default-class",
];

function defaultClass(view: View): StorageClass | undefined {
  return listLive(view, STORAGE_CLASSES)
    .filter(({ metadata }) => DEFAULT_MARKS.some((key) => metadata.annotations?.[key] === "true"))
    .sort((a, b) => compareText(b.metadata.creationTimestamp, a.metadata.creationTimestamp))[0];
}

function resizeProblems(field: string, { spec }: ClaimTemplate, view: View): Problem[] {
  const name = spec?.storageClassName;
  const found = name ? readClass(view, name) : defaultClass(view);
  if (name && !found) return [forbidden(field, `storage class "${name}" does not exist`)];
  return found?.allowVolumeExpansion === false
    ? [forbidden(field, `storage class "${found.metadata.name}" does not allow volume expansion`)]
    : [];
}

export function expansionProblems(spec: StatefulSetSpec, old: StatefulSetSpec, view: View): Problem[] {
  const [templates, before] = [spec.volumeClaimTemplates ?? [], old.volumeClaimTemplates ?? []];
  const earlier = new Map(before.map((template) => [template.metadata?.name, template]));
  if (templates.length !== before.length || templates.some(({ metadata }) => !earlier.has(metadata.name)))
    return [forbidden(FIELD, "under OnPodRollingUpdate no template can be added, removed or renamed")];
  return templates.flatMap((template, i) => {
    const was = earlier.get(template.metadata.name)?.spec;
    const fixed = fixedDifference(was, template.spec);
    if (fixed) return [forbidden(`${FIELD}[${i}].spec.${fixed}`, "it cannot change under OnPodRollingUpdate")];
    return sizeOf(was) === sizeOf(template.spec)
      ? []
      : resizeProblems(`${FIELD}[${i}].spec.resources.requests.storage`, template, view);
  });
}
