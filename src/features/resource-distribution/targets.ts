/** Which namespaces a distribution is for. */
import { read } from "#api/metadata/reader";
import { COPY_FROM } from "#api/resource-distribution/keys";
import type { Distribution, Targets } from "#api/resource-distribution/schema";
import { templateOf } from "#api/resource-distribution/template";
import { namesIn } from "#api/resource-distribution/validate";
import { sortedSet } from "#kube/lists";
import type { KubeObject, LabelSelector } from "#kube/objects";
import { isEmptySelector, matches } from "#kube/selector";

export const SYSTEM_NAMESPACES: readonly string[] = ["kube-system", "kube-public"];

/** Unlike elsewhere in Kubernetes, an empty selector matches nothing. */
function selectorOf({ namespaceSelector }: Targets): LabelSelector | undefined {
  return namespaceSelector && !isEmptySelector(namespaceSelector) ? namespaceSelector : undefined;
}

/** The field by which it can reach namespaces that it does not name. */
export function openEndedField(targets: Targets): string | undefined {
  if (targets.allNamespaces) return "spec.targets.allNamespaces";
  return selectorOf(targets) && "spec.targets.namespaceSelector";
}

/** The namespaces that the fields ask for, sorted. Those that are included by name need not exist. */
export function selected(targets: Targets, namespaces: readonly KubeObject[]): string[] {
  const selector = targets.allNamespaces ? {} : selectorOf(targets);
  const excluded = new Set(namesIn(targets, "excludedNamespaces"));
  return sortedSet([
    ...(targets.allNamespaces ? [] : namesIn(targets, "includedNamespaces")),
    ...namespaces.filter(({ metadata }) => matches(selector, metadata.labels)).map(({ metadata }) => metadata.name),
  ]).filter((name) => !excluded.has(name));
}

export interface Reach {
  /** Sorted. */
  readonly targets: readonly string[];
  /** The targets, and the namespaces in which an object of the copies' name is left as it is. */
  readonly kept: ReadonlySet<string>;
}

/**
 * OpenKruise 1.9 makes copies in system namespaces, and something may depend on those, so they stay while they are asked
 * for. The source always stays, even if it began as a copy.
 */
export function reachOf(distribution: Distribution, namespaces: readonly KubeObject[]): Reach {
  const asked = selected(distribution.spec.targets, namespaces);
  const source = read(COPY_FROM, distribution.metadata);
  const home = source?.name === templateOf(distribution).metadata.name ? [source.namespace] : [];
  return {
    targets: asked.filter((name) => !SYSTEM_NAMESPACES.includes(name) && !home.includes(name)),
    kept: new Set([...asked, ...home]),
  };
}

/** The existing namespaces whose copies an edit deletes. */
export function dropped(next: Distribution, old: Distribution, namespaces: readonly KubeObject[]): string[] {
  const { kept } = reachOf(next, namespaces);
  const existing = new Set(namespaces.map(({ metadata }) => metadata.name));
  return reachOf(old, namespaces).targets.filter((name) => existing.has(name) && !kept.has(name));
}
