/** Compiles terms to one CEL expression, which the API server evaluates for each request that the selectors let by. */
import { celList, celRequirement, celText, withLabels } from "../../kube/cel.ts";
import type { Requirement } from "../../kube/selector.ts";
import type { RequestKind } from "./scope.ts";
import { groupBy, requestKey, sortedSet, type Term } from "./terms.ts";

/** The server's limit is 100,000 characters. Long before that, evaluating would cost more than a call to us. */
const LONGEST = 48_000;
const MOST_ALTERNATIVES = 200;

function all(parts: readonly (string | undefined)[]): string {
  return parts.filter((part) => part && part !== "true").join(" && ") || "true";
}

function any(parts: readonly string[]): string {
  return parts.includes("true") ? "true" : `(${sortedSet(parts).join(" || ")})`;
}

/** For each label, how many different values the terms ask for. */
function varietyOf(terms: readonly Term[]): (key: string) => number {
  const sets = terms.flatMap(({ labels }) => labels.filter(({ operator }) => operator === "In"));
  const sizes = new Map(
    groupBy(sets, ({ key }) => key).map(([key, group]) => [key, new Set(group.flatMap((it) => it.values ?? [])).size]),
  );
  return (key) => sizes.get(key) ?? 0;
}

/** The requirement that tells a term from the others best. */
function pivotOf({ labels }: Term, variety: (key: string) => number): Requirement | undefined {
  return labels.filter(({ operator }) => operator === "In").sort((a, b) => variety(b.key) - variety(a.key))[0];
}

/** Terms that differ only in their names, or in the values of one label, become one look-up in a set. */
function alternatives(terms: readonly Term[]): string {
  const variety = varietyOf(terms);
  const split = terms.map((term) => {
    const pivot = term.names ? undefined : pivotOf(term, variety);
    const rest = [
      ...term.labels.filter((it) => it !== pivot).map(celRequirement),
      term.condition && `(${term.condition})`,
    ];
    return { pivot, names: term.names, rest: all(rest) };
  });
  const groups = groupBy(split, ({ pivot, names, rest }) => JSON.stringify([pivot?.key, !names, rest]));
  return any(
    groups.map(([, group]) => {
      const [{ pivot, names, rest }] = group;
      const values = sortedSet(group.flatMap((each) => each.names ?? each.pivot?.values ?? []));
      return all([names && `request.name in ${celList(values)}`, pivot && celRequirement({ ...pivot, values }), rest]);
    }),
  );
}

function byNamespace(terms: readonly Term[]): string {
  const bodies = groupBy(terms, ({ namespaces }) => namespaces?.join() ?? "").map(([, group]) => ({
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

function compile(terms: readonly Term[]): string {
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

/** Ever wider and shorter forms of the terms. */
function* coarsenings(terms: readonly Term[]): Generator<readonly Term[]> {
  yield terms;
  const variety = varietyOf(terms);
  const oneLabel = terms.map((term) => {
    const pivot = pivotOf(term, variety);
    return pivot ? { ...term, labels: [pivot], condition: undefined } : term;
  });
  yield oneLabel;
  const wholeNamespaces = (term: Term): Term =>
    term.namespaces ? { ...term, labels: [], names: undefined, condition: undefined } : term;
  yield oneLabel.map(wholeNamespaces);
  yield oneLabel.map(wholeNamespaces).map((term) => ({
    ...term,
    labels: term.labels.map((it) => (it.operator === "In" ? { key: it.key, operator: "Exists" } : it)),
  }));
}

/** True for at least the requests that the terms cover, leaving aside the labels of namespaces, which CEL cannot see. */
export function conditionFor(terms: readonly Term[]): { expression: string; exact: boolean } {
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
