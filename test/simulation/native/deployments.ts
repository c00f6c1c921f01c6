/** Kubernetes' Deployment and ReplicaSet controllers, as far as a release depends on them. */

import { jsonEqual } from "#kube/json";
import { controllerOf } from "#kube/objects";
import { controllerReference, DEPLOYMENTS, PODS, REPLICA_SETS } from "#kube/resource";
import { costOf, isActive, isAvailable, isReady, percentOf } from "../scenarios/pods.ts";
import { claim, createPod, hashOf, runController } from "./controller.ts";

const REVISION = "deployment.kubernetes.io/revision";
const DESIRED = "deployment.kubernetes.io/desired-replicas";
const sizeOf = (set) => set.spec.replicas;
const sum = (sets, value = sizeOf) => sets.reduce((total, set) => total + value(set), 0);
const identityOf = ({ metadata, spec }) => ({ spec: { ...spec, copy: metadata.labels["trimtab.io/canary"] } });
const podsOf = (world, set) => claim(world, REPLICA_SETS, set, PODS).filter(isActive);

async function syncReplicaSet(world, client, set) {
  const pods = podsOf(world, set);
  const lineUp = pods.toReversed().sort((a, b) => Number(isReady(a)) - Number(isReady(b)) || costOf(a) - costOf(b));
  for (const pod of lineUp.slice(0, Math.max(pods.length - sizeOf(set), 0))) await client.delete(PODS, pod);
  for (let count = pods.length; count < sizeOf(set); count++)
    await createPod(client, REPLICA_SETS, set, set.spec.template);
  const live = world.store.get(REPLICA_SETS, set.metadata);
  const status = {
    observedGeneration: set.metadata.generation,
    readyReplicas: podsOf(world, set).filter(isReady).length,
  };
  if (live) world.store.write(REPLICA_SETS, live, { ...live, status }, "replicaset-controller");
}

/** One pass over one Deployment. `sets` are oldest first. */
class Pass {
  constructor(world, client, deployment, stalls) {
    const { replicas, strategy, template } = deployment.spec;
    Object.assign(this, { world, client, deployment, replicas, stalls });
    this.sets = claim(world, DEPLOYMENTS, deployment, REPLICA_SETS);
    this.fresh = this.sets.find((set) => jsonEqual(identityOf(set.spec.template), identityOf(template)));
    this.old = this.sets.filter((set) => set !== this.fresh);
    this.surge = percentOf(strategy.rollingUpdate?.maxSurge ?? 0, replicas, Math.ceil);
    const budget = percentOf(strategy.rollingUpdate?.maxUnavailable ?? 0, replicas, Math.floor);
    this.floor = Math.max(replicas - Math.max(budget, this.surge === 0 ? 1 : 0), 0);
    const revision = String(Math.max(0, ...this.old.map((set) => Number(set.metadata.annotations[REVISION]))) + 1);
    this.annotations = { ...deployment.metadata.annotations, [REVISION]: revision };
  }

  available = (set) => {
    const pods = podsOf(this.world, set).filter((pod) => isAvailable(this.world, pod, set.spec.minReadySeconds));
    return Math.min(sizeOf(set), pods.length);
  };

  change(set, fields, annotations) {
    const metadata = { ...set.metadata, annotations: { ...set.metadata.annotations, ...annotations } };
    const next = { ...set, metadata, spec: { ...set.spec, ...fields } };
    if (jsonEqual(set, next)) return set;
    const body = { metadata, spec: { ...fields, minReadySeconds: next.spec.minReadySeconds ?? null } };
    return this.client.patch(REPLICA_SETS, metadata, body);
  }

  resize(set, replicas) {
    return this.change(set, { replicas }, { [DESIRED]: String(this.replicas) });
  }

  async scale() {
    const { fresh, replicas, surge } = this;
    const populated = [...this.old, ...(fresh ? [fresh] : [])].filter(sizeOf);
    const lone = populated[0] ?? fresh ?? this.old.at(-1);
    if (populated.length <= 1)
      return lone && (sizeOf(lone) !== replicas || !this.stalls) && this.resize(lone, replicas);
    const sized = fresh?.metadata.annotations[DESIRED] === String(replicas);
    if (sized && sizeOf(fresh) === replicas && this.available(fresh) === replicas)
      return Promise.all(this.old.filter(sizeOf).map((set) => this.resize(set, 0)));
    if (this.deployment.spec.strategy.type === "Recreate") return;
    const total = replicas && replicas + surge;
    let left = total - sum(populated);
    // The largest go first, and of equal ones the newest grows and the oldest shrinks. None gets more than is left.
    const order = (left > 0 ? populated.toReversed() : populated).toSorted((a, b) => sizeOf(b) - sizeOf(a));
    const sizes = order.map((set) => {
      const share = Math.round((sizeOf(set) * total) / sum(populated)) - sizeOf(set);
      const change = Math.abs(share) < Math.abs(left) ? share : left;
      left -= change;
      return sizeOf(set) + change;
    });
    sizes[0] += left;
    for (const [i, set] of order.entries()) await this.resize(set, Math.max(sizes[i], 0));
  }

  create(replicas) {
    const { metadata, spec } = this.deployment;
    const [hash] = [0, 1, 2]
      .map((collisions) => `${hashOf(identityOf(spec.template))}${collisions || ""}`)
      .filter((each) => !this.world.store.get(REPLICA_SETS, { ...metadata, name: `${metadata.name}-${each}` }));
    const labels = { ...spec.template.metadata.labels, "pod-template-hash": hash };
    return this.client.create(REPLICA_SETS, {
      metadata: {
        namespace: metadata.namespace,
        name: `${metadata.name}-${hash}`,
        ownerReferences: [controllerReference(DEPLOYMENTS, this.deployment)],
        labels,
        annotations: { ...this.annotations, [DESIRED]: String(this.replicas) },
      },
      spec: {
        replicas,
        minReadySeconds: spec.minReadySeconds,
        selector: { matchLabels: labels },
        template: { ...spec.template, metadata: { labels } },
      },
    });
  }

  async recreate() {
    if (sum(this.old) > 0) return Promise.all(this.old.filter(sizeOf).map((set) => this.resize(set, 0)));
    if (this.old.some((set) => claim(this.world, REPLICA_SETS, set, PODS).length > 0)) return;
    return this.fresh ? this.resize(this.fresh, this.replicas) : this.create(this.replicas);
  }

  async roll() {
    const { fresh, old, replicas, floor, available } = this;
    const size = fresh ? sizeOf(fresh) : 0;
    const total = sum(old) + size;
    const wanted = Math.min(replicas, size + Math.max(replicas + this.surge - total, 0));
    if (!fresh) return this.create(wanted);
    if (wanted !== size) return this.resize(fresh, wanted);
    let room = total - floor - (size - available(fresh));
    let spare = room > 0 ? sum([...old, fresh], available) - floor : 0;
    const sizes = old.map((set) => {
      const sick = Math.max(Math.min(room, sizeOf(set) - available(set)), 0);
      const healthy = Math.max(Math.min(spare, sizeOf(set) - sick), 0);
      [room, spare] = [room - sick, spare - healthy];
      return sizeOf(set) - sick - healthy;
    });
    for (const [i, set] of old.entries()) if (sizes[i] !== sizeOf(set)) await this.resize(set, sizes[i]);
  }

  async run() {
    const { world, client, deployment, old, replicas } = this;
    const { paused, strategy, minReadySeconds, revisionHistoryLimit = 10 } = deployment.spec;
    if (this.fresh) this.fresh = await this.change(this.fresh, { minReadySeconds }, this.annotations);
    const stated = this.sets.filter(sizeOf).flatMap((set) => set.metadata.annotations[DESIRED] ?? []);
    const rescaled = stated.some((size) => size !== String(replicas));
    if (paused || rescaled) await this.scale();
    else await (strategy.type === "Recreate" ? this.recreate() : this.roll());
    if (paused || sum(old) === 0)
      for (const set of old.slice(0, Math.max(old.length - revisionHistoryLimit, 0)))
        if (sizeOf(set) === 0 && sizeOf(world.store.get(REPLICA_SETS, set.metadata) ?? set) === 0)
          await client.delete(REPLICA_SETS, set, undefined, true);
    const live = world.store.get(DEPLOYMENTS, deployment.metadata);
    const counts = { replicas: sum(this.sets), updatedReplicas: this.fresh ? sizeOf(this.fresh) : 0 };
    const status = { observedGeneration: deployment.metadata.generation, ...counts };
    if (live?.metadata.uid === deployment.metadata.uid)
      world.store.write(DEPLOYMENTS, live, { ...live, status }, "deployment-controller");
  }
}

/**
 * Kubernetes stalls a Deployment that is scaled to the very size of its one populated ReplicaSet, whose annotation it then
 * never corrects. Releases must cope with that; `stalls: false` is for scenarios in which Trimtab has no say in it.
 */
export function runDeployments(world, { stalls = true } = {}) {
  const [deployments, sets] = [world.as("deployment-controller"), world.as("replicaset-controller")];
  const maturing = () => world.store.list(PODS).some((pod) => isReady(pod) && !isAvailable(world, pod, 4));
  const poke = runController(world, DEPLOYMENTS, REPLICA_SETS, async (deployment) => {
    if (deployment.metadata.deletionTimestamp) return undefined;
    await new Pass(world, deployments, deployment, stalls).run();
    return maturing() && { again: 1000 };
  });
  runController(world, REPLICA_SETS, PODS, (set) => syncReplicaSet(world, sets, set));
  world.onChange(PODS, ({ old, next, object }) => {
    const { namespace } = object.metadata;
    const set = world.store.get(REPLICA_SETS, { namespace, name: controllerOf(object)?.name });
    if (set && (isReady(old) !== isReady(next) || !next)) poke({ namespace, name: controllerOf(set)?.name });
  });
}
