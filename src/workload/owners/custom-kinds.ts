/** The custom kinds of workload that an administrator lists for a feature, in the ConfigMap `kruise-configuration`. */
import { list, object, optional, text } from "#api/schema";
import { shapeProblems } from "#api/schema-check";
import { isList, isObject, parseUserJson } from "#kube/json";
import { describeProblem } from "#kube/problem";
import { CONFIG_MAPS } from "#kube/resource";
import type { Context } from "#runtime/context";
import type { Followed } from "#runtime/plan";
import { readLive } from "#runtime/view";
import { groupOf, type Reference } from "./controllers.ts";

export const CONFIGURATION = "kruise-configuration";

export const KIND_FIELDS = { group: optional(text()), kind: text() };

export interface ListedKind {
  readonly group?: string;
  readonly kind: string;
}

/** One feature's list. `entry` is the schema of an item, with its keys in lower case. */
export interface KindList<Entry extends ListedKind> {
  readonly key: string;
  readonly entry: Parameters<typeof list>[1];
  /** Never set: it carries the type. */
  readonly item?: Entry;
}

/** Lowers the case of keys, since a list accepts any. */
function lowerKeys(value: unknown): unknown {
  if (isList(value)) return value.map(lowerKeys);
  if (!isObject(value)) return value ?? undefined;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key.toLowerCase(), lowerKeys(item)]));
}

export function isOfKind(reference: Reference, { group = "", kind }: ListedKind): boolean {
  return reference.kind === kind && groupOf(reference) === group;
}

export function configurationOf({ namespace }: Context): Followed {
  return { resource: CONFIG_MAPS, namespace, name: CONFIGURATION };
}

const whereIs = (key: string, { namespace }: Context): string => `${key} in ConfigMap ${namespace}/${CONFIGURATION}`;

/** The entries as the server has them now, or why they cannot be read. */
export function listedKinds<Entry extends ListedKind>(
  { key, entry }: KindList<Entry>,
  context: Context,
): readonly Entry[] | string {
  const written = readLive(context.view, CONFIG_MAPS, configurationOf(context))?.data?.[key];
  const value = lowerKeys(parseUserJson(written || "{}"));
  const [problem] = shapeProblems(object("", { workloads: optional(list("", entry)) }), value, key);
  return problem
    ? `${whereIs(key, context)} is malformed: ${value === undefined ? "it is not JSON" : describeProblem(problem)}`
    : ((value as { readonly workloads?: readonly Entry[] }).workloads ?? []);
}

/** The kind's entry, or why there is none. */
export function listedKind<Entry extends ListedKind>(
  kinds: KindList<Entry>,
  reference: Reference,
  context: Context,
): Entry | string {
  const all = listedKinds(kinds, context);
  if (typeof all === "string") return all;
  return (
    all.find((each) => isOfKind(reference, each)) ??
    `${reference.kind} of group "${groupOf(reference)}" is neither a built-in target nor listed in ${whereIs(kinds.key, context)}`
  );
}
