/** The objects on which another one's progress depends. */

import type { Budget } from "../../api/budget/schema.ts";
import { type BatchRelease, targetOf } from "../../api/rollout/batch-release.ts";
import { ROLLOUTS } from "../../api/rollout/kind.ts";
import type { Rollout } from "../../api/rollout/schema.ts";
import { JOBS } from "../../features/cron-job/children.ts";
import { isInRelease } from "../../features/rollout/markers.ts";
import { rolloutOf } from "../../features/rollout/sources.ts";
import { podsListing } from "../../features/sidecarset/selection.ts";
import { controllerOf, entry } from "../../kube/meta.ts";
import { apiVersionOf, DAEMON_SETS, DEPLOYMENTS, type Resource, STATEFUL_SETS } from "../../kube/resource.ts";
import type { KubeObject } from "../../kube/types.ts";
import type { Refusal } from "../../runtime/admission/reservations/reservation.ts";
import type { Context } from "../../runtime/feature.ts";
import { byOwnerUid, type Source, source } from "../../runtime/source.ts";
import type { View } from "../../runtime/view.ts";
import { coverageOf } from "../../workload/budget/coverage.ts";
import { groupOf, podsControlledBy, type Reference } from "../../workload/owners/controllers.ts";
import { type Pod, podSource } from "../../workload/pod/pod.ts";
import { KINDS } from "../catalog.ts";
import type { Subject } from "./cause.ts";

const SOURCES: readonly Source[] = [
  ...KINDS.map(({ resource }) => resource),
  DEPLOYMENTS,
  STATEFUL_SETS,
  DAEMON_SETS,
  JOBS,
].map((resource) => source(resource as Resource<KubeObject>));

const CHILD_KINDS: Readonly<Record<string, readonly string[]>> = {
  AdvancedCronJob: ["Job", "BroadcastJob", "ImageListPullJob"],
  ImageListPullJob: ["ImagePullJob"],
  UnitedDeployment: ["CloneSet", "Deployment", "StatefulSet"],
};

export function lookUpSubject(view: View, namespace: string | undefined, reference: Reference | undefined): Subject[] {
  const found = SOURCES.find(
    ({ resource }) => resource.kind === reference?.kind && resource.group === groupOf(reference),
  );
  const object =
    found && view.get(found, { namespace: found.resource.namespaced ? namespace : undefined, name: reference?.name });
  return object ? [{ resource: found.resource, object }] : [];
}

export function subjectNamed(
  view: View,
  kind: string,
  namespace: string | undefined,
  name: string | undefined,
): Subject[] {
  const resource = SOURCES.find((each) => each.resource.kind === kind)?.resource;
  return resource && name ? lookUpSubject(view, namespace, { apiVersion: apiVersionOf(resource), kind, name }) : [];
}

export function ownerOf(view: View, object: KubeObject): Subject[] {
  return lookUpSubject(view, object.metadata.namespace, controllerOf(object));
}

export function dependenciesOf(subject: Subject, context: Context): Subject[] {
  const { view } = context;
  const { resource, object } = subject;
  const { namespace, name, uid } = object.metadata;
  if (resource.kind === "Rollout")
    return [
      ...lookUpSubject(view, namespace, (object as Rollout).spec?.workloadRef),
      ...subjectNamed(view, "BatchRelease", namespace, name),
    ];
  if (resource.kind === "BatchRelease") return lookUpSubject(view, namespace, targetOf(object as BatchRelease));
  const rollout = isInRelease(object) ? rolloutOf(resource, object.metadata, view) : undefined;
  const children = SOURCES.filter((each) => entry(CHILD_KINDS, resource.kind)?.includes(each.resource.kind)).flatMap(
    (each) => view.find(each, byOwnerUid, uid).map((child) => ({ resource: each.resource, object: child })),
  );
  return [...(rollout ? [{ resource: ROLLOUTS, object: rollout }] : []), ...children];
}

export function podsOf({ resource, object }: Subject, { view }: Context): readonly Pod[] {
  const { namespace, name, uid } = object.metadata;
  if (resource.kind === "SidecarSet") return podsListing(name, view);
  if (resource.kind === "PodUnavailableBudget") return coverageOf(view, object as Budget).pods;
  const { targetRef, podName } =
    (object as { readonly spec?: { readonly targetRef?: Reference; readonly podName?: string } }).spec ?? {};
  if (podName) return [view.get(podSource, { namespace, name: podName }) ?? []].flat();
  return resource.namespaced
    ? podsControlledBy(
        view,
        namespace,
        targetRef ?? { apiVersion: apiVersionOf(resource), kind: resource.kind, name, uid },
      )
    : [];
}

/** The policy that a refusal names. `namespace` is that of the refused request. */
export function refuserIn(view: View, namespace: string | undefined, refusal: Refusal | undefined): Subject[] {
  const { group, kind, name } = refusal?.details ?? {};
  // An invalid object is named in the same place.
  const isPolicy = name && refusal?.code !== 422;
  return isPolicy ? lookUpSubject(view, namespace, { apiVersion: group, kind, name }) : [];
}
