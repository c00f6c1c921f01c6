/** The API server's rules for names, labels and annotations. */
import { isObject, type JsonObject } from "#kube/json";
import { isDnsLabel, isLabelKey, isLabelValue, isSubdomain } from "#kube/objects";
import { invalid, type Problem, problemsOf, required } from "#kube/problem";
import { apiVersionOf, NAMESPACES, type Resource } from "#kube/resource";
import { NATIVE_WORKLOADS } from "../catalog.ts";
import type { Document } from "../manifests/documents.ts";

const SUBDOMAIN = "must be up to 253 lower-case letters, digits, - and .";
const DNS_LABEL = "must be up to 63 lower-case letters, digits and -";

export function metadataProblems({ name, generateName, namespace, labels, annotations }: JsonObject): Problem[] {
  const breaks = (value: unknown, rule: (text: string) => boolean): boolean =>
    typeof value === "string" && value !== "" && !rule(value);
  return problemsOf(
    !(name || generateName) && required("metadata.name"),
    breaks(name, isSubdomain) && invalid("metadata.name", name, SUBDOMAIN),
    breaks(generateName, (text) => isSubdomain(text.replace(/-$/, "a"))) &&
      invalid("metadata.generateName", generateName, SUBDOMAIN),
    breaks(namespace, isDnsLabel) && invalid("metadata.namespace", namespace, DNS_LABEL),
    Object.entries(isObject(labels) ? labels : {}).flatMap(([key, value]) =>
      isLabelKey(key) && !breaks(value, isLabelValue)
        ? []
        : [invalid(`metadata.labels.${key}`, value, "not a valid label")],
    ),
    Object.keys(isObject(annotations) ? annotations : {}).flatMap((key) =>
      isLabelKey(key.toLowerCase()) ? [] : [invalid(`metadata.annotations.${key}`, key, "not a valid key")],
    ),
  );
}

/** Of Kubernetes' own kinds only names are judged, and only those that our kinds refer to. */
export function nativeNameProblems({ apiVersion, kind, metadata }: Document["object"]): Problem[] {
  const is = (resource: Resource): boolean => apiVersionOf(resource) === apiVersion && resource.kind === kind;
  const { name } = isObject(metadata) ? metadata : {};
  if (typeof name !== "string" || name === "") return [];
  if (is(NAMESPACES)) return isDnsLabel(name) ? [] : [invalid("metadata.name", name, DNS_LABEL)];
  return NATIVE_WORKLOADS.some(({ resource }) => is(resource)) ? metadataProblems({ name }) : [];
}
