/** From scopes to the parts of webhook entries that say which requests they match. */
import { groupBy, sortedSet } from "#kube/lists";
import type { LabelSelector } from "#kube/objects";
import type { Requirement } from "#kube/selector";
import { conditionFor } from "./condition.ts";
import type { Scope } from "./scope.ts";
import { hull, NAMESPACE_NAME, requestKey, type ScopeTerm, termsOf, withoutRedundant } from "./terms.ts";

const MOST_ENTRIES = 8;

export interface EntryMatch {
  readonly rules: readonly object[];
  readonly namespaceSelector: LabelSelector;
  readonly objectSelector: LabelSelector;
  readonly matchConditions?: readonly { readonly name: string; readonly expression: string }[];
}

function selectorOf(matchExpressions: readonly Requirement[]): LabelSelector {
  return matchExpressions.length > 0 ? { matchExpressions } : {};
}

function matchOf(terms: readonly ScopeTerm[], exempt: readonly string[]): EntryMatch {
  const namespaces = terms.map(({ namespaces: values, namespaceLabels }) =>
    values ? [{ key: NAMESPACE_NAME, operator: "In", values }] : namespaceLabels,
  );
  return {
    rules: groupBy(terms, ({ request }) => requestKey(request)).map(([, [{ request }]]) => ({
      apiGroups: [request.resource.group],
      apiVersions: [request.resource.version],
      resources: [[request.resource.plural, request.subresource].filter(Boolean).join("/")],
      operations: [request.operation],
      scope: "*",
    })),
    namespaceSelector: selectorOf([
      ...hull(namespaces),
      { key: NAMESPACE_NAME, operator: "NotIn", values: sortedSet(exempt) },
    ]),
    objectSelector: selectorOf(hull(terms.map(({ labels }) => labels))),
  };
}

/**
 * Usually one match. Only an entry's own selector can test the labels of a namespace, or without CEL those of an object,
 * so a scope that rests on one gets a further entry: merging it would make the first match nearly everything.
 */
export function matchesFor(scopes: readonly Scope[], exempt: readonly string[], hasCel: boolean): EntryMatch[] {
  const terms = withoutRedundant(scopes.flatMap((scope) => termsOf(scope, exempt, hasCel)));
  const groups = groupBy(terms, ({ namespaces, namespaceLabels, labels }) => {
    if (hasCel) return namespaceLabels.length > 0 ? JSON.stringify(namespaceLabels) : "";
    return namespaces ? "" : JSON.stringify([namespaceLabels, labels.map(({ key }) => key)]);
  });
  const overflow = groups.slice(MOST_ENTRIES - 1).flatMap(([, group]) => group);
  const parts = [
    ...groups.slice(0, MOST_ENTRIES - 1).map(([, group]) => group),
    ...(overflow.length ? [overflow] : []),
  ];
  if (!hasCel) return parts.map((part) => matchOf(part, exempt));
  const conditions = parts.map(conditionFor);
  // Later entries skip what the first one sends. That is safe only if the first condition is exact.
  const first = groups[0]?.[0] === "" && conditions[0]?.exact ? conditions[0].expression : undefined;
  return parts.map((part, i) => ({
    ...matchOf(part, exempt),
    matchConditions: [
      { name: "selected-by-a-policy", expression: conditions[i]?.expression ?? "true" },
      ...(first && i > 0 ? [{ name: "not-sent-by-the-first-entry", expression: `!${first}` }] : []),
    ],
  }));
}
