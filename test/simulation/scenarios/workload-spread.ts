/** A WorkloadSpread over a workload that is scaled, updated and robbed of pods, under every fault. */

import { CLONESETS } from "#api/cloneset/schema";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { ApiError } from "#kube/errors";
import { DEPLOYMENTS, JOBS, PODS } from "#kube/resource";
import { runDeployments } from "../native/deployments.ts";
import { WEB } from "./cloneset.ts";
import { costOf, finish, isActive, isReady, percentOf } from "./pods.ts";
import { TARGETS } from "./spread-targets.ts";

const NAMES = ["a", "b", "c"];
const subsetOf = ({ metadata }) =>
  JSON.parse(metadata.annotations?.["apps.kruise.io/matched-workloadspread"] ?? "{}").subset;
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
    if (resource === DEPLOYMENTS) runDeployments(world, { stalls: false });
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

const SPECIFIED_DELETE = "apps.kruise.io/specified-delete";
const COUNTS = [
  [1, 3],
  [1, undefined],
  [2, 5],
  [2, 0, undefined],
  [1, 2, 5],
];
const PERCENTAGES = [
  ["50%", "50%"],
  ["30%", undefined],
  ["70%", "30%"],
  ["20%", "30%", "50%"],
  ["33%", "33%", undefined],
];

const countsOf = (pods, limits) => limits.map((_, at) => pods.filter((pod) => subsetOf(pod) === NAMES[at]).length);

/** Whether a scale-in has kept all that fit the limits. Where those were too few, only a pod that moved could mend it. */
function keptAllThatFit(before, after, limits) {
  const fitting = (pods) =>
    countsOf(pods, limits).map((count, at) =>
      Math.min(count, typeof limits[at] === "string" ? percentOf(limits[at], after.length, Math.ceil) : Infinity),
    );
  const total = fitting(before).reduce((sum, count) => sum + count);
  return after.length < before.length && total < after.length && `${fitting(before)}` === `${fitting(after)}`;
}

/** What is wrong with the shape, if anything. Counts fill in order, and a percentage is met to within its rounding. */
function misshapen(pods, limits) {
  const counts = countsOf(pods, limits);
  let left = pods.length;
  const fits = limits.every((limit = Infinity, at) => {
    const filled = Math.min(Number(limit), left);
    left -= counts[at];
    if (typeof limit !== "string") return counts[at] === filled;
    const least = at < limits.length - 1 ? percentOf(limit, pods.length, Math.floor) : 0;
    return counts[at] >= least && counts[at] <= percentOf(limit, pods.length, Math.ceil);
  });
  return (!fits || left > 0) && `the subsets of ${limits.join()} have ${counts.join()} of ${pods.length} pods`;
}

/** Returns a function that makes a quota refuse some pods for a while, after their admission. */
function installQuota(world) {
  let [until, chance] = [0, 0];
  world.server.laterWebhook = ({ operation, resource }) => {
    if (operation === "CREATE" && resource.resource === "pods" && world.clock.time < until && world.dice.chance(chance))
      throw new ApiError(403, { code: 403, reason: "Forbidden", message: "exceeded quota" });
  };
  return () => {
    [until, chance] = [world.clock.time + world.dice.pick([500, 4000, 20_000]), world.dice.pick([0.5, 1])];
  };
}

/** Returns a function that tells whether, since it was last asked, a pod was deleted without its place being freed. */
function watchUnrecordedDeletions(world, limits) {
  let count = 0;
  world.onChange(PODS, ({ old, next }) => {
    if (!old || !isActive(old) || (next && !next.metadata.deletionTimestamp)) return;
    const status = JSON.stringify(world.store.get(WORKLOAD_SPREADS, WEB).status ?? {});
    if (limits[NAMES.indexOf(subsetOf(old))] !== undefined && !status.includes(`"${old.metadata.name}"`)) count++;
  });
  return () => {
    const seen = count > 0;
    count = 0;
    return seen;
  };
}

/** Each change begins at rest, and must end in the spread's shape. */
export const spreadShapeScenario = {
  name: "spread-shape",
  seeds: 12,
  kinds: ["CloneSet", "StatefulSet", "WorkloadSpread"],
  async play(world) {
    const { dice, store, user } = world;
    await world.start();
    const { resource, run, fields, fixedTemplate, byOrdinal, sizeField = "replicas" } = dice.pick(TARGETS);
    const limits = dice.pick(byOrdinal || dice.chance(0.4) ? COUNTS : PERCENTAGES);
    const most = Math.min(
      8,
      limits.reduce((sum, limit) => sum + (typeof limit === "number" ? limit : 8), 0),
    );
    run?.(world);
    const refuseAWhile = installQuota(world);
    const anyUnrecorded = watchUnrecordedDeletions(world, limits);
    let excused = false;
    const targetRef = { apiVersion: `${resource.group}/${resource.version}`, kind: resource.kind, name: WEB.name };
    const subsets = limits.map((maxReplicas, at) => ({ name: NAMES[at], maxReplicas }));
    await user.create(WORKLOAD_SPREADS, { metadata: WEB, spec: { targetRef, subsets } });

    const own = { selector: { matchLabels: { app: "web" } }, ...fields?.(dice) };
    const wanted = { size: most, image: "web:v1", partition: 0 };
    const template = () => ({ metadata: { labels: { app: "web" } }, spec: podSpec(wanted.image) });
    const partitioned = () =>
      resource === CLONESETS && {
        updateStrategy: { rollingUpdate: { ...own.updateStrategy.rollingUpdate, partition: wanted.partition } },
      };
    const spec = () => ({ ...own, ...partitioned(), [sizeField]: wanted.size, template: template() });
    const apply = (change) => {
      Object.assign(wanted, change);
      return world.insist(() => user.patch(resource, WEB, { spec: spec() }));
    };
    const pods = () => store.list(PODS).filter(isActive);
    const moving = () => {
      const updated = pods().filter((pod) => pod.spec.containers[0].image === wanted.image).length;
      const staying = pods().filter((pod) => isReady(pod) && !pod.metadata.labels[SPECIFIED_DELETE]).length;
      if (pods().length !== wanted.size || staying !== wanted.size || updated < wanted.size - wanted.partition)
        return `not all of ${wanted.size} pods are ready and updated`;
      const { status = {} } = store.get(WORKLOAD_SPREADS, WEB);
      return /creatingPods|deletingPods/.test(JSON.stringify(status)) && `status has ${JSON.stringify(status)}`;
    };
    async function step(what, change) {
      world.trace(what);
      const [faulty, before] = [dice.chance(0.3), pods()];
      if (faulty) world.startFaults();
      if (dice.chance(0.4)) refuseAWhile();
      await change();
      await world.converge(moving);
      world.stopFaults();
      // The costs that the next scale-in goes by are set once a leader has caught up.
      if (faulty) await world.expectSilence();
      await world.converge(() => moving() || (world.clock.time - world.lastWrite.at < 2000 && "the manager writes"));
      const fault = !keptAllThatFit(before, pods(), limits) && misshapen(pods(), limits);
      // A fault can lose the record of a deletion, and a late watch then hides its place. No pod moves to mend that.
      if (anyUnrecorded() && faulty && fault && !byOrdinal) excused = true;
      world.check(!fault || excused, () => `after ${what} of a ${resource.kind}, ${fault}`);
    }
    // No webhook sees a pod finish, so its place is free only once the leader's watch has shown that.
    async function finishWithoutFaults(chosen, phase) {
      world.stopFaults();
      await world.expectSilence();
      for (const pod of chosen()) finish(world, pod, phase, "kubelet");
    }
    const accident = () =>
      dice.chance(0.5)
        ? world.insist(() => world.as("accident").delete(PODS, dice.pick(pods())))
        : finishWithoutFaults(() => [dice.pick(pods())], "Failed");
    async function scale(size) {
      await apply({ size });
      if (resource !== JOBS) return;
      // A Job picks for itself which pods to stop, so the shape comes back as its pods finish.
      await world.converge(moving);
      await finishWithoutFaults(pods, "Succeeded");
    }

    await step("the creation", () => world.insist(() => user.create(resource, { metadata: WEB, spec: spec() })));
    if (resource === CLONESETS) {
      await step("a part of an update", () => apply({ image: "web:v2", partition: dice.between(1, most - 1) }));
      const mark = { metadata: { labels: { [SPECIFIED_DELETE]: "true" } } };
      await step("a pod's replacement", () => user.patch(PODS, dice.pick(pods()).metadata, mark));
    }
    if (!fixedTemplate) await step("an update", () => apply({ image: "web:v2", partition: 0 }));
    // Here the manager often sets new costs before a ReplicaSet acts. In a cluster it loses that race.
    const lineUp = byOrdinal || resource === JOBS ? [] : pods().sort((a, b) => costOf(b) - costOf(a));
    const fault = lineUp.map((_, size) => misshapen(lineUp.slice(0, size), limits)).find(Boolean);
    world.check(!fault || excused, () => `after a scale-in by the present costs, ${fault}`);
    await step("a scale-in", () => scale(dice.between(1, most - 1)));
    await step("an accident", accident);
    if (!fixedTemplate) await step("an update", () => apply({ image: "web:v3" }));
    await step("a scale", () => scale(dice.between(0, most)));
    await world.expectSilence();
  },
};
