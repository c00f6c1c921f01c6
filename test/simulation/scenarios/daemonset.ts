/** A random Advanced DaemonSet, edited in mid-update while nodes join and leave, under every fault. */
import { ADVANCED_DAEMON_SETS as SETS } from "#api/daemonset/schema";
import { PODS } from "#kube/resource";
import { answerHooks, WEB } from "./cloneset.ts";
import { accident, isActive, isAvailable, percentOf, recentAccidents, STATE, wasPlainlyAvailable } from "./pods.ts";
import {
  changingNodes,
  editor,
  knownSpecs,
  nodeOf,
  randomHook,
  randomImage,
  randomTemplate,
  settle,
  underFaults,
} from "./sets.ts";

const isLive = (pod) => isActive(pod) && pod.metadata.labels[STATE] !== "PreparingDelete";
const imageOf = ({ spec }) => spec.containers[0].image;

function randomSet(dice) {
  const { pick } = dice;
  const limit = pick([1, 2, "30%"]);
  const pace = pick([
    { maxSurge: limit },
    { maxUnavailable: limit },
    { maxUnavailable: limit, rollingUpdateType: "InPlaceIfPossible" },
  ]);
  const spec = {
    selector: { matchLabels: { app: "web" } },
    template: randomTemplate(dice, { nodeSelector: { pool: "in" } }),
    minReadySeconds: pick([0, 0, 3]),
    burstReplicas: pick([1, 250, 250]),
    revisionHistoryLimit: pick([0, 10]),
    updateStrategy: { rollingUpdate: { ...pace, partition: pick([0, 0, 0, 2]) } },
    lifecycle: { preDelete: randomHook(dice) },
  };
  return { metadata: WEB, spec };
}

function checkDaemonSet(world, nodes, { minReadySeconds, updateStrategy }) {
  const { maxSurge, maxUnavailable } = updateStrategy.rollingUpdate;
  const known = knownSpecs(world, SETS);
  const accidents = recentAccidents(world);
  const up = (pod) => isAvailable(world, pod, minReadySeconds);
  const on = (node) => world.store.list(PODS).filter((pod) => nodeOf(pod) === node && isLive(pod));
  /** The nodes where a surge began beside a pod that served, as far as the manager could know. */
  const surged = new Set();
  const counted = new Set();
  world.onChange(SETS, ({ next, byManager }) => {
    const serving = world.store.list(PODS).filter(up);
    if (byManager && next.status?.numberAvailable === serving.length)
      for (const { metadata } of serving) counted.add(metadata.uid);
  });
  world.onChange(PODS, ({ old, next, byManager }) => {
    if (!byManager) return;
    const node = nodeOf(next ?? old);
    const [selected, recent] = [nodes.selected(), nodes.recent()];
    const limit =
      percentOf(maxSurge ?? maxUnavailable, selected.length + recent.length, Math.ceil) + accidents() + recent.length;
    // Nodes that a partition leaves out are not charged.
    const whole = known().every((spec) => spec.updateStrategy.rollingUpdate.partition === 0);
    if (!old) {
      world.check(
        selected.includes(node) || recent.includes(node),
        () => `${node} got a pod, though it is not selected`,
      );
      world.check(maxSurge || on(node).length === 1, () => `${node} got a second pod`);
      if (on(node).some((pod) => up(pod) && counted.has(pod.metadata.uid))) surged.add(node);
      else surged.delete(node);
      const pairs = selected.filter((each) => surged.has(each) && on(each).length > 1).length;
      world.check(!whole || !surged.has(node) || pairs <= limit, () => `${pairs} nodes are surging`);
    }
    if (
      !wasPlainlyAvailable(world, old, minReadySeconds) ||
      up(next) ||
      !selected.includes(node) ||
      recent.includes(node)
    )
      return;
    const down = selected.filter((each) => !on(each).some(up));
    if (maxSurge)
      return world.check(!down.includes(node) || accidents() > 0, () => `${node} lost its only available pod`);
    world.check(!whole || down.length <= limit, () => `${down.join()} are all down`);
    const due = ({ template, updateStrategy: { rollingUpdate } }) => {
      const waiting = selected.filter(
        (each) => each !== node && on(each).some((pod) => imageOf(pod) !== imageOf(template)),
      );
      return (
        !rollingUpdate.paused &&
        imageOf(old) !== imageOf(template) &&
        waiting.length + accidents() + recent.length >= rollingUpdate.partition
      );
    };
    world.check(known().some(due), () => `the pod on ${node} was not due for an update`);
  });
}

function unconverged(world, nodes) {
  const { spec, status, metadata } = world.store.get(SETS, WEB);
  const [pods, selected] = [world.store.list(PODS), nodes.selected().sort()];
  const served = pods
    .filter((pod) => isAvailable(world, pod, spec.minReadySeconds))
    .map(nodeOf)
    .sort();
  if (pods.length !== selected.length || served.join() !== selected.join())
    return `${pods.length} pods serve ${served.join()}, not ${selected.join()}`;
  const updated = pods.filter((pod) => imageOf(pod) === imageOf(spec.template)).length;
  if (updated < selected.length - spec.updateStrategy.rollingUpdate.partition)
    return `only ${updated} pods run the template`;
  const counts = [
    status?.observedGeneration,
    status?.desiredNumberScheduled,
    status?.numberAvailable ?? 0,
    status?.updatedNumberScheduled,
  ];
  return counts.join() === [metadata.generation, pods.length, pods.length, updated].join()
    ? undefined
    : `the set says ${JSON.stringify(status)}`;
}

export const daemonSetScenario = {
  name: "daemonset",
  seeds: 20,
  kinds: ["DaemonSet"],
  async play(world) {
    const { dice, store } = world;
    await world.start();
    const nodes = await changingNodes(world);
    const set = randomSet(dice);
    checkDaemonSet(world, nodes, set.spec);
    answerHooks(world);
    await world.user.create(SETS, set);
    const { roll, image } = editor(world, SETS);
    let everBroken = false;
    world.onChange(SETS, ({ next }) => (everBroken ||= /broken|missing/.test(imageOf(next.spec.template))));
    if (dice.chance(0.7)) await world.converge(() => unconverged(world, nodes));
    await underFaults(world, () => {
      const pod = dice.pick(store.list(PODS).filter(isActive));
      const ship = () => image(randomImage(dice));
      const others = [
        () => roll({ partition: dice.between(0, 3) }),
        () => roll({ paused: dice.chance(0.5) }),
        () => pod && accident(world, pod),
      ];
      return dice.pick([ship, ship, ship, () => nodes.change(), () => nodes.change(), ...others])();
    });
    if (everBroken) await image("web:fixed");
    await roll({ paused: false, ...(everBroken && { partition: 0 }) });
    await settle(world, () => unconverged(world, nodes));
  },
};
