/** What the models of Kubernetes' own controllers share. Their writes pass through admission, as the real ones do. */

import { fnv1 } from "#kube/hash";
import { sortedJson } from "#kube/json";
import { controllerOf } from "#kube/objects";
import { controllerReference, PODS, REVISIONS } from "#kube/resource";
import { matches } from "#kube/selector";

export const HASH = "controller-revision-hash";
export const hashOf = (template) => String(fnv1(sortedJson(template.spec)));

/** The objects that `owner` controls. It adopts the orphans that it selects. */
export function claim(world, ownerResource, owner, resource) {
  const ownerReferences = [controllerReference(ownerResource, owner)];
  return world.store.list(resource).flatMap((object) => {
    const { metadata } = object;
    if (controllerOf(object)) return controllerOf(object).uid === owner.metadata.uid ? [object] : [];
    if (!matches(owner.spec.selector, metadata.labels)) return [];
    return [world.store.write(resource, object, { ...object, metadata: { ...metadata, ownerReferences } }, "adopter")];
  });
}

/** Syncs one object at a time, again when a `child` of it changes, and again after a failure. */
export function runController(world, resource, child, sync) {
  let queue = Promise.resolve();
  const poke = world.actor(resource, [5, 200], ({ metadata }) => {
    queue = queue
      .then(() => world.store.get(resource, metadata))
      .then((object) => object && sync(object))
      .catch((error) => (error.code ? { again: 1000 } : world.fail(error.stack)));
    return queue;
  });
  world.onChange(child, ({ object }) => {
    const owner = controllerOf(object);
    if (owner?.kind === resource.kind) poke({ namespace: object.metadata.namespace, name: owner.name });
  });
  return poke;
}

export function createPod(client, resource, owner, { metadata, spec }, own) {
  const { namespace, name } = owner.metadata;
  const identity = { namespace, generateName: `${name}-`, ownerReferences: [controllerReference(resource, owner)] };
  return client.create(PODS, {
    metadata: { ...metadata, ...identity, ...own, labels: { ...metadata.labels, ...own?.labels } },
    spec,
  });
}

/** Records the template, trims the history to its limit apart from the names `inUse`, and resolves with all revisions. */
export async function keepHistory(world, client, resource, owner, inUse) {
  const { metadata, spec } = owner;
  const hash = hashOf(spec.template);
  const name = `${metadata.name}-${hash}`;
  const stored = claim(world, resource, owner, REVISIONS).sort((a, b) => a.revision - b.revision);
  const revision = (stored.at(-1)?.revision ?? 0) + 1;
  const known = stored.find((each) => each.metadata.name === name);
  if (known && known !== stored.at(-1)) await client.patch(REVISIONS, known.metadata, { revision });
  const labels = { ...spec.template.metadata.labels, [HASH]: hash };
  const ownerReferences = [controllerReference(resource, owner)];
  const update =
    known ??
    (await client.create(REVISIONS, {
      metadata: { namespace: metadata.namespace, name, labels, ownerReferences },
      revision,
      data: { spec: { template: spec.template } },
    }));
  const spare = stored.filter((each) => each !== update && !inUse.includes(each.metadata.name));
  for (const each of spare.slice(0, Math.max(spare.length - (spec.revisionHistoryLimit ?? 10), 0)))
    await client.delete(REVISIONS, each);
  return { update, stored };
}
