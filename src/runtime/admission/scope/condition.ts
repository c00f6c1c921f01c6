/** Compiles terms to one CEL expression, which the API server evaluates for each request that the selectors let by. */
import { celList, celRequirement, celText, withLabels } from "#kube/cel";
import { groupBy, sortedSet } from "#kube/lists";
import type { Requirement } from "#kube/selector";
import type { RequestKind } from "./scope.ts";
import { requestKey, type ScopeTerm } from "./terms.ts";

/** The server's limit is 100,000 characters. */
const LONGEST = 48_000;
/** The server compiles each version of the condition, in a time that grows with the square of this. */
const MOST_ALTERNATIVES = 48;

function all(parts: readonly (string | undefined)[]): string {
  return parts.filter((part) => part && part !== "true").join(" && ") || "true";
}

/** Joins with `||`. Tests that walk a list come last, so that a cheap look-up can end the evaluation first. */
function any(parts: readonly string[]): string {
  const walks = (part: string): number => Number(part.includes(".exists("));
  const ordered = sortedSet(parts).toSorted((a, b) => walks(a) - walks(b));
  return parts.includes("true") ? "true" : `(${ordered.join(" || ")})`;
}

/** For each label, how many different values the terms ask for. */
function varietyOf(terms: readonly ScopeTerm[]): (key: string) => number {
  const sets = terms.flatMap(({ labels }) => labels.filter(({ operator }) => operator === "In"));
  const sizes = new Map(
    groupBy(sets, ({ key }) => key).map(([key, group]) => [key, new Set(group.flatMap((it) => it.values ?? [])).size]),
  );
  return (key) => sizes.get(key) ?? 0;
}

/** The requirement that tells a term from the others best. */
function pivotOf({ labels }: ScopeTerm, variety: (key: string) => number): Requirement | undefined {
  return labels.filter(({ operator }) => operator === "In").sort((a, b) => variety(b.key) - variety(a.key))[0];
}

/** Splits a term into one list (names, values or a label's values) and a test for it, so that lists can be merged. */
function splitOf(
  term: ScopeTerm,
  variety: (key: string) => number,
): { list: readonly string[]; test(list: string[]): string } {
  const { names, labels, condition, values } = term;
  const pivot = pivotOf(term, variety);
  const test = (changed: Pick<ScopeTerm, "names" | "values">, pivotValues = pivot?.values): string => {
    const own = { names, values, ...changed };
    return all([
      own.names && `request.name in ${celList(own.names)}`,
      ...labels.map((it) => celRequirement(it === pivot ? { ...it, values: pivotValues } : it)),
      condition && `(${own.values ? condition.split("VALUES").join(celList(own.values)) : condition})`,
    ]);
  };
  if (names) return { list: names, test: (list) => test({ names: list }) };
  if (condition && values) return { list: values, test: (list) => test({ values: list }) };
  return { list: pivot?.values ?? [], test: (list) => test({}, list) };
}

/** Terms that differ only in one list become one look-up in a set. */
function alternatives(terms: readonly ScopeTerm[]): string {
  const variety = varietyOf(terms);
  const groups = groupBy(
    terms.map((term) => splitOf(term, variety)),
    (split) => split.test([]),
  );
  return any(groups.map(([, group]) => group[0].test(sortedSet(group.flatMap(({ list }) => list)))));
}

function byNamespace(terms: readonly ScopeTerm[]): string {
  // Pooled terms share one long list, which is joined only once.
  const keys = new Map(
    [...new Set(terms.map(({ namespaces }) => namespaces))].map((list) => [list, list?.join() ?? ""]),
  );
  const bodies = groupBy(terms, ({ namespaces }) => keys.get(namespaces) ?? "").map(([, group]) => ({
    namespaces: group[0].namespaces,
    body: alternatives(group),
  }));
  return any(
    groupBy(bodies, ({ namespaces, body }) => `${!namespaces} ${body}`).map(([, group]) => {
      const names = sortedSet(group.flatMap(({ namespaces }) => namespaces ?? []));
      return all([names.length > 0 ? `request.namespace in ${celList(names)}` : undefined, group[0].body]);
    }),
  );
}

function isKind({ resource, operation, subresource, condition }: RequestKind): string {
  return all([
    `request.operation == ${celText(operation)}`,
    `request.resource.resource == ${celText(resource.plural)}`,
    resource.group && `request.resource.group == ${celText(resource.group)}`,
    subresource
      ? `has(request.subResource) && request.subResource == ${celText(subresource)}`
      : "!has(request.subResource)",
    condition && `(${condition})`,
  ]);
}

function compile(terms: readonly ScopeTerm[]): string {
  const kinds = groupBy(terms, ({ request }) => `${requestKey(request)} ${request.condition}`).map(([, group]) => {
    const [{ request }] = group;
    const subject = request.operation === "CREATE" ? "object" : "oldObject";
    const body = byNamespace(group);
    return { request, body: group.some(({ labels }) => labels.length > 0) ? withLabels(subject, body) : body };
  });
  return any(
    groupBy(kinds, ({ body }) => body).map(([body, group]) =>
      all([any(group.map(({ request }) => isKind(request))), body]),
    ),
  );
}

/** The terms in ever shorter forms, each of which matches at least as much as the one before. */
function* coarsenings(terms: readonly ScopeTerm[]): Generator<readonly ScopeTerm[]> {
  yield terms;
  const named = sortedSet(terms.flatMap(({ namespaces }) => namespaces ?? []));
  const pooled = terms.map((term) => (term.namespaces ? { ...term, namespaces: named } : term));
  yield pooled;
  const variety = varietyOf(terms);
  const oneLabel = pooled.map((term) => {
    const pivot = pivotOf(term, variety);
    return pivot ? { ...term, labels: [pivot], condition: undefined } : term;
  });
  yield oneLabel;
  const wholeNamespaces = (term: ScopeTerm): ScopeTerm =>
    term.namespaces ? { ...term, labels: [], names: undefined, condition: undefined } : term;
  yield oneLabel.map(wholeNamespaces);
  yield oneLabel.map(wholeNamespaces).map((term) => ({
    ...term,
    labels: term.labels.map((it) => (it.operator === "In" ? { key: it.key, operator: "Exists" } : it)),
  }));
}

/** True for at least the requests that the terms cover, leaving aside the labels of namespaces, which CEL cannot see. */
export function conditionFor(terms: readonly ScopeTerm[]): { expression: string; exact: boolean } {
  for (const form of coarsenings(terms)) {
    const expression = compile(form);
    if (expression.length <= LONGEST && expression.split(" || ").length <= MOST_ALTERNATIVES)
      return { expression, exact: form === terms };
  }
  return {
    expression: compile(terms.map(({ request }) => ({ request, namespaceLabels: [], labels: [] }))),
    exact: false,
  };
}
