/** Which WorkloadSpread a pod belongs to, in which subset, and of which version. */
import { LABEL } from "#api/keys";
import type { Subset, WorkloadSpread } from "#api/workload-spread/schema";
import { byAge, controllerOf, type DraftMeta } from "#kube/objects";
import { matches } from "#kube/selector";
import type { Context, Flag, Settings } from "#runtime/context";
import { byNamespace, type View } from "#runtime/view";
import { replicaSetSource } from "#workload/native/deployment";
import type { Reference } from "#workload/owners/controllers";
import { deploymentSource, podsControlledBy, referenceKey, sourceOf } from "#workload/owners/controllers";
import { isOfKind } from "#workload/owners/custom-kinds";
import type { Placement } from "#workload/placement/placement";
import { matchOf } from "#workload/placement/spread";
import { type Pod, podSource } from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";
import { spreadSource } from "#workload/sources";
import { readWorkload, targetKindOf } from "./target.ts";
import { whitelisted } from "./whitelist.ts";

export const ANY_VERSION = "versionIgnored";
/** Owner references can form a ring. */
const LONGEST_CHAIN = 8;

export const VERSIONED_KINDS: Flag = {
  name: "ws-enabled-versioned-status",
  description: "kinds, separated by commas, in which each version of the pods gets a WorkloadSpread's full limits",
  default: "deployment,replicaset",
};

type Draft = { readonly metadata: DraftMeta };

export function placementOf({ requiredNodeSelector, preferredNodeSelector, tolerations, patch }: Subset): Placement {
  return { required: requiredNodeSelector, preferred: preferredNodeSelector, tolerations, patch };
}

export function versionOf({ spec }: WorkloadSpread, pod: Draft, { flags }: Settings): string {
  const kinds = String(flags[VERSIONED_KINDS.name] ?? VERSIONED_KINDS.default)
    .toLowerCase()
    .split(/\s*,\s*/);
  if (![spec.targetRef, controllerOf(pod)].some((it) => it && kinds.includes(it.kind.toLowerCase())))
    return ANY_VERSION;
  return labelledVersion(pod);
}

function labelledVersion({ metadata: { labels = {} } }: Draft): string {
  return labels[LABEL.templateHash] || hashOf(labels[LABEL.revision] ?? "") || ANY_VERSION;
}

export function isOfVersion(pod: Draft, version: string): boolean {
  return version === ANY_VERSION || labelledVersion(pod) === version;
}

/** Oldest first. The schema lets one have no spec, and such a one is left out. */
export function spreadsIn(view: View, namespace: string | undefined): WorkloadSpread[] {
  return view
    .find(spreadSource, byNamespace, namespace ?? "")
    .filter(({ spec }) => spec?.subsets)
    .sort(byAge);
}

/** A ReplicaSet creates pods before a watch has shown it, or shown that a Deployment adopted it. */
function controllerAbove(view: View, namespace: string | undefined, owner: Reference): Reference | undefined {
  const cached =
    sourceOf(owner) === replicaSetSource ? view.get(replicaSetSource, { namespace, name: owner.name }) : undefined;
  const known = cached && cached.metadata.uid === owner.uid ? controllerOf(cached) : undefined;
  const live = known ? undefined : readWorkload(view, namespace, owner);
  return known ?? (live && controllerOf(live));
}

/** How many owners lie between this one and the target, or undefined if the chain does not reach it. */
function distance(
  { metadata: { namespace }, spec: { targetRef } }: WorkloadSpread,
  from: Reference,
  context: Context,
): number | undefined {
  const custom = targetKindOf(targetRef) ? undefined : whitelisted(targetRef, context);
  if (typeof custom === "string") return undefined;
  const leadsOn = (owner: Reference): boolean =>
    custom
      ? !!targetKindOf(owner) || !!custom.subresources?.some((kind) => isOfKind(owner, kind))
      : sourceOf(targetRef) === deploymentSource && sourceOf(owner) === replicaSetSource;
  let owner: Reference | undefined = from;
  for (let steps = 0; owner && steps < LONGEST_CHAIN; steps++) {
    if (referenceKey(namespace, owner) === referenceKey(namespace, targetRef)) return steps;
    owner = leadsOn(owner) ? controllerAbove(context.view, namespace, owner) : undefined;
  }
  return undefined;
}

/** Finds the WorkloadSpread of each pod in a namespace. If several reach a pod, the one nearest to it has it. */
export function spreadFinder(
  namespace: string | undefined,
  context: Context,
): (pod: Draft) => WorkloadSpread | undefined {
  const spreads = spreadsIn(context.view, namespace);
  const byOwner = new Map<string, readonly WorkloadSpread[]>();
  const reaching = (owner: Reference): WorkloadSpread[] =>
    spreads
      .map((spread) => ({ spread, steps: distance(spread, owner, context) ?? LONGEST_CHAIN }))
      .filter(({ steps }) => steps < LONGEST_CHAIN)
      .sort((a, b) => a.steps - b.steps)
      .map(({ spread }) => spread);
  return (pod) => {
    const owner = controllerOf(pod);
    if (!owner) return undefined;
    const found = byOwner.get(owner.uid) ?? reaching(owner);
    byOwner.set(owner.uid, found);
    // A subset's patch may have changed the labels that the filter went by.
    return found.find(
      ({ metadata, spec }) =>
        matches(spec.targetFilter?.selector ?? {}, pod.metadata.labels) || matchOf(pod)?.name === metadata.name,
    );
  };
}

/** Terminating and finished ones are included. */
function podsOf(spread: WorkloadSpread, context: Context): Pod[] {
  const { namespace, uid } = spread.metadata;
  const { targetRef } = spread.spec;
  const candidates = targetKindOf(targetRef)
    ? podsControlledBy(context.view, namespace, targetRef)
    : context.view.find(podSource, byNamespace, namespace ?? "");
  const spreadOf = spreadFinder(namespace, context);
  return candidates.filter((pod) => spreadOf(pod)?.metadata.uid === uid);
}

/** The position of a pod that is in no subset. */
export const UNASSIGNED = -1;

export interface SpreadPod {
  readonly pod: Pod;
  readonly version: string;
  /** Its subset's position in the spec. */
  readonly at: number;
  /** Admission or adoption has given it a subset, which may have been removed since. */
  readonly matched: boolean;
  /** Its key in `creatingPods`, while it was being admitted. */
  readonly key: string;
}

export function membersOf(spread: WorkloadSpread, context: Context): SpreadPod[] {
  return podsOf(spread, context).map((pod) => {
    const found = matchOf(pod);
    const match = found?.name === spread.metadata.name ? found : undefined;
    return {
      pod,
      version: versionOf(spread, pod, context),
      at: spread.spec.subsets.findIndex(({ name }) => name === match?.subset),
      matched: match !== undefined,
      key: match?.uid ?? pod.metadata.name,
    };
  });
}
