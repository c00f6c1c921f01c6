/** Claim templates: the claims and volumes that they give a pod. */

import { kubeletHash } from "#kube/hash";
import { goJson, isObject, sortedJson } from "#kube/json";
import { byName, type ClaimTemplate, type PodSpec } from "#kube/objects";
import { duplicates, type Problem, required } from "#kube/problem";
import { withoutUnset } from "./canonical-form.ts";

export function claimName(template: ClaimTemplate, podName: string): string {
  return `${template.metadata.name}-${podName}`;
}

export function claimVolumes(templates: readonly ClaimTemplate[], podName: string): NonNullable<PodSpec["volumes"]> {
  return templates.map((template) => ({
    name: template.metadata.name,
    persistentVolumeClaim: { claimName: claimName(template, podName) },
  }));
}

/** Adds a volume for each claim template. It replaces a volume of the same name in the pod's spec. */
export function withClaimVolumes(spec: PodSpec, templates: readonly ClaimTemplate[], podName: string): PodSpec {
  const own = spec.volumes?.filter(({ name }) => !templates.some(({ metadata }) => metadata.name === name));
  return { ...spec, volumes: [...claimVolumes(templates, podName), ...(own ?? [])] };
}

/** The fields of a claim's spec, and of the objects in it, in the order in which Go writes them. */
const FIELD_ORDER = [
  ...[
    "accessModes",
    "selector",
    "resources",
    "volumeName",
    "storageClassName",
    "volumeMode",
    "dataSource",
    "dataSourceRef",
  ],
  ...[
    "volumeAttributesClassName",
    "matchLabels",
    "matchExpressions",
    "limits",
    "requests",
    "apiGroup",
    "kind",
    "name",
    "namespace",
  ],
];

function inFieldOrder(value: unknown, depth: number): string {
  if (!isObject(value) || depth === 0) return sortedJson(value);
  const present = "kind" in value ? { apiGroup: null, ...value } : value;
  const fields = FIELD_ORDER.filter((key) => key in present).map(
    (key) => `"${key}":${inFieldOrder(value[key], depth - 1)}`,
  );
  return `{${fields.join(",")}}`;
}

/** As OpenKruise computes it: a revision that it made must not look changed to us. */
export function hashClaimTemplates(templates: readonly ClaimTemplate[]): string {
  const items = templates.toSorted(byName).map(({ metadata, spec }) => {
    const typed = inFieldOrder({ resources: {}, ...(withoutUnset(spec ?? {}, "spec") as object) }, 2);
    return `{"metadata":{"name":${goJson(metadata.name)},"creationTimestamp":null},"spec":${typed},"status":{}}`;
  });
  return items.length === 0 ? "" : String(kubeletHash(`[${items.join(",")}]`));
}

/** Claim specs are the server's to judge when a claim is made. A template only has to have a name of its own. */
export function claimTemplateProblems(field: string, templates: readonly ClaimTemplate[] = []): Problem[] {
  const unnamed = templates.flatMap(({ metadata }, i) =>
    typeof metadata?.name === "string" && metadata.name !== "" ? [] : [required(`${field}[${i}].metadata.name`)],
  );
  return unnamed.length > 0 ? unnamed : duplicates(field, templates, ({ metadata }) => metadata.name);
}
