/** Kubernetes' Deployment and ReplicaSet controllers, as far as a release depends on them. */
import { fnv1 } from "../../src/kube/hash.ts";
import { jsonEqual, sortedJson } from "../../src/kube/json.ts";
import { controllerOf, controllerReference } from "../../src/kube/meta.ts";
import { DEPLOYMENTS, PODS, REPLICA_SETS } from "../../src/kube/resource.ts";
import { isActive, isAvailable, isReady, percentOf } from "./scenarios/pods.ts";

const REVISION = "deployment.kubernetes.io/revision";
const DESIRED = "deployment.kubernetes.io/desired-replicas";
const sum = (sets, value = (set) => set.spec.replicas) => sets.reduce((total, set) => total + value(set), 0);
const ownedBy = (world, resource, owner) =>
  world.store.list(resource).filter((object) => controllerOf(object)?.uid === owner.metadata.uid);
const podsOf = (world, set) => ownedBy(world, PODS, set).filter(isActive);

async function syncReplicaSet(world, set) {
  const client = world.as("replicaset-controller");
  const pods = podsOf(world, set);
  const { metadata, spec } = set.spec.template;
  const ownerReferences = [controllerReference(REPLICA_SETS, set)];
  const newestFirst = pods.toReversed().sort((a, b) => Number(isReady(a)) - Number(isReady(b)));
  for (const pod of newestFirst.slice(0, Math.max(pods.length - set.spec.replicas, 0))) await client.delete(PODS, pod);
  for (let count = pods.length; count < set.spec.replicas; count++) {
    await client.create(PODS, {
      metadata: {
        ...metadata,
        namespace: set.metadata.namespace,
        generateName: `${set.metadata.name}-`,
        ownerReferences,
      },
      spec,
    });
  }
}

async function syncDeployment(world, deployment) {
  const { store } = world;
  const { metadata, spec } = deployment;
  const { replicas, strategy, minReadySeconds } = spec;
  const sets = ownedBy(world, REPLICA_SETS, deployment);
  const available = (set) =>
    Math.min(
      set.spec.replicas,
      podsOf(world, set).filter((pod) => isAvailable(world, pod, set.spec.minReadySeconds)).length,
    );
  const change = (set, fields, annotations) =>
    store.write(
      REPLICA_SETS,
      set,
      {
        ...set,
        metadata: { ...set.metadata, annotations: { ...set.metadata.annotations, ...annotations } },
        spec: { ...set.spec, ...fields },
      },
      "deployment-controller",
    );
  const resize = (set, size) => change(set, { replicas: size }, { [DESIRED]: String(replicas) });
  const surge = percentOf(strategy.rollingUpdate?.maxSurge ?? 0, replicas, Math.ceil);
  const unavailable = Math.min(
    Math.max(percentOf(strategy.rollingUpdate?.maxUnavailable ?? 0, replicas, Math.floor), surge === 0 ? 1 : 0),
    replicas,
  );
  let fresh = sets.find((set) => jsonEqual(set.spec.template.spec, spec.template.spec));
  const old = sets.filter((set) => set !== fresh);
  const revision = String(Math.max(0, ...old.map((set) => Number(set.metadata.annotations[REVISION]))) + 1);
  if (fresh) fresh = change(fresh, { minReadySeconds }, { [REVISION]: revision });
  store.write(
    DEPLOYMENTS,
    deployment,
    { ...deployment, status: { observedGeneration: metadata.generation } },
    "deployment-controller",
  );

  const populated = [...old, ...(fresh ? [fresh] : [])].filter((set) => set.spec.replicas > 0);
  if (spec.paused || populated.some((set) => set.metadata.annotations[DESIRED] !== String(replicas))) {
    if (populated.length <= 1) return (populated[0] ?? fresh) && resize(populated[0] ?? fresh, replicas);
    if (strategy.type === "Recreate") return;
    const sizes = populated.map((set) => Math.round((set.spec.replicas * (replicas + surge)) / sum(populated)));
    sizes[sizes.indexOf(Math.max(...sizes))] += replicas + surge - sum(sizes, (size) => size);
    return populated.forEach((set, i) => resize(set, sizes[i]));
  }
  if (!fresh) {
    const labels = { ...spec.template.metadata.labels, "pod-template-hash": String(fnv1(sortedJson(spec.template))) };
    const identity = {
      namespace: metadata.namespace,
      name: `${metadata.name}-${labels["pod-template-hash"]}`,
      ownerReferences: [controllerReference(DEPLOYMENTS, deployment)],
    };
    const template = { ...spec.template, metadata: { labels } };
    const set = {
      metadata: { ...identity, labels, annotations: { [REVISION]: revision } },
      spec: { replicas: 0, minReadySeconds, selector: spec.selector, template },
    };
    return await world
      .as("deployment-controller")
      .create(REPLICA_SETS, set)
      .catch(() => undefined);
  }
  const total = sum([...old, fresh]);
  const wanted = Math.min(replicas, fresh.spec.replicas + Math.max(replicas + surge - total, 0));
  if (wanted !== fresh.spec.replicas) return void resize(fresh, wanted);
  let room = total - (replicas - unavailable) - (fresh.spec.replicas - available(fresh));
  let spare = room > 0 ? sum([...old, fresh], available) - (replicas - unavailable) : 0;
  for (const set of old) {
    const sick = Math.max(Math.min(room, set.spec.replicas - available(set)), 0);
    const healthy = Math.max(Math.min(spare, set.spec.replicas - sick), 0);
    [room, spare] = [room - sick, spare - healthy];
    if (sick + healthy > 0) resize(set, set.spec.replicas - sick - healthy);
  }
}

export function runDeployments(world) {
  const maturing = () => world.store.list(PODS).some((pod) => isReady(pod) && !isAvailable(world, pod, 10));
  const pokeDeployment = world.actor(DEPLOYMENTS, [5, 200], async (deployment) => {
    await syncDeployment(world, deployment);
    return maturing() && { again: 1000 };
  });
  let queue = Promise.resolve();
  const pokeSet = world.actor(REPLICA_SETS, [5, 200], ({ metadata }) => {
    queue = queue.then(() => syncReplicaSet(world, world.store.get(REPLICA_SETS, metadata)));
    return queue.catch(() => {
      queue = Promise.resolve();
      return { again: 1000 };
    });
  });
  const ownerOf = (object) => ({ namespace: object.metadata.namespace, name: controllerOf(object)?.name });
  world.onChange(REPLICA_SETS, ({ object }) => pokeDeployment(ownerOf(object)));
  world.onChange(PODS, ({ object }) => {
    const set = world.store.get(REPLICA_SETS, ownerOf(object));
    if (!set) return;
    pokeSet(set.metadata);
    pokeDeployment(ownerOf(set));
  });
}
