/** Which objects a route gives to a subset. */
import { jsonEqual } from "#kube/json";
import type { LabelSelector, StringMap } from "#kube/objects";
import { matches } from "#kube/selector";
import { DEFAULT_SUBSET, type Ownership, type Route, type Rule } from "./table.ts";
import type { GroupResources } from "./virtual-app.ts";

/** The objects of one resource in one namespace, or of a cluster-scoped one. */
export interface Place {
  readonly group: string;
  readonly resource: string;
  readonly namespace?: string;
}

export interface Asker {
  readonly subset: string;
  readonly agent?: string;
}

const EVERYBODY = Symbol("everybody");

/** Who owns the objects that `within` selects: the first part whose selector matches, or else `rest`. */
interface RouteSharding<Owner> {
  readonly within: readonly LabelSelector[];
  readonly parts: readonly { readonly selector: LabelSelector; readonly owner: Owner }[];
  readonly rest: Owner;
}

/** The objects that every one of these gives to a subset: all of them if the list is empty, and none if it is false. */
export type SubsetOwnership = readonly RouteSharding<boolean>[] | false;

const RULES_BY_NAMESPACE = new WeakMap<Route, ReadonlyMap<string, readonly number[]>>();

/** The ids of the rules that hold in each namespace that the route knows. */
export function namespacesIn(route: Route): ReadonlyMap<string, readonly number[]> {
  const known =
    RULES_BY_NAMESPACE.get(route) ??
    new Map(route.namespaces.flatMap(({ rules, names }) => names.map((name) => [name, rules] as const)));
  RULES_BY_NAMESPACE.set(route, known);
  return known;
}

export function isListed(names: readonly string[] | undefined, name: string): boolean {
  return names !== undefined && (names.includes("*") || names.includes(name));
}

function covers(resources: readonly GroupResources[] | undefined, { group, resource }: Place): boolean {
  return resources?.some((some) => isListed(some.apiGroups, group) && isListed(some.resources, resource)) ?? false;
}

/** Who owns which objects of a place, or undefined if nobody owns any. */
function divide(route: Route, place: Place): RouteSharding<string | typeof EVERYBODY> | undefined {
  if (place.namespace === undefined) return { within: [], parts: [], rest: DEFAULT_SUBSET };
  const holding = namespacesIn(route).get(place.namespace);
  const applies = ({ resources }: Rule): boolean => !resources?.length || covers(resources, place);
  const limits = route.limits.filter(applies);
  if (!holding || limits.some(({ id, objectSelector }) => !objectSelector && !holding.includes(id))) return undefined;
  const within = limits.flatMap(({ objectSelector }) => objectSelector ?? []);
  if (covers(route.shared, place) && !route.claims.some(({ resources }) => covers(resources, place)))
    return { within, parts: [], rest: EVERYBODY };
  const parts = [];
  for (const { id, objectSelector, subset } of route.claims.filter(applies)) {
    if (objectSelector) parts.push({ selector: objectSelector, owner: subset });
    else if (holding.includes(id)) return { within, parts, rest: subset };
  }
  return { within, parts, rest: DEFAULT_SUBSET };
}

function ownerIn<Owner>(
  { within, parts, rest }: RouteSharding<Owner>,
  labels: StringMap | undefined,
): Owner | undefined {
  if (!within.every((selector) => matches(selector, labels))) return undefined;
  return parts.find(({ selector }) => matches(selector, labels))?.owner ?? rest;
}

function shareByRoute(route: Route, { subset, agent }: Asker, place: Place, use: "read" | "write"): SubsetOwnership {
  if (subset !== DEFAULT_SUBSET && agent !== undefined && route.defaultOnlyAgents.includes(agent)) return false;
  if (place.namespace === undefined && use === "read" && covers(route.shared, place)) return [];
  const sharding = divide(route, place);
  if (!sharding) return false;
  const isMine = (owner: string | typeof EVERYBODY): boolean => owner === subset || owner === EVERYBODY;
  const rest = isMine(sharding.rest);
  const all = sharding.parts.map(({ selector, owner }) => ({ selector, owner: isMine(owner) }));
  // Drop trailing parts that change no owner, so that editing another subset's rule is no change for this subset.
  const parts = all.slice(0, all.findLastIndex(({ owner }) => owner !== rest) + 1);
  if (parts.length === 0 && !rest) return false;
  return parts.length === 0 && sharding.within.length === 0 ? [] : [{ within: sharding.within, parts, rest }];
}

/** A namespace that was created during a hand-over has no owner under the older routes. */
function routesFor({ routes }: Ownership, { namespace }: Place): readonly Route[] {
  const first = namespace === undefined ? 0 : routes.findIndex((route) => namespacesIn(route).has(namespace));
  return first < 0 ? [] : routes.slice(first);
}

export function knows(ownership: Ownership, place: Place): boolean {
  return routesFor(ownership, place).length > 0;
}

export function shareOf(ownership: Ownership, asker: Asker, place: Place, use: "read" | "write"): SubsetOwnership {
  const routes = routesFor(ownership, place);
  const barred = use === "write" && (ownership.closed || ownership.retired.includes(place.namespace ?? ""));
  if (routes.length === 0 || barred) return false;
  const shares = routes.map((route) => shareByRoute(route, asker, place, use));
  if (shares.includes(false)) return false;
  const all = shares.flatMap((share) => share || []);
  return all.filter((sharding, i) => all.findIndex((other) => jsonEqual(other, sharding)) === i);
}

export function dependsOnLabels(share: SubsetOwnership): boolean {
  return share !== false && share.length > 0;
}

export function includes(share: SubsetOwnership, labels: StringMap | undefined): boolean {
  return share !== false && share.every((sharding) => ownerIn(sharding, labels) === true);
}

/** Whether `outer` is sure to have all of `inner`. Selectors that differ are taken to select different objects. */
export function contains(outer: SubsetOwnership, inner: SubsetOwnership): boolean {
  if (inner === false) return true;
  return outer !== false && outer.every((sharding) => inner.some((other) => jsonEqual(other, sharding)));
}

/** The subset that answers reviews of an object: the asker's own for a public one, and none for one without an owner. */
export function reviewerOf(ownership: Ownership, own: string, place: Place, labels?: StringMap): string | undefined {
  const [route] = routesFor(ownership, place);
  // An object in a namespace that is not known yet must not slip past the operator.
  if (!route) return own;
  const sharding = divide(route, place);
  const owner = sharding && ownerIn(sharding, labels);
  return owner === EVERYBODY ? own : owner;
}

/** How many namespaces the subset's rules, or for the default subset the lack of any, give it something in. */
export function namespaceCount({ limits, claims, namespaces }: Route, subset: string): number {
  const isTotal = ({ resources, objectSelector }: Rule): boolean => !resources?.length && !objectSelector;
  return namespaces
    .filter(({ rules }) => {
      if (limits.some((limit) => isTotal(limit) && !rules.includes(limit.id))) return false;
      const holding = claims.filter(({ id, objectSelector }) => objectSelector ?? rules.includes(id));
      const decider = holding.find((claim) => claim.subset === subset || isTotal(claim));
      return (decider?.subset ?? DEFAULT_SUBSET) === subset;
    })
    .reduce((sum, { names }) => sum + names.length, 0);
}
