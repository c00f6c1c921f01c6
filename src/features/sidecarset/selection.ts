/** Which sets select which pods. */
import { LABEL } from "#api/keys";
import { SIDECARSETS, type SidecarSet } from "#api/sidecarset/schema";
import { baseOf } from "#api/sidecarset/settings";
import { compareText } from "#kube/json";
import type { KubeObject, StringMap } from "#kube/objects";
import { NAMESPACES } from "#kube/resource";
import { matches, requirementsOf } from "#kube/selector";
import { type Index, readLive, source, type View } from "#runtime/view";
import { isActive, type Pod, podSource } from "#workload/pod/pod";
import { injectedSets } from "#workload/pod/sidecars";
import { namespaceSource } from "#workload/sources";

export const sidecarSetSource = source(SIDECARSETS);

const ANY_POD = "*";

/** By one label that its pods must have, so that admitting a pod does not cost a look at every set. */
const byRequiredLabel: Index<SidecarSet> = ({ spec }) => {
  if (!spec?.selector) return [];
  const pivot = requirementsOf(spec.selector).find(({ operator }) => operator === "In");
  return pivot?.values?.map((value) => `${pivot.key}=${value}`) ?? [ANY_POD];
};

const byInjectedSet: Index<Pod> = injectedSets;
const byLabelledNamespaces: Index<SidecarSet> = (set) => (readsNamespaceLabels(set) ? [ANY_POD] : []);

function namespaceKeys({ spec }: SidecarSet): string[] {
  return requirementsOf(spec?.namespaceSelector ?? {}).map(({ key }) => key);
}

function readsNamespaceLabels(set: SidecarSet): boolean {
  return namespaceKeys(set).some((key) => key !== LABEL.namespaceName);
}

export function setsReadingNamespaceLabels(view: View): readonly SidecarSet[] {
  return view.find(sidecarSetSource, byLabelledNamespaces, ANY_POD);
}

/** `namespace` is needed only by a set that reads more than the name, which old servers do not label. */
function fits({ spec }: SidecarSet, name: string, namespace?: KubeObject): boolean {
  return matches(spec.namespaceSelector ?? {}, { ...namespace?.metadata.labels, [LABEL.namespaceName]: name });
}

function fitsCached(set: SidecarSet, name: string, view: View): boolean {
  if (!readsNamespaceLabels(set)) return fits(set, name);
  const namespace = view.get(namespaceSource, { name });
  return namespace !== undefined && fits(set, name, namespace);
}

/** A pod cannot get a sidecar later, so if the cached namespace does not match, the live one is checked. */
function fitsNow(set: SidecarSet, name: string, view: View): boolean {
  if (fitsCached(set, name, view)) return true;
  if (!readsNamespaceLabels(set)) return false;
  const namespace = readLive(view, NAMESPACES, { name });
  if (!namespace)
    throw new Error(`namespace ${name} is not found, and SidecarSet ${set.metadata.name} needs its labels`);
  return fits(set, name, namespace);
}

/** The sets that a new pod gets, in the order of their containers. */
export function setsForNewPod(namespace: string, labels: StringMap | undefined, view: View): SidecarSet[] {
  const terms = [ANY_POD, ...Object.entries(labels ?? {}).map(([key, value]) => `${key}=${value}`)];
  const sets = terms
    .flatMap((term) => view.find(sidecarSetSource, byRequiredLabel, term))
    .filter((set) => !set.spec.injectionStrategy?.paused && matches(set.spec.selector, labels))
    .filter((set) => fitsNow(set, namespace, view));
  const replaced = new Set(sets.map(baseOf));
  const namesIt = (set: SidecarSet): number => Number(namespaceKeys(set).includes(LABEL.namespaceName));
  return sets
    .filter(({ metadata }) => !replaced.has(metadata.name))
    .sort((a, b) => namesIt(b) - namesIt(a) || compareText(a.metadata.name, b.metadata.name));
}

/** The active pods that list a set as injected. */
export function podsListing(set: string, view: View): Pod[] {
  return view.find(podSource, byInjectedSet, set).filter(isActive);
}

export function selects(set: SidecarSet, { metadata }: Pod, view: View): boolean {
  return matches(set.spec.selector, metadata.labels) && fitsCached(set, metadata.namespace ?? "", view);
}
