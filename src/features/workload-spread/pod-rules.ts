/** Admission of the pods that a WorkloadSpread steers. */
import { ANNOTATION } from "#api/keys";
import type { SubsetMatch } from "#api/metadata/pod";
import type { WorkloadSpread } from "#api/workload-spread/schema";
import { annotated, controllerOf, isSubdomain, type WholePod } from "#kube/objects";
import type { Reservation } from "#runtime/admission/reservations/reservation";
import { policiesIn, type Scope, type ScopedRule } from "#runtime/admission/scope/scope";
import type { AdmissionRequest, Verdict } from "#runtime/admission/webhook";
import type { Context, Settings } from "#runtime/context";
import { deploymentSource } from "#workload/owners/controllers";
import { placed } from "#workload/placement/placement";
import { isOverflow, matchOf, surgeOf } from "#workload/placement/spread";
import { isActive, slimPod } from "#workload/pod/pod";
import { POD_CREATE, POD_DELETE, POD_EVICT, podsOfWorkload, storedPod } from "#workload/pod/requests";
import { spreadSource } from "#workload/sources";
import { BadPatch } from "#workload/templates/strategic-merge";
import { isCosted } from "./costs.ts";
import { ANY_VERSION, placementOf, spreadFinder, spreadsIn, versionOf } from "./membership.ts";
import { freePlace, subsetForOrdinal } from "./places.ts";
import { awardOf, likelyPlace, placeIn, takePlace } from "./take-place.ts";
import { targetKindOf } from "./target.ts";

const AWARD = "subset";

export const spreadIsOn = ({ gates }: Settings): boolean => gates.WorkloadSpread;

function injected(pod: WholePod, spread: WorkloadSpread, match: Partial<SubsetMatch>, cost?: number): WholePod {
  const subset = spread.spec.subsets.find(({ name }) => name === match.subset);
  if (!subset) return annotated(pod, { [ANNOTATION.overflow]: "true", [ANNOTATION.spreadSurge]: undefined });
  const moved = placed(pod, placementOf(subset));
  // After a change of priority class, remove the resolved fields, so that the server resolves the new class.
  const reclassed = moved.spec.priorityClassName !== pod.spec.priorityClassName;
  const unresolved = reclassed ? { priority: undefined, preemptionPolicy: undefined } : {};
  return annotated(
    { ...moved, spec: { ...moved.spec, ...unresolved } },
    {
      [ANNOTATION.matchedSpread]: JSON.stringify(match),
      [ANNOTATION.overflow]: undefined,
      [ANNOTATION.spreadSurge]: undefined,
      ...(isCosted(spread, pod) && {
        [ANNOTATION.deletionCost]: String(cost),
        [ANNOTATION.deletionCostBy]: match.name,
      }),
    },
  );
}

function reviewCreation({ object, namespace, uid, dryRun = false }: AdmissionRequest, context: Context): Verdict {
  const pod = object as WholePod;
  const spread = spreadFinder(namespace, context)(pod);
  if (!spread || matchOf(pod)?.name === spread.metadata.name || isOverflow(pod)) return {};
  const { name } = spread.metadata;
  const version = versionOf(spread, pod, context);
  const ordinal = targetKindOf(spread.spec.targetRef)?.byOrdinal && Number(/-(\d+)$/.exec(pod.metadata.name)?.[1]);
  const likely = ordinal === undefined ? likelyPlace(spread, version) : { subset: subsetForOrdinal(spread, ordinal) };
  const award = context.awards?.[AWARD] ?? awardOf(likely);
  const { subset, cost } = placeIn(award);
  // Where each version has the full limits, a surge needs no further room.
  const surge = version === ANY_VERSION ? surgeOf(pod) : new Map<string, number>();
  const known = spread.spec.subsets.find((each) => each.name === subset);
  // The pod was given a subset that the cached WorkloadSpread lacks, so the cache is out of date.
  if (subset && !known) context.view.relist(spreadSource, namespace);
  const reservation: Reservation<WorkloadSpread> = {
    source: spreadSource,
    address: { namespace, name },
    // The key belongs to this request alone. If its place were kept, a retry would take a second one, and might
    // overflow.
    solitary: pod.metadata.name ? undefined : true,
    assumes: { name: AWARD, award },
    decide:
      ordinal === undefined
        ? takePlace({ version, key: pod.metadata.name || uid, surge, dryRun })
        : (live) => ({ award: awardOf({ subset: subsetForOrdinal(live, ordinal) }) }),
  };
  try {
    const keyed = !pod.metadata.name && known?.maxReplicas !== undefined;
    return {
      object: injected(pod, spread, { name, subset, uid: keyed ? uid : undefined }, cost),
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
