/** What the commands know about SidecarSets. Most of it is why a pod has each set's sidecars, or lacks them. */
import { SIDECARSETS, type SidecarSet } from "#api/sidecarset/schema";
import { baseOf, LISTS, namesInPod } from "#api/sidecarset/settings";
import type { WholePod } from "#kube/objects";
import { matches, selectorText } from "#kube/selector";
import { exemptNamespaces } from "#runtime/admission/scope/reconciler";
import type { Context } from "#runtime/context";
import { isActive, type Pod, podSource, slimPod } from "#workload/pod/pod";
import { injectedSets } from "#workload/pod/sidecars";
import type { Inspector, PodFacts } from "#workload/status/inspector";
import type { Omission } from "#workload/status/omission";
import { sidecarSetViewer } from "./overview.ts";
import { podsListing, selects, setsForNewPod, sidecarSetSource } from "./selection.ts";

function absence(set: SidecarSet, pod: Pod, context: Context): string {
  const { metadata, spec } = set;
  const { namespace = "", labels, creationTimestamp } = pod.metadata;
  if (!matches(spec.selector, labels))
    return `its selector ${selectorText(spec.selector ?? {})} does not match the pod`;
  if (!selects(set, pod, context.view))
    return `its namespaceSelector ${selectorText(spec.namespaceSelector ?? {})} does not match ${namespace}`;
  if (exemptNamespaces(context).includes(namespace)) return `the namespace ${namespace} is exempt`;
  if (!context.gates.PodWebhook) return "the PodWebhook gate is off";
  if (spec.injectionStrategy?.paused) return "its injection is paused";
  const canary = setsForNewPod(namespace, labels, context.view).find((other) => baseOf(other) === metadata.name);
  if (canary) return `the canary ${canary.metadata.name} takes its place`;
  const then =
    creationTimestamp <= metadata.creationTimestamp
      ? "the pod is older than the set"
      : "it did not apply when the pod was created";
  return `${then}; a new pod would get its sidecars`;
}

function explainSidecars(pod: Pod, context: Context): PodFacts["sidecars"] {
  const [sets, injected] = [context.view.all(sidecarSetSource).filter(({ spec }) => spec), injectedSets(pod)];
  const present = injected.map((name) => {
    const set = sets.find(({ metadata }) => metadata.name === name);
    const selected =
      set && selects(set, pod, context.view) && `its selector ${selectorText(set.spec.selector ?? {})} matches the pod`;
    return {
      set: name,
      injected: true,
      why: selected || `it selected the pod at creation, and ${set ? "no longer does" : "has been deleted"}`,
    };
  });
  const absent = sets.filter(({ metadata }) => !injected.includes(metadata.name));
  return [
    ...present,
    ...absent.map((set) => ({ set: set.metadata.name, injected: false, why: absence(set, pod, context) })),
  ];
}

/** A pod may have the containers from a canary that has since been deleted, or from its own template. */
function hasSidecarsOf({ metadata, spec }: SidecarSet, pod: WholePod): boolean {
  const names = LISTS.flatMap((list) => spec[list] ?? []).flatMap(namesInPod);
  const present = LISTS.flatMap((list) => pod.spec[list] ?? []).map(({ name }) => name);
  return (
    injectedSets(pod).includes(metadata.name) || (names.length > 0 && names.every((name) => present.includes(name)))
  );
}

function audit(pod: WholePod, { view }: Context): Omission[] {
  const { namespace = "", labels, creationTimestamp } = pod.metadata;
  return setsForNewPod(namespace, labels, view).flatMap((chosen) => {
    const name = creationTimestamp <= chosen.metadata.creationTimestamp ? baseOf(chosen) : undefined;
    // A pod that is older than a canary was the business of its base.
    const base = name ? view.get(sidecarSetSource, { name }) : undefined;
    const set = base?.spec && !base.spec.injectionStrategy?.paused && selects(base, slimPod(pod), view) ? base : chosen;
    if (hasSidecarsOf(set, pod)) return [];
    const { selector, namespaceSelector } = set.spec;
    const policy = { resource: SIDECARSETS, object: set, selector, namespaceSelector };
    return [{ lacks: `the sidecars of SidecarSet ${set.metadata.name}`, policy }];
  });
}

export const sidecarSetInspector: Inspector<SidecarSet> = {
  resource: SIDECARSETS,
  viewer: sidecarSetViewer,
  listing: { source: sidecarSetSource },
  podsOf: ({ metadata }, view) => podsListing(metadata.name, view),
  updateProgress: ({ spec, status }) => ({
    total: status?.matchedPods ?? 0,
    updated: status?.updatedPods ?? 0,
    onDelete: spec?.updateStrategy?.type === "NotUpdate",
  }),
  aboutPod(pod, context, hidden) {
    const sidecars = explainSidecars(pod, context);
    // If the user may not list SidecarSets, do not report the set as deleted.
    const why = "it selected the pod at creation, and you may not read it";
    return { sidecars: hidden ? sidecars.map((each) => ({ ...each, why })) : sidecars };
  },
  audit,
  updates: "others' pods",
  injectsInto: (set, view) => view.all(podSource).filter((pod) => isActive(pod) && selects(set, pod, view)),
  assumes: { gates: "SidecarSetPatchPodMetadataDefaultsAllowed=true" },
};
