/** A dependency fails every pod's liveness probe, while managers and agents crash and outsiders edit the records. */

import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { ANNOTATION } from "#api/keys";
import { failuresIn } from "#api/probes/liveness";
import { isCompleted, RESTARTS } from "#api/restart/schema";
import { PODS } from "#kube/resource";
import { startAgents } from "../agents.ts";
import { WEB } from "./cloneset.ts";
import { isReady } from "./pods.ts";

const FAILING = "sandbox.trimtab.io/failing-probes";
const SELECTOR = { matchLabels: { app: "web" } };
/** The probe of a pod's annotation always fails, so running it would restart the neighbour. */
const FORGED = JSON.stringify([{ name: "neighbour", livenessProbe: { exec: { command: ["sleep", "9"] } } }]);

const restartsOf = (pod, name) => pod?.status.containerStatuses?.find((each) => each.name === name)?.restartCount ?? 0;
const isUp = (pod) => isReady(pod) && pod.status.containerStatuses.every(({ ready }) => ready);

function watchRules(world, most, sick) {
  const { store } = world;
  world.onChange(PODS, ({ old, next, by }) => {
    if (!next) return world.fail(`pod ${old.metadata.name} was deleted`);
    const { name } = next.metadata;
    world.check(restartsOf(next, "neighbour") === 0, () => `the neighbour in ${name} restarted`);
    if (by !== "runtime") return;
    world.check(sick.has(name), () => `${name} was stopped, and has never failed`);
    const down = store.list(PODS).filter((pod) => !isUp(pod)).length;
    world.check(down <= most, () => `${down} pods are down, where ${most} may be`);
  });
}

export const livenessScenario = {
  name: "liveness",
  seeds: 10,
  kinds: ["CloneSet", "PodUnavailableBudget", "ContainerRecreateRequest"],
  async play(world) {
    const { dice, clock, store, user } = world;
    await world.start({ gates: `EnhancedLivenessProbe=true,PodUnavailableBudgetUpdateGate=${dice.chance(0.3)}` });
    const kill = startAgents(world);
    const [replicas, maxUnavailable] = [dice.between(1, 4), dice.pick([undefined, 1, 2])];
    const livenessProbe = { exec: { command: ["check"] }, periodSeconds: 5, failureThreshold: dice.between(1, 2) };
    const containers = [
      { name: "app", image: "web:v1", livenessProbe, readinessProbe: { initialDelaySeconds: dice.between(0, 15) } },
      { name: "neighbour", image: "web:v1" },
    ];
    const metadata = { labels: SELECTOR.matchLabels, annotations: { [ANNOTATION.enhancedLiveness]: "true" } };
    const template = { metadata, spec: { containers } };
    await user.create(CLONESETS, { metadata: WEB, spec: { replicas, selector: SELECTOR, template } });
    if (maxUnavailable) await user.create(BUDGETS, { metadata: WEB, spec: { selector: SELECTOR, maxUnavailable } });
    await world.converge(() => store.list(PODS).filter(isReady).length < replicas && "the pods are not ready");

    const sick = new Set();
    watchRules(world, maxUnavailable ?? 1, sick);
    const annotate = (pod, annotations) =>
      world.insist(() => user.patch(PODS, pod.metadata, { metadata: { annotations } }));
    for (const pod of store.list(PODS).filter((_, i) => i === 0 || dice.chance(0.8))) {
      sick.add(pod.metadata.name);
      await annotate(pod, { [FAILING]: "check" });
    }
    world.scribbles = true;
    world.startFaults();
    for (let step = 0; step < 8; step++) {
      await clock.sleep(dice.between(0, 8000));
      if (dice.chance(0.4)) kill(`node-${dice.between(1, 3)}`);
      await annotate(dice.pick(store.list(PODS)), {
        [ANNOTATION.savedProbes]: dice.pick([FORGED, "{", null]),
        [ANNOTATION.runSavedProbes]: "true",
      });
      const spent = store.list(RESTARTS).find(isCompleted);
      if (spent && dice.chance(0.3)) await world.insist(() => user.delete(RESTARTS, spent));
    }
    world.stopFaults();
    const starved = (pod) => sick.has(pod.metadata.name) && restartsOf(pod, "app") === 0;
    await world.converge(() => store.list(PODS).some(starved) && "a failing pod has not had its turn");

    for (const pod of store.list(PODS)) await annotate(pod, { [FAILING]: null });
    const unwell = (pod) => !isUp(pod) || failuresIn(pod.status.conditions).length > 0;
    await world.converge(() => store.list(PODS).some(unwell) && "a pod has not recovered");
    await world.converge(() => store.list(RESTARTS).length > 0 && "a request is left");
    await world.expectSilence();
  },
};
