/** Turns a VirtualApp's rules into a route, and moves from one route to the next in two steps. */
import { namespacesIn } from "#api/mesh/ownership";
import type { Ownership, Route, Rule } from "#api/mesh/table";
import type { Match, VirtualAppSpec } from "#api/mesh/virtual-app";
import { jsonEqual } from "#kube/json";
import { byName, type KubeObject } from "#kube/objects";
import { compileRegex } from "#kube/regex";
import { matches } from "#kube/selector";

/** Further changes wait while this many are unconfirmed, which bounds the table. */
const MOST_ROUTES = 4;

function testOf({ namespaceRegex, namespaceSelector }: Match): (namespace: KubeObject) => boolean {
  if (namespaceRegex === undefined) return ({ metadata }) => matches(namespaceSelector, metadata.labels);
  const test = compileRegex(namespaceRegex);
  return ({ metadata }) => test(metadata.name);
}

/** A terminating namespace keeps its owner, who may have finalizers to remove. */
export function routeOf({ route = {}, subsets = [] }: VirtualAppSpec, namespaces: readonly KubeObject[]): Route {
  const all: Match[] = [];
  const ruleOf = (match: Match): Rule => ({
    id: all.push(match) - 1,
    resources: match.resources,
    objectSelector: match.objectSelector,
  });
  const limits = (route.globalLimits ?? []).map(ruleOf);
  const claims = subsets.flatMap(({ name: subset, routeRules }) =>
    routeRules
      .flatMap((name) => route.subRules?.find((rule) => rule.name === name)?.match ?? [])
      .map((match) => ({ ...ruleOf(match), subset })),
  );
  const tests = all.map(testOf);
  const groups = new Map<string, { rules: number[]; names: string[] }>();
  for (const namespace of namespaces.toSorted(byName)) {
    const rules = tests.flatMap((test, id) => (test(namespace) ? id : []));
    const group = groups.get(String(rules)) ?? { rules, names: [] };
    groups.set(String(rules), group);
    group.names.push(namespace.metadata.name);
  }
  return {
    limits,
    claims,
    shared: route.subsetPublicResources ?? [],
    defaultOnlyAgents: route.subsetDefaultOnlyUserAgents ?? [],
    namespaces: [...groups.values()],
  };
}

function movesAnything(from: Route, to: Route): boolean {
  const before = namespacesIn(from);
  return (
    !jsonEqual({ ...from, namespaces: [] }, { ...to, namespaces: [] }) ||
    [...namespacesIn(to)].some(([name, rules]) => !jsonEqual(before.get(name) ?? rules, rules))
  );
}

/** Step 1 of a hand-over: no subset may write to what changes owner. `serial` numbers the table being made. */
export function towards(present: Ownership | undefined, wanted: Route, serial: number): Ownership {
  const last = present?.routes.at(-1);
  if (!present || !last) return { routes: [wanted], retired: [], closed: true, fence: serial };
  const { routes, retired, closed, fence } = present;
  const moves = movesAnything(last, wanted);
  if (moves && routes.length >= MOST_ROUTES) return { routes, retired, closed, fence };
  const gone = [...namespacesIn(last).keys()].filter((name) => !namespacesIn(wanted).has(name));
  return {
    routes: [...(moves ? routes : routes.slice(0, -1)), wanted],
    retired: [...new Set([...retired, ...gone])],
    closed,
    fence: moves || gone.length > 0 ? serial : fence,
  };
}

/** Step 2, once every proxy has confirmed step 1: the new owners may write. */
export function settled({ routes, fence }: Ownership): Ownership {
  return { routes: routes.slice(-1), retired: [], closed: undefined, fence };
}
