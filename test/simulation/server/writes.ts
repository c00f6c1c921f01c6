/** What the API server does to an object on its way into the store. */

import { ApiError } from "#kube/errors";
import { compact, jsonEqual } from "#kube/json";
import { timestamp } from "#kube/objects";
import { apiVersionOf, NAMESPACES, PODS } from "#kube/resource";

export function refusal(code, reason, message, name) {
  return new ApiError(code, { kind: "Status", code, reason, message, details: { name } });
}

const isPod = (resource) => resource.plural === PODS.plural;
const filled = (list) => (list?.length > 0 ? list : undefined);

function tidy(metadata) {
  const { labels, annotations, finalizers, ownerReferences } = metadata;
  return {
    ...metadata,
    labels: compact({ ...labels }),
    annotations: compact({ ...annotations }),
    finalizers: filled(finalizers),
    ownerReferences: filled(ownerReferences),
  };
}

export function forCreate(resource, draft, { name, uid, now }) {
  const labels = { ...draft.metadata.labels, ...(resource === NAMESPACES && { "kubernetes.io/metadata.name": name }) };
  const metadata = tidy({ ...draft.metadata, name, uid, labels, generation: 1, creationTimestamp: timestamp(now) });
  const status = isPod(resource) ? { phase: "Pending" } : resource.plural === "nodes" ? draft.status : undefined;
  return { ...draft, apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, status };
}

function fixedPodSpec({ containers, initContainers, ...rest }, subresource) {
  const blank = (container) => ({ ...container, image: "", ...(subresource === "resize" && { resources: undefined }) });
  return {
    ...rest,
    containers: containers.map(blank),
    initContainers: initContainers?.map(blank),
    tolerations: undefined,
    ...(subresource === "ephemeralcontainers" && { ephemeralContainers: undefined }),
  };
}

/** `custom` kinds take nothing but the status through their status subresource; built-in ones take metadata too. */
export function forUpdate(resource, old, written, subresource, custom) {
  const { name, uid, resourceVersion, creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds, generation } =
    old.metadata;
  if ((written.metadata.resourceVersion ?? resourceVersion) !== resourceVersion) {
    throw refusal(
      409,
      "Conflict",
      `Operation cannot be fulfilled on ${resource.plural} "${name}": the object has been modified`,
      name,
    );
  }
  let next = { ...written, status: old.status };
  if (subresource === "status")
    next = {
      ...old,
      status: written.status,
      metadata: custom ? old.metadata : { ...written.metadata, ownerReferences: old.metadata.ownerReferences },
    };
  if (subresource === "resize" || subresource === "ephemeralcontainers") next = { ...old, spec: written.spec };
  if ((next.metadata.uid ?? uid) !== uid)
    throw refusal(422, "Invalid", `${resource.kind} "${name}" is invalid: metadata.uid: field is immutable`, name);
  if (
    isPod(resource) &&
    next.spec !== old.spec &&
    !jsonEqual(fixedPodSpec(old.spec, subresource), fixedPodSpec(next.spec, subresource))
  ) {
    throw refusal(
      422,
      "Invalid",
      `Pod "${name}" is invalid: spec: Forbidden: pod updates may not change fields other than images`,
      name,
    );
  }
  const changed =
    !jsonEqual(old.spec, next.spec) ||
    (resource.plural === "deployments" && !jsonEqual(old.metadata.annotations, tidy(next.metadata).annotations));
  const kept = {
    uid,
    resourceVersion,
    creationTimestamp,
    deletionTimestamp,
    deletionGracePeriodSeconds,
    generation: generation + Number(changed),
  };
  return { ...next, metadata: tidy({ ...next.metadata, ...kept }) };
}

/** Whether nothing holds a deleted object any longer. */
export function mayVanish({ metadata }) {
  return !!metadata.deletionTimestamp && !metadata.deletionGracePeriodSeconds && !metadata.finalizers;
}

export function forDelete(resource, old, options, now) {
  const { metadata, spec, status } = old;
  for (const [field, label] of [
    ["uid", "UID"],
    ["resourceVersion", "ResourceVersion"],
  ]) {
    const wanted = options.preconditions?.[field];
    if (wanted && wanted !== metadata[field])
      throw refusal(409, "Conflict", `Precondition failed: ${label} in precondition: ${wanted}`, metadata.name);
  }
  const graceful = isPod(resource) && spec.nodeName && !["Succeeded", "Failed"].includes(status.phase);
  const grace = graceful ? (options.gracePeriodSeconds ?? spec.terminationGracePeriodSeconds ?? 30) : 0;
  if (metadata.deletionTimestamp && grace >= metadata.deletionGracePeriodSeconds) return old;
  const generation = metadata.generation + Number(!metadata.deletionTimestamp);
  return {
    ...old,
    metadata: {
      ...metadata,
      generation,
      deletionTimestamp: timestamp(now + grace * 1000),
      deletionGracePeriodSeconds: grace,
    },
  };
}
