/** A WorkloadSpread over a CloneSet or Deployment that is scaled, updated and robbed of pods, under every fault. */

import { CLONESETS } from "#api/cloneset/schema";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { DEPLOYMENTS, PODS } from "#kube/resource";
import { runDeployments } from "../native/deployments.ts";
import { WEB } from "./cloneset.ts";
import { isActive, isReady } from "./pods.ts";

const NAMES = ["a", "b", "c"];
const subsetOf = ({ metadata }) =>
  JSON.parse(metadata.annotations?.["apps.kruise.io/matched-workloadspread"] ?? "{}").subset;
const costOf = ({ metadata }) => Number(metadata.annotations?.["controller.kubernetes.io/pod-deletion-cost"]);
const podSpec = (image) => ({ containers: [{ name: "app", image }] });

function checkRules(world, limits) {
  // A place is freed when a deletion is admitted, and that deletion may yet fail.
  const condemned = new Set();
  const { callWebhook } = world.server;
  world.server.callWebhook = (path, request, timeout) => {
    if (request.operation === "DELETE") condemned.add(request.oldObject.metadata.uid);
    return callWebhook(path, request, timeout);
  };
  world.onChange(PODS, ({ old, next }) => {
    if (old || !next) return;
    const [name, version] = [subsetOf(next), next.metadata.labels["pod-template-hash"]];
    world.check(name, () => `pod ${next.metadata.name} was created with no subset`);
    const peers = world.store
      .list(PODS)
      .filter((pod) => isActive(pod) && subsetOf(pod) === name && !condemned.has(pod.metadata.uid))
      .filter(({ metadata }) => metadata.labels["pod-template-hash"] === version);
    world.check(peers.length <= limits[NAMES.indexOf(name)], () => `subset ${name} has ${peers.length} pods`);
  });
}

function unsettled({ store }, { replicas, image }, limits) {
  const pods = store.list(PODS);
  if (pods.length !== replicas || !pods.every((pod) => isReady(pod) && pod.spec.containers[0].image === image))
    return `not all of ${replicas} pods are ready on ${image}`;
  const { status } = store.get(WORKLOAD_SPREADS, WEB);
  if (/creatingPods|deletingPods|"False"/.test(JSON.stringify(status))) return `status has ${JSON.stringify(status)}`;
  return NAMES.map((name, at) => {
    const costs = pods.filter((pod) => subsetOf(pod) === name).map(costOf);
    const within = Math.min(costs.length, limits[at]);
    const count = (cost) => costs.filter((each) => each === cost).length;
    if (status?.subsetStatuses[at].replicas !== costs.length) return `status miscounts subset ${name}`;
    const priced = count(100 * (3 - at)) === within && count(-100 * (at + 1)) === costs.length - within;
    return !priced && `subset ${name} has the costs ${costs.join()}`;
  }).find(Boolean);
}

export const workloadSpreadScenario = {
  name: "workload-spread",
  seeds: 10,
  kinds: ["CloneSet", "WorkloadSpread"],
  async play(world) {
    const { dice, clock, store, user } = world;
    await world.start({ replicas: dice.pick([1, 2, 2]) });
    const resource = dice.pick([CLONESETS, DEPLOYMENTS]);
    if (resource === DEPLOYMENTS) runDeployments(world);
    const limits = [dice.between(1, 3), dice.between(0, 3), Number.POSITIVE_INFINITY];
    const adaptive = dice.chance(0.25);
    world.unschedulable = (pod) => adaptive && subsetOf(pod) === "b";
    checkRules(world, limits);

    world.startFaults();
    const spec = {
      targetRef: { apiVersion: `${resource.group}/${resource.version}`, kind: resource.kind, name: WEB.name },
      subsets: NAMES.map((name, at) => ({ name, maxReplicas: at < 2 ? limits[at] : undefined })),
      scheduleStrategy: adaptive ? { type: "Adaptive", adaptive: { rescheduleCriticalSeconds: 5 } } : undefined,
    };
    await world.insist(() => user.create(WORKLOAD_SPREADS, { metadata: WEB, spec }));
    const wanted = { replicas: dice.between(3, 8), image: "web:v1" };
    const workload = () => ({
      replicas: wanted.replicas,
      selector: { matchLabels: { app: "web" } },
      template: { metadata: { labels: { app: "web" } }, spec: podSpec(wanted.image) },
      ...(resource === DEPLOYMENTS && { strategy: { rollingUpdate: { maxSurge: 2, maxUnavailable: 1 } } }),
    });
    const apply = (change) => {
      Object.assign(wanted, change);
      return world.insist(() => user.patch(resource, WEB, { spec: workload() }));
    };
    await world.insist(() => user.create(resource, { metadata: WEB, spec: workload() }));
    for (let round = 0; round < 5; round++) {
      await clock.sleep(dice.pick([0, 300, 3000, 12_000]));
      const pod = dice.pick(store.list(PODS).filter(isActive));
      await dice.pick([
        () => apply({ replicas: dice.between(0, 8) }),
        () => apply({ image: `web:v${round + 2}` }),
        () => pod && world.insist(() => user.delete(PODS, pod)),
      ])();
    }
    world.stopFaults();
    await world.converge(() => unsettled(world, wanted, limits));
    await world.expectSilence();

    // The model of a ReplicaSet heeds no costs.
    if (resource === DEPLOYMENTS) return;
    const dearest = store
      .list(PODS)
      .map(costOf)
      .sort((a, b) => b - a);
    await apply({ replicas: Math.floor(wanted.replicas / 2) });
    await world.converge(() => unsettled(world, wanted, limits));
    const left = store
      .list(PODS)
      .map(costOf)
      .sort((a, b) => b - a);
    world.check(
      left.every((cost, at) => cost === dearest[at]),
      () => `scale-in left the costs ${left.join()} of ${dearest.join()}`,
    );
  },
};
