/** The rest of Kubernetes: scheduler, kubelets and garbage collector. They act on the store, after random delays. */

import { jsonCopy, jsonEqual } from "#kube/json";
import { pinnedNode } from "#kube/node-fit";
import { timestamp } from "#kube/objects";
import { CONFIG_MAPS, NODES, PODS } from "#kube/resource";
import { runPod } from "#sandbox/nodes/kubelet";
import { nodeManifests } from "#sandbox/nodes/manifests";

function crashed(status, now) {
  const down = (condition) =>
    /^(Containers)?Ready$/.test(condition.type) && condition.status === "True"
      ? { ...condition, status: "False", lastTransitionTime: timestamp(now) }
      : condition;
  return { ...status, conditions: status.conditions.map(down) };
}

function kubelet(world, pod) {
  const { store, dice, clock } = world;
  if (!pod.spec.nodeName && world.unschedulable?.(pod) && !pod.metadata.deletionTimestamp) {
    const { conditions: old = [] } = pod.status;
    const conditions = [...old, { type: "PodScheduled", status: "False", reason: "Unschedulable" }];
    if (!old.some(({ type }) => type === "PodScheduled"))
      store.write(PODS, pod, { ...pod, status: { ...pod.status, conditions } }, "scheduler");
    return { again: 10_000 };
  }
  if (!pod.spec.nodeName) {
    const nodeName =
      pinnedNode(pod.spec) ??
      pod.spec.nodeSelector?.["kubernetes.io/hostname"] ??
      dice.pick(store.list(NODES)).metadata.name;
    if (!store.get(NODES, { name: nodeName })) return { again: 5000 };
    return store.write(PODS, pod, { ...pod, spec: { ...pod.spec, nodeName } }, "scheduler");
  }
  const { wakeAt, release, ...ran } = (world.runPod ?? runPod)(pod, {
    now: clock.now(),
    server: world.settings.server,
    barrier: (name) => store.get(CONFIG_MAPS, { namespace: pod.metadata.namespace, name })?.data,
    podIP: `198.18.0.${store.version % 250n}`,
  });
  const status = world.crashes?.(pod) ? crashed(pod.status, clock.now()) : ran.status;
  if (release && pod.metadata.deletionGracePeriodSeconds !== 0) {
    const ended = { ...pod, metadata: { ...pod.metadata, deletionGracePeriodSeconds: 0 } };
    return store.write(PODS, pod, pod.metadata.finalizers ? ended : undefined, "kubelet");
  }
  if (!jsonEqual(status, pod.status)) store.write(PODS, pod, { ...pod, status: jsonCopy(status) }, "kubelet");
  return wakeAt && { again: wakeAt - clock.now() };
}

function exists({ server, store }, { kind, uid }) {
  const resources = [...server.resources.values()].filter((resource) => resource.kind === kind);
  return resources.some((resource) => store.list(resource).some(({ metadata }) => metadata.uid === uid));
}

/** A dependent goes with its last owner. */
function collectGarbage(world, owner) {
  for (const resource of world.server.resources.values()) {
    for (const object of world.store.list(resource)) {
      const { metadata } = object;
      if (!metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid)) continue;
      const ownerReferences = metadata.ownerReferences.filter((each) => exists(world, each));
      if (ownerReferences.length > 0) {
        world.store.write(
          resource,
          object,
          { ...object, metadata: { ...metadata, ownerReferences } },
          "garbage-collector",
        );
        continue;
      }
      void world
        .as("garbage-collector")
        .delete(resource, { metadata })
        .catch(() => world.clock.after(1000, () => collectGarbage(world, owner)));
    }
  }
}

export async function startKubernetes(world) {
  for (const node of nodeManifests(3)) await world.user.create(NODES, node);
  const poke = world.actor(PODS, [20, 600], (pod) => kubelet(world, pod));
  world.pokeKubelet = poke;
  world.onChange(CONFIG_MAPS, ({ next }) =>
    next?.metadata.ownerReferences?.forEach(({ name }) => poke({ ...next.metadata, name })),
  );
  const [owners, gone] = [new Set(), new Map()];
  const collect = (owner) => world.clock.after(world.dice.between(10, 500), () => collectGarbage(world, owner));
  world.onChange(undefined, ({ old, next }) => {
    for (const { uid } of next?.metadata.ownerReferences ?? []) {
      owners.add(uid);
      // An owner may go just before it is named.
      if (gone.has(uid) && !old?.metadata.ownerReferences?.some((owner) => owner.uid === uid)) collect(gone.get(uid));
    }
    if (next) return;
    gone.set(old.metadata.uid, old);
    if (owners.has(old.metadata.uid)) collect(old);
  });
}
