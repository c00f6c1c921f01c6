/** The objects on which another one's progress depends. */
import { controllerOf, type KubeObject } from "#kube/objects";
import { JOBS, type Resource } from "#kube/resource";
import type { Refusal } from "#runtime/admission/reservations/reservation";
import type { Subject } from "#runtime/telemetry/events";
import { byOwnerUid, type Source, type View } from "#runtime/view";
import { groupOf, podsControlledBy, type Reference, referenceTo } from "#workload/owners/controllers";
import type { Pod } from "#workload/pod/pod";
import { listedSourceOf } from "#workload/status/listing";
import { inspectorOf, KINDS, NATIVE_WORKLOADS, RELEASE_KINDS } from "../catalog.ts";

/** Whole objects, where the features' own sources may be slim or filtered. */
const SOURCES: readonly Source[] = [...[...KINDS, ...NATIVE_WORKLOADS].map(({ resource }) => resource), JOBS].map(
  (resource) => listedSourceOf(resource as Resource<KubeObject>),
);

function sourceFor(reference: Reference | undefined): Source | undefined {
  return SOURCES.find(({ resource }) => resource.kind === reference?.kind && resource.group === groupOf(reference));
}

export function lookUpSubject(view: View, namespace: string | undefined, reference: Reference | undefined): Subject[] {
  const found = sourceFor(reference);
  const object =
    found && view.get(found, { namespace: found.resource.namespaced ? namespace : undefined, name: reference?.name });
  return object ? [{ resource: found.resource, object }] : [];
}

export function ownerOf(view: View, object: KubeObject): Subject[] {
  return lookUpSubject(view, object.metadata.namespace, controllerOf(object));
}

/** The policies that hold this workload in a release. */
export function releasesOf(subject: Subject, view: View): Subject[] {
  return RELEASE_KINDS.filter((kind) => kind.isHeld(subject.object)).flatMap((kind) => {
    const object = kind.policyFor(subject, view);
    return object ? [{ resource: kind.resource, object }] : [];
  });
}

export function dependenciesOf(subject: Subject, view: View): Subject[] {
  const { namespace, uid } = subject.object.metadata;
  const children = (inspectorOf(subject.resource).children?.(subject.object) ?? []).flatMap((reference) => {
    const owned = reference?.name === undefined && sourceFor(reference);
    return owned
      ? view.find(owned, byOwnerUid, uid).map((object) => ({ resource: owned.resource, object }))
      : lookUpSubject(view, namespace, reference);
  });
  return [...releasesOf(subject, view), ...children];
}

export function podsOf({ resource, object }: Subject, view: View): readonly Pod[] {
  const { metadata } = object;
  const own = inspectorOf(resource).podsOf?.(object, view);
  return (
    own ?? (resource.namespaced ? podsControlledBy(view, metadata.namespace, referenceTo(resource, metadata)) : [])
  );
}

/** The policy that a refusal names. `namespace` is that of the refused request. */
export function refuserIn(view: View, namespace: string | undefined, refusal: Refusal | undefined): Subject[] {
  const { group, kind, name } = refusal?.details ?? {};
  // An invalid object is named in `details` too, so check that this is a policy.
  const isPolicy = name && refusal?.code !== 422;
  return isPolicy ? lookUpSubject(view, namespace, { apiVersion: group, kind, name }) : [];
}
