/** A SidecarSet edited in mid-upgrade, alone and beside a CloneSet with which it shares a budget, under every fault. */

import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { MUTATING_WEBHOOKS, PODS } from "#kube/resource";
import { stateOf } from "#runtime/admission/scope/configuration";
import { NAMESPACE } from "../world.ts";
import { setField, WEB } from "./cloneset.ts";
import { accident, isActive, isReady } from "./pods.ts";

const LOG = { name: "log" };
const EMPTY = "empty:v1";
const selector = { matchLabels: { app: "web" } };

const statusOf = (pod, name) => pod.status.containerStatuses?.find((status) => status.name === name);
const runs = (pod, { name, image }) => statusOf(pod, name)?.ready && statusOf(pod, name).image.endsWith(`/${image}`);
const sidecars = (pod) => pod.spec.containers.filter(({ name, image }) => name !== "app" && image !== EMPTY);
/** Ready, and with no restart to come. */
const isUp = (pod) => isReady(pod) && pod.spec.containers.every((container) => runs(pod, container));
const isAtRest = (pod) => isUp(pod) && sidecars(pod).length === 1;

function setOf(dice, updateStrategy, rest) {
  const upgradeStrategy = dice.chance(0.5) ? { upgradeType: "HotUpgrade", hotUpgradeEmptyImage: EMPTY } : undefined;
  const readinessProbe = { tcpSocket: { port: 80 }, initialDelaySeconds: dice.pick([0, 2]) };
  const containers = [{ name: "log", image: "log:v1", upgradeStrategy, readinessProbe }];
  return { metadata: LOG, spec: { selector, containers, updateStrategy, ...rest } };
}

function setImage(world, tag) {
  const change = [{ op: "add", path: "/spec/containers/0/image", value: `log:${tag}` }];
  return world.insist(() => world.user.patch(SIDECARSETS, LOG, change, { type: "json" }));
}

function pending(world) {
  const { spec, status, metadata } = world.store.get(SIDECARSETS, LOG);
  const pods = world.store.list(PODS).filter(isActive);
  const behind = pods.find((pod) => !isAtRest(pod) || sidecars(pod)[0].image !== spec.containers[0].image);
  if (behind) return `pod ${behind.metadata.name} has ${JSON.stringify([behind.spec, behind.status])}`;
  const reported = status?.observedGeneration === metadata.generation && (status.updatedReadyPods ?? 0) === pods.length;
  return reported ? undefined : `the set says ${JSON.stringify(status)}`;
}

/** An edit that was admitted but never stored leaves a mark in the webhook's scope, which goes at its deadline. */
const marksLeft = (world) =>
  world.store.list(MUTATING_WEBHOOKS).some((each) => stateOf(each)?.pending.length) && "the scope still has a mark";

function checkPods(world, { spec }, ordered) {
  const upgrading = new Set();
  const everReady = new Set();
  world.onChange(PODS, ({ old, next, byManager }) => {
    const { uid, name } = (next ?? old).metadata;
    if (!isActive(next) || isAtRest(next)) upgrading.delete(uid);
    if (!next) return;
    world.check(sidecars(next).length > 0, () => `pod ${name} has no sidecar`);
    world.check(!statusOf(next, "app")?.restartCount, () => `the application in ${name} restarted`);
    next.spec.containers.forEach((container, i, all) => {
      const early =
        ordered && i > 0 && statusOf(next, container.name)?.containerID && !everReady.has(`${uid} ${all[i - 1].name}`);
      world.check(!early, () => `container ${container.name} of ${name} started out of turn`);
      if (statusOf(next, container.name)?.ready) everReady.add(`${uid} ${container.name}`);
    });
    if (!byManager || JSON.stringify(old.spec) === JSON.stringify(next.spec)) return;
    if (isAtRest(old)) upgrading.add(uid);
    world.check(upgrading.size <= spec.updateStrategy.maxUnavailable, () => `${upgrading.size} pods are in an upgrade`);
    const serves = (pod) => sidecars(pod).some((container) => runs(pod, container));
    world.check(!spec.containers[0].upgradeStrategy || !serves(old) || serves(next), () => `no twin serves in ${name}`);
  });
}

export const sidecarSetScenario = {
  name: "sidecarset",
  seeds: 60,
  kinds: ["SidecarSet", "PodUnavailableBudget", "CloneSet"],
  async play(world) {
    const { dice, clock } = world;
    await world.start();
    const ordered = dice.chance(0.4);
    const annotations = { "apps.kruise.io/container-launch-priority": "Ordered" };
    const rest = {
      revisionHistoryLimit: dice.pick([1, 10]),
      patchPodMetadata: ordered ? [{ annotations }] : undefined,
    };
    const set = setOf(dice, { maxUnavailable: dice.between(1, 2) }, rest);
    const pod = {
      metadata: { namespace: NAMESPACE, generateName: "web-", labels: selector.matchLabels },
      spec: { containers: [{ name: "app", image: "web:v1" }] },
    };
    const createPod = () => world.insist(() => world.user.create(PODS, pod));
    const strategy = (updateStrategy) =>
      world.insist(() => world.user.patch(SIDECARSETS, LOG, { spec: { updateStrategy } }));
    checkPods(world, set, ordered);
    if (dice.chance(0.5)) world.startFaults();
    await world.insist(() => world.user.create(SIDECARSETS, set));
    for (let pods = dice.between(2, 5); pods > 0; pods--) await createPod();
    if (dice.chance(0.7)) await world.converge(() => pending(world));
    world.startFaults();
    for (let edits = dice.between(2, 7); edits > 0; edits--) {
      const victim = dice.pick(world.store.list(PODS).filter(isActive));
      const image = () => setImage(world, dice.pick(["v1", "v2", "v3", "broken", "missing"]));
      await dice.pick([
        ...[image, image, image, createPod],
        () => strategy({ partition: dice.between(0, 3) }),
        () => strategy({ paused: dice.chance(0.5) }),
        () => victim && accident(world, victim),
      ])();
      await clock.sleep(dice.pick([0, 100, 700, 3000, 8000]));
    }
    world.stopFaults();
    await setImage(world, dice.pick(["v1", "v4"]));
    await strategy({ partition: 0, paused: false });
    await world.converge(() => pending(world));
    await world.converge(() => marksLeft(world));
    await world.expectSilence();
    world.check(!pending(world), () => `it did not stay converged: ${pending(world)}`);
  },
};

export const sharedBudgetScenario = {
  name: "shared-budget",
  seeds: 6,
  kinds: ["SidecarSet", "PodUnavailableBudget", "CloneSet"],
  async play(world) {
    const { dice, clock } = world;
    await world.start({ gates: "PodUnavailableBudgetUpdateGate=true" });
    const rolling = {
      maxUnavailable: "50%",
      podUpdatePolicy: dice.pick(["InPlaceIfPossible", "InPlaceIfPossible", "ReCreate"]),
    };
    await world.user.create(SIDECARSETS, setOf(dice, { maxUnavailable: "50%" }));
    const template = {
      metadata: { labels: selector.matchLabels },
      spec: { containers: [{ name: "app", image: "web:v1" }] },
    };
    const spec = { replicas: 20, selector, template, updateStrategy: { rollingUpdate: { ...rolling, partition: 0 } } };
    await world.user.create(CLONESETS, { metadata: WEB, spec });
    await world.user.create(BUDGETS, { metadata: WEB, spec: { selector, maxUnavailable: "25%" } });
    const unsettled = () => {
      const { image } = world.store.get(CLONESETS, WEB).spec.template.spec.containers[0];
      const done = world.store.list(PODS).filter((pod) => isUp(pod) && runs(pod, { name: "app", image })).length;
      return done === 20 ? pending(world) : `${done} pods run ${image}`;
    };
    await world.converge(unsettled);
    let mostDown = 0;
    world.onChange(PODS, () => {
      mostDown = Math.max(mostDown, 20 - world.store.list(PODS).filter(isUp).length);
      world.check(mostDown <= 5, () => `${mostDown} of 20 pods are down`);
    });
    world.startFaults();
    await Promise.all([setField(world, "template/spec/containers/0/image", "web:v2"), setImage(world, "v2")]);
    await clock.sleep(dice.pick([5000, 20_000, 60_000]));
    world.stopFaults();
    await world.converge(unsettled);
    await world.converge(() => marksLeft(world));
    await world.expectSilence();
    world.check(mostDown > 0, () => "no pod was ever down, so the rule saw nothing");
  },
};
