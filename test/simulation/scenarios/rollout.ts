/** A staged release of every kind and style, among outsiders and under every fault. */
import { ROLLOUTS } from "#api/rollout/schema";
import { apiVersionOf, NODES, PODS } from "#kube/resource";
import { tagOf, WORKLOADS } from "../../support/kinds/release-workloads.ts";
import { runDaemonSets } from "../native/daemonsets.ts";
import { runDeployments } from "../native/deployments.ts";
import { runStatefulSets } from "../native/statefulsets.ts";
import { Outsiders, WEB } from "../release/outsiders.ts";
import { Promises } from "../release/promises.ts";

const NATIVE = { Deployment: runDeployments, StatefulSet: runStatefulSets, DaemonSet: runDaemonSets };

function randomStory({ pick, between, chance }) {
  const kind = pick(["Deployment", "Deployment", ...Object.keys(WORKLOADS)]);
  const maxSurge = pick([0, 1, "25%"]);
  const options = {
    maxSurge,
    maxUnavailable: pick(maxSurge === 0 ? [1, 2] : [0, 1, "25%"]),
    podUpdatePolicy: pick(["ReCreate", "InPlaceIfPossible"]),
    podManagementPolicy: pick(["OrderedReady", "Parallel"]),
    more: {
      ...(/Deployment|CloneSet/.test(kind) && chance(0.3) && { minReadySeconds: 3 }),
      ...(chance(0.3) && { revisionHistoryLimit: 0 }),
    },
  };
  const steps = [
    { replicas: pick([1, "25%"]) },
    { replicas: pick(["50%", "80%"]), pause: pick([{}, { duration: 6 }]) },
    { replicas: pick(["100%", "80%"]) },
  ];
  const { resource, daemon } = WORKLOADS[kind];
  const chances = { minReady: chance(0.5), mirrored: chance(0.2), rolloutId: chance(0.15), faulty: chance(0.5) };
  return { kind, resource, daemon, options, steps, size: between(2, 6), tag: "v1", crashed: new Map(), ...chances };
}

/** Kubernetes deletes the pods of a node that has gone. */
function collectPods(world) {
  const { store } = world;
  const collect = () => {
    for (const pod of store.list(PODS)) {
      const pin = pod.spec.affinity?.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0];
      if (pin && !store.get(NODES, { name: pin.matchFields[0].values[0] }))
        store.write(PODS, pod, undefined, "pod-collector");
    }
  };
  world.onChange(NODES, ({ next }) => next || world.clock.after(0, collect));
  world.onChange(PODS, ({ old }) => old || world.clock.after(0, collect));
}

async function interrupt(world, story, others, promises) {
  const { dice, clock } = world;
  const rest = async () => {
    world.stopFaults();
    await clock.sleep(story.faulty ? 20_000 : 8000);
    await world.converge(() => promises.unsettled(), 300_000);
    if (story.faulty) world.startFaults();
  };
  const moves = {
    approve: 5,
    sync: 3,
    scale: 4,
    deploy: 2,
    crash: 2,
    evict: 2,
    ...Object.fromEntries(
      ["recover", "undo", "kubectlUndo", "reapplyExport", "jump", "pause"].map((name) => [name, 1]),
    ),
  };
  const common = Object.entries(moves).flatMap(([name, weight]) => Array(weight).fill(name));
  for (let count = dice.between(3, 9); count > 0; count--) {
    if (dice.chance(0.25)) await rest();
    else await clock.sleep(dice.pick([0, 500, 3000, 8000]));
    const move = dice.chance(0.06) ? dice.pick(["promote", "restore", "recreate"]) : dice.pick(common);
    world.trace(`outsider: ${move}`);
    const rebuilds = move === "restore" || move === "recreate";
    if (rebuilds) await rest();
    await others[move]();
    if (rebuilds) await rest();
    else if (dice.chance(0.05)) await others.deploy(promises.stable);
  }
}

export const rolloutScenario = {
  name: "rollout",
  seeds: 200,
  kinds: ["CloneSet", "StatefulSet", "DaemonSet", "Rollout"],
  async play(world) {
    const { dice, clock, store, user } = world;
    const story = randomStory(dice);
    const { kind, resource, steps } = story;
    await world.start({ gates: `MinReadySecondsStrategy=${story.minReady}` });
    world.trace(JSON.stringify({ ...story, resource: undefined }));
    NATIVE[kind]?.(world);
    const others = new Outsiders(world, story);
    if (story.daemon) collectPods(world);
    if (story.daemon) await others.scale(story.size);
    await user.create(resource, others.manifest());
    const workloadRef = { apiVersion: apiVersionOf(resource), kind: resource.kind, name: WEB.name };
    await user.create(ROLLOUTS, { metadata: WEB, spec: { workloadRef, strategy: { canary: { steps } } } });
    const promises = new Promises(world, story);
    const unfinished = () => promises.unfinished(others.manifest());
    await world.converge(unfinished);

    const overOrphans = dice.chance(0.1);
    if (overOrphans) {
      await others.recreate("again");
      await world.converge(() => promises.unsettled());
    }
    if (story.faulty) world.startFaults();
    if (!overOrphans) await others.deploy();
    await interrupt(world, story, others, promises);
    others.recover();
    if (/broken/.test(story.tag))
      await others.deploy(dice.chance(0.5) && !/broken/.test(promises.stable) ? promises.stable : "fixed");
    // Kubernetes itself never replaces an ordered StatefulSet's broken pod, so the Rollout has to stay for that.
    const stuck = /Stateful/.test(kind) && [promises.stable, ...promises.pods.map(tagOf)].includes("broken");
    const ending = stuck ? "finish" : dice.pick(["finish", "finish", "delete", "disable"]);
    story.abandoned = ending !== "finish";
    world.trace(`ending: ${ending}`);
    if (ending === "delete") await user.delete(ROLLOUTS, store.get(ROLLOUTS, WEB));
    else await others.edit(ROLLOUTS, { spec: { disabled: ending === "disable", strategy: { paused: false } } });
    await clock.sleep(dice.pick([0, 5000]));
    world.stopFaults();
    const wantsPods = () => /wants no pods/.test(store.get(ROLLOUTS, WEB)?.status?.message);
    world.actor(ROLLOUTS, [100, 2000], () => (wantsPods() ? others.scale(2) : others.approve()))(WEB);
    await world.converge(unfinished);
    if (story.faulty) await world.expectSilence();
    world.check(!unfinished(), () => `it did not stay converged: ${unfinished()}`);
  },
};
