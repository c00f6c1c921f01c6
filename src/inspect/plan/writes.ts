/** What the API server and the garbage collector would make of a controller's write, applied to the copy. */
import { randomUUID } from "node:crypto";
import { jsonCopy, jsonEqual } from "#kube/json";
import { type KubeObject, timestamp } from "#kube/objects";
import { mergePatch } from "#kube/patch";
import { apiVersionOf, CLAIMS, PODS, type Resource, sameResource } from "#kube/resource";
import type { Create, Patch, Write } from "#runtime/actions";
import type { Refusal } from "#runtime/admission/reservations/reservation";
import { byOwnerUid } from "#runtime/view";
import { podsControlledBy, referenceTo, sourceOf } from "#workload/owners/controllers";
import { claimSource } from "#workload/sources";
import { strategicMerge } from "#workload/templates/strategic-merge";
import { admit, requestFor } from "../cluster/admit.ts";
import type { ClusterCopy } from "../cluster/cluster-copy.ts";

type WithSpec = KubeObject & { readonly spec?: unknown };

async function vanish(cluster: ClusterCopy, resource: Resource, { metadata }: KubeObject): Promise<void> {
  const reference = referenceTo(resource, metadata);
  // The garbage collector takes a workload's pods with it.
  const pods = sourceOf(reference)
    ? await cluster.decide(({ view }) => podsControlledBy(view, metadata.namespace, reference))
    : [];
  cluster.put(resource, metadata, undefined);
  for (const pod of pods) await vanish(cluster, PODS, pod);
  if (!sameResource(resource, PODS)) return;
  for (const claim of await cluster.decide(({ view }) => view.find(claimSource, byOwnerUid, metadata.uid)))
    if (claim.metadata.ownerReferences?.length === 1) cluster.put(CLAIMS, claim.metadata, undefined);
}

export async function replace(cluster: ClusterCopy, resource: Resource, old: WithSpec, next: WithSpec): Promise<void> {
  const { metadata } = next;
  if (metadata.deletionTimestamp && !metadata.finalizers?.length) return vanish(cluster, resource, old);
  if (jsonEqual(old, next)) return;
  const generation = (old.metadata.generation ?? 1) + Number(!jsonEqual(old.spec, next.spec));
  cluster.put(resource, metadata, { ...next, metadata: { ...metadata, generation } });
}

async function create(cluster: ClusterCopy, { resource, object }: Create): Promise<Refusal | undefined> {
  if (cluster.whole(resource, object.metadata)) return { code: 409, message: "it exists already" };
  const metadata = {
    ...object.metadata,
    uid: randomUUID(),
    resourceVersion: "",
    generation: 1,
    creationTimestamp: timestamp(cluster.now),
  };
  const draft = jsonCopy({ apiVersion: apiVersionOf(resource), kind: resource.kind, ...object, metadata });
  const { object: admitted, refusal } = await admit(cluster, requestFor("CREATE", resource, draft));
  if (!refusal) cluster.put(resource, metadata, jsonCopy(admitted as KubeObject));
  return refusal;
}

async function change(cluster: ClusterCopy, write: Patch, old: KubeObject): Promise<Refusal | undefined> {
  const { resource, type, subresource, fieldManager } = write;
  const patch = jsonCopy(write.patch);
  const patched = type === "merge" ? mergePatch(old, patch) : strategicMerge(old, patch);
  // A controller has spent a pod's budget before it writes.
  const unreviewed = subresource !== undefined || sameResource(resource, PODS);
  const request = { ...requestFor("UPDATE", resource, patched, old), options: { fieldManager } };
  const { object = patched, refusal } = unreviewed ? {} : await admit(cluster, request);
  if (!refusal) await replace(cluster, resource, old, object as KubeObject);
  return refusal;
}

/** Resolves with the refusal, if there is one. A deleted pod ends at once. */
export async function perform(cluster: ClusterCopy, write: Write): Promise<Refusal | undefined> {
  if (write.verb === "create") return create(cluster, write);
  const { resource, target } = write;
  const old = cluster.whole(resource, target.metadata) ?? (sameResource(resource, PODS) ? undefined : target);
  if (!old) return undefined;
  if (write.verb === "patch") return change(cluster, write, old);
  const { refusal } = await admit(cluster, requestFor("DELETE", resource, undefined, old));
  const finalizers = old.metadata.finalizers?.filter((name) => !name.startsWith("kubernetes.io/"));
  const metadata = { ...old.metadata, finalizers, deletionTimestamp: timestamp(cluster.now) };
  if (!refusal) await replace(cluster, resource, old, { ...old, metadata });
  return refusal;
}
