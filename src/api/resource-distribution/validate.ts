import { isObject } from "#kube/json";
import { isDnsLabel } from "#kube/objects";
import { forbidden, invalid, type Problem, problemsOf, required } from "#kube/problem";
import { selectorProblems } from "#kube/selector";
import { textOf } from "../metadata/reader.ts";
import { didYouMean, nearest } from "../spelling.ts";
import { COPY_FROM } from "./keys.ts";
import type { Distribution, Targets } from "./schema.ts";
import { dataFieldsOf, identityProblems, misspeltData, templateOf, templateProblems } from "./template.ts";

export const COPY_FROM_FIELD = `metadata.annotations[${COPY_FROM.key}]`;

export type NameList = "includedNamespaces" | "excludedNamespaces";

export function namesIn(targets: Targets, list: NameList): string[] {
  return targets[list]?.list?.map(({ name = "" }) => name) ?? [];
}

export function nameField(list: NameList, index: number): string {
  return `spec.targets.${list}.list[${index}].name`;
}

function targetProblems(targets: Targets): Problem[] {
  const misnamed = (list: NameList): Problem[] =>
    namesIn(targets, list).flatMap((name, i) =>
      isDnsLabel(name) ? [] : [invalid(nameField(list, i), name, "must be the name of a namespace")],
    );
  const included = new Set(namesIn(targets, "includedNamespaces"));
  return problemsOf(
    misnamed("includedNamespaces"),
    misnamed("excludedNamespaces"),
    namesIn(targets, "excludedNamespaces").flatMap((name, i) =>
      included.has(name) ? [invalid(nameField("excludedNamespaces", i), name, "it is also included")] : [],
    ),
    targets.namespaceSelector && selectorProblems("spec.targets.namespaceSelector", targets.namespaceSelector),
  );
}

/** An empty annotation is refused too: read as absent, it would empty every copy. */
function sourceProblems(distribution: Distribution): Problem[] {
  const text = textOf(COPY_FROM, distribution.metadata);
  if (text === undefined) return [];
  if (!COPY_FROM.parse(text)) return [invalid(COPY_FROM_FIELD, text, `must be ${COPY_FROM.expected}`)];
  return dataFieldsOf(templateOf(distribution)).map((field) =>
    forbidden(field, `the data comes from ${text}; remove this field, or the annotation ${COPY_FROM.key}`),
  );
}

export function distributionProblems(distribution: Distribution): Problem[] {
  const { resource, targets } = distribution.spec ?? {};
  if (!resource || !targets) return [required(resource ? "spec.targets" : "spec.resource")];
  const ofTemplate = templateProblems(resource);
  return [...(ofTemplate.length > 0 ? ofTemplate : sourceProblems(distribution)), ...targetProblems(targets)];
}

/** For a valid distribution: names that are nearly those of its data or its source. Only admission refuses these. */
export function spellingProblems(distribution: Distribution): Problem[] {
  const keys = Object.keys(distribution.metadata.annotations ?? {}).filter((key) => key !== COPY_FROM.key);
  const meant = keys.filter((key) => nearest(key, [COPY_FROM.key]));
  return [
    ...misspeltData(templateOf(distribution)),
    ...meant.map((key) =>
      forbidden(`metadata.annotations[${key}]`, `Trimtab does not read this key${didYouMean(COPY_FROM.key)}`),
    ),
  ];
}

/** For a valid `next`. An `old` that names no object has no copies to lose. */
export function updateProblems(next: Distribution, old: Distribution): Problem[] {
  if (identityProblems(old.spec.resource).length > 0) return [];
  const [is, was] = [templateOf(next), templateOf(old)];
  const why = "it cannot change; create another distribution";
  const dropsSource = textOf(COPY_FROM, old.metadata) && textOf(COPY_FROM, next.metadata) === undefined;
  const hasNone = dataFieldsOf(is).length === 0 && textOf(COPY_FROM, next.metadata) === undefined;
  const dropsData = hasNone && dataFieldsOf(was).length > 0 && !isObject(is.data);
  return problemsOf(
    is.kind !== was.kind && forbidden("spec.resource.kind", why),
    is.metadata.name !== was.metadata.name && forbidden("spec.resource.metadata.name", why),
    // A tool that rewrites annotations could do this without anyone meaning it.
    dropsSource &&
      dataFieldsOf(is).length === 0 &&
      required(COPY_FROM_FIELD, "without it, and with no data in spec.resource, every copy would be emptied"),
    dropsData && required("spec.resource.data", "every copy would be emptied; if you mean that, write `data: {}`"),
  );
}
