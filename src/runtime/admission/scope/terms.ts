/** Scopes in a normal form. Every step here may widen a scope, and none may narrow it. */
import { LABEL } from "#api/keys";
import { compareText } from "#kube/json";
import { groupBy, sortedSet } from "#kube/lists";
import { isLabelValue, type LabelSelector } from "#kube/objects";
import { type Requirement, requirementsOf, selectorProblems } from "#kube/selector";
import type { RequestKind, Scope } from "./scope.ts";

export const NAMESPACE_NAME = LABEL.namespaceName;
const MOST_REQUIREMENTS = 8;
const MOST_VALUES = 64;

/** A scope for one sort of request. */
export interface ScopeTerm {
  readonly request: RequestKind;
  readonly namespaces?: readonly string[];
  readonly namespaceLabels: readonly Requirement[];
  readonly names?: readonly string[];
  readonly labels: readonly Requirement[];
  readonly condition?: string;
  readonly values?: readonly string[];
}

export function requestKey({ resource, subresource, operation }: RequestKind): string {
  return `${resource.group}/${resource.plural}/${subresource ?? ""}/${operation}`;
}

/** An invalid requirement would make the server refuse the whole configuration. */
function usable(selector: LabelSelector | undefined): Requirement[] {
  return requirementsOf(selector ?? {})
    .filter((requirement) => selectorProblems("", { matchExpressions: [requirement] }).length === 0)
    .map(({ key, operator, values }) => ({ key, operator, ...(values?.length && { values: sortedSet(values) }) }))
    .sort((a, b) => compareText(a.key, b.key));
}

/** The most telling requirements of a selector, so few that the API server compiles them quickly. It matches no less. */
function shortened(selector: LabelSelector | undefined): LabelSelector | undefined {
  const all = requirementsOf(selector ?? {});
  const isShort = ({ values = [] }: Requirement): boolean => values.length <= MOST_VALUES;
  if (all.length <= MOST_REQUIREMENTS && all.every(isShort)) return selector;
  const short = all.flatMap((it): Requirement[] => {
    if (isShort(it)) return [it];
    return it.operator === "In" ? [{ key: it.key, operator: "Exists" }] : [];
  });
  const rank = ({ operator }: Requirement): number => -["Exists", "In"].indexOf(operator);
  return {
    matchExpressions: usable({ matchExpressions: short })
      .sort((a, b) => rank(a) - rank(b))
      .slice(0, MOST_REQUIREMENTS),
  };
}

/** All policies share one webhook configuration, so no selector may take much of it. */
export function bounded(scope: Scope): Scope {
  const { selector, fallbackSelector, namespaceSelector } = scope;
  return {
    ...scope,
    ...(selector && { selector: shortened(selector) }),
    ...(fallbackSelector && { fallbackSelector: shortened(fallbackSelector) }),
    ...(namespaceSelector && !namespacesOf(scope) && { namespaceSelector: shortened(namespaceSelector) }),
  };
}

/** The namespaces that a scope is confined to, if it names any. */
export function namespacesOf({ namespaces, namespaceSelector }: Scope): readonly string[] | undefined {
  const named = usable(namespaceSelector).find(({ key, operator }) => key === NAMESPACE_NAME && operator === "In");
  return namespaces ?? named?.values;
}

export function termsOf(scope: Scope, exempt: readonly string[], hasCel: boolean): ScopeTerm[] {
  const namespaces = namespacesOf(scope)?.filter((name) => isLabelValue(name) && !exempt.includes(name));
  if (namespaces?.length === 0 || scope.names?.length === 0) return [];
  const where = namespaces
    ? { namespaces: sortedSet(namespaces), namespaceLabels: [] }
    : { namespaceLabels: usable(scope.namespaceSelector) };
  const labels = usable(hasCel ? scope.selector : (scope.fallbackSelector ?? scope.selector));
  const [names, condition] = hasCel ? [scope.names, scope.condition] : [];
  return (scope.requests ?? []).map((request) =>
    request.operation === "CREATE" && request.subresource
      ? { request, ...where, names, labels: [] }
      : { request, ...where, names, labels, condition, values: scope.values },
  );
}

/** Drops the terms that a term for every object already covers. */
export function withoutRedundant(terms: readonly ScopeTerm[]): ScopeTerm[] {
  const coversAll = ({ namespaces, namespaceLabels, names, labels, condition }: ScopeTerm): boolean =>
    !namespaces && !names && !condition && namespaceLabels.length + labels.length === 0;
  return groupBy(terms, ({ request }) => requestKey(request)).flatMap(([, group]) => group.find(coversAll) ?? group);
}

/** One selector that matches whatever any of these matches. */
export function hull(selectors: readonly (readonly Requirement[])[]): Requirement[] {
  const candidates = groupBy(selectors[0] ?? [], ({ key }) => key);
  return candidates.flatMap(([key, own]): Requirement[] => {
    const each = selectors.map((selector) => selector.filter((requirement) => requirement.key === key));
    const sets = each.map((some) => some.find(({ operator }) => operator === "In")?.values);
    if (sets.every(Boolean)) return [{ key, operator: "In", values: sortedSet(sets.flatMap((set) => set ?? [])) }];
    if (each.every((some) => some.some(({ operator }) => operator === "In" || operator === "Exists")))
      return [{ key, operator: "Exists" }];
    return own.filter((mine) => each.every((some) => some.some((it) => JSON.stringify(it) === JSON.stringify(mine))));
  });
}
