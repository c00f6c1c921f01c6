/** Admission of the pods that a WorkloadSpread steers. */
import { ANNOTATION } from "#api/keys";
import type { WorkloadSpread } from "#api/workload-spread/schema";
import { annotated, controllerOf, isSubdomain, type WholePod } from "#kube/objects";
import type { Reservation } from "#runtime/admission/reservations/reservation";
import { policiesIn, type Scope, type ScopedRule } from "#runtime/admission/scope/scope";
import type { AdmissionRequest, Verdict } from "#runtime/admission/webhook";
import type { Context, Settings } from "#runtime/context";
import { deploymentSource } from "#workload/owners/controllers";
import { placed } from "#workload/placement/placement";
import { isActive, slimPod } from "#workload/pod/pod";
import { POD_CREATE, POD_DELETE, POD_EVICT, podsOfWorkload, storedPod } from "#workload/pod/requests";
import { spreadSource } from "#workload/sources";
import { BadPatch } from "#workload/templates/strategic-merge";
import { costWithin } from "./costs.ts";
import type { SubsetMatch } from "./membership.ts";
import { isOverflow, matchOf, placementOf, spreadFinder, spreadsIn, versionOf } from "./membership.ts";
import { freePlace, likelySubset, subsetForOrdinal, takePlace } from "./places.ts";
import { targetKindOf } from "./target.ts";

const AWARD = "subset";

export const spreadIsOn = ({ gates }: Settings): boolean => gates.WorkloadSpread;

function injected(pod: WholePod, { spec }: WorkloadSpread, match: SubsetMatch): WholePod {
  const at = spec.subsets.findIndex(({ name }) => name === match.subset);
  const subset = spec.subsets[at];
  if (!subset) return annotated(pod, { [ANNOTATION.overflow]: "true" });
  const moved = placed(pod, placementOf(subset));
  // After a change of priority class, remove the resolved fields, so that the server resolves the new class.
  const reclassed = moved.spec.priorityClassName !== pod.spec.priorityClassName;
  const unresolved = reclassed ? { priority: undefined, preemptionPolicy: undefined } : {};
  return annotated(
    { ...moved, spec: { ...moved.spec, ...unresolved } },
    {
      [ANNOTATION.matchedSpread]: JSON.stringify(match),
      [ANNOTATION.overflow]: undefined,
      ...(targetKindOf(spec.targetRef)?.costed && {
        [ANNOTATION.deletionCost]: String(costWithin(at, spec.subsets.length)),
        [ANNOTATION.deletionCostBy]: match.name,
      }),
    },
  );
}

function reviewCreation({ object, namespace, uid }: AdmissionRequest, context: Context): Verdict {
  const pod = object as WholePod;
  const spread = spreadFinder(namespace, context)(pod);
  if (!spread || matchOf(pod)?.name === spread.metadata.name || isOverflow(pod)) return {};
  const { name } = spread.metadata;
  const version = versionOf(spread, pod, context);
  const ordinal = targetKindOf(spread.spec.targetRef)?.byOrdinal && Number(/-(\d+)$/.exec(pod.metadata.name)?.[1]);
  const subset =
    context.awards?.[AWARD] ??
    (ordinal === undefined ? likelySubset(spread, version) : subsetForOrdinal(spread, ordinal));
  const known = spread.spec.subsets.find((each) => each.name === subset);
  // The pod was given a subset that the cached WorkloadSpread lacks, so the cache is out of date.
  if (subset && !known) context.view.relist(spreadSource, namespace);
  const reservation: Reservation<WorkloadSpread> = {
    source: spreadSource,
    address: { namespace, name },
    // The key belongs to this request alone. If its place were kept, a retry would take a second one, and might
    // overflow.
    solitary: pod.metadata.name ? undefined : true,
    assumes: { name: AWARD, award: subset },
    decide:
      ordinal === undefined
        ? takePlace(version, pod.metadata.name || uid)
        : (live) => ({ award: subsetForOrdinal(live, ordinal) }),
  };
  try {
    const keyed = !pod.metadata.name && known?.maxReplicas !== undefined;
    return {
      object: injected(pod, spread, { name, subset, uid: keyed ? uid : undefined }),
      reservations: [reservation],
    };
  } catch (error) {
    if (!(error instanceof BadPatch)) throw error;
    const message = `cannot apply the patch of subset ${subset} of WorkloadSpread ${name}: ${error.message}`;
    return { refusal: { code: 500, reason: "InternalError", message } };
  }
}

function countsPlaces({ spec }: WorkloadSpread): boolean {
  return !targetKindOf(spec.targetRef)?.byOrdinal && spec.subsets.some(({ maxReplicas }) => maxReplicas !== undefined);
}

function reviewDeletion(request: AdmissionRequest, context: Context): Verdict {
  const spreads = spreadsIn(context.view, request.namespace).filter(countsPlaces);
  const pod = spreads.length > 0 ? storedPod(request, context.view) : undefined;
  const match = pod && controllerOf(pod) && isActive(slimPod(pod)) ? matchOf(pod) : undefined;
  const spread = spreads.find(({ metadata }) => metadata.name === match?.name);
  const limit = spread?.spec.subsets.find(({ name }) => name === match?.subset)?.maxReplicas;
  if (!pod || !match || !spread || limit === undefined) return {};
  return { reservations: [freePlace(pod, match, versionOf(spread, pod, context))] };
}

function scopesOf({ metadata, spec }: WorkloadSpread, { view }: Context, pod: "object" | "oldObject"): Scope[] {
  const { namespace = "" } = metadata;
  if (!isSubdomain(spec.targetRef.name)) return [];
  const scopes = targetKindOf(spec.targetRef) ? podsOfWorkload(view, namespace, spec.targetRef, pod) : [{}];
  return scopes.map((scope) => ({ ...scope, namespaces: [namespace] }));
}

export const spreadRule: ScopedRule = {
  requests: [POD_CREATE],
  enabled: spreadIsOn,
  policies: policiesIn(spreadSource, (spread, context) => scopesOf(spread, context, "object"), [deploymentSource]),
  review: reviewCreation,
};

export const spreadDeletionRule: ScopedRule = {
  requests: [POD_DELETE, POD_EVICT],
  enabled: spreadIsOn,
  policies: policiesIn(
    spreadSource,
    (spread, context) => (countsPlaces(spread) ? scopesOf(spread, context, "oldObject") : []),
    [deploymentSource],
  ),
  review: reviewDeletion,
};
