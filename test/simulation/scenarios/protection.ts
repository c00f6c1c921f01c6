/** Budgets and flow control, with clients racing to disrupt pods from the instant that a policy exists. */

import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { FLOW_CONTROLS } from "#api/flow-control/kind";
import { PODS, pathOf, VALIDATING_WEBHOOKS } from "#kube/resource";
import { NAMESPACE } from "../world.ts";
import { setField, unconverged, WEB } from "./cloneset.ts";
import { isActive, isReady, percentOf } from "./pods.ts";

/** A deletion takes effect at most this long after its charge: then the API server gives up on the webhook. */
const WEBHOOK_TIMEOUT = 10_000;
const POD_SPEC = {
  containers: [
    {
      name: "app",
      image: "web:v1",
      env: [{ name: "MODE", value: "1" }],
      readinessProbe: { tcpSocket: { port: 80 }, initialDelaySeconds: 3 },
    },
  ],
};
const SELECTOR = { matchLabels: { app: "web" } };

/** Refusals are expected: the rules look at what happens to the pods. */
function remove(world, { metadata }) {
  const eviction = {
    method: "POST",
    path: pathOf(PODS, metadata, "eviction"),
    body: { metadata: { name: metadata.name } },
  };
  return world.server.handle(
    world.dice.chance(0.5) ? eviction : { method: "DELETE", path: pathOf(PODS, metadata) },
    "client",
  );
}

function volley(world, pods, most) {
  const { dice } = world;
  return Promise.all(
    Array.from({ length: pods.length && dice.between(1, most) }, () => remove(world, dice.pick(pods))),
  );
}

async function expectNoScope(world) {
  const entries = () => world.store.get(VALIDATING_WEBHOOKS, { name: "kruise-validating-pods" }).webhooks ?? [];
  await world.converge(() => entries().length > 0 && "pods still depend on the manager");
  await world.expectSilence();
}

export const budgetScenario = {
  name: "budget",
  seeds: 20,
  kinds: ["CloneSet", "PodUnavailableBudget"],
  async play(world) {
    const { dice, clock, store } = world;
    await world.start({ gates: "PodUnavailableBudgetUpdateGate=true", replicas: dice.pick([1, 2, 2]) });
    const replicas = dice.between(3, 7);
    const rollingUpdate = { podUpdatePolicy: dice.pick(["ReCreate", "InPlaceIfPossible"]), maxUnavailable: "100%" };
    const template = { metadata: { labels: SELECTOR.matchLabels }, spec: POD_SPEC };
    await world.user.create(CLONESETS, {
      metadata: WEB,
      spec: { replicas, selector: SELECTOR, template, updateStrategy: { rollingUpdate } },
    });
    await world.converge(() => unconverged(world));
    const maxUnavailable = dice.pick([1, 2, "25%"]);
    const desired = replicas - percentOf(maxUnavailable, replicas, Math.ceil);
    const ready = () => store.list(PODS).filter(isReady);
    world.onChange(PODS, () =>
      world.check(ready().length >= desired, () => `${ready().length} pods are ready, and the budget needs ${desired}`),
    );

    world.startFaults();
    const pods = dice.pick([
      { selector: SELECTOR },
      { targetRef: { apiVersion: "apps.kruise.io", kind: "CloneSet", name: "web" } },
    ]);
    const budget = await world.insist(() =>
      world.user.create(BUDGETS, { metadata: WEB, spec: { ...pods, maxUnavailable } }),
    );
    for (let round = 0; round < 5; round++) {
      await volley(world, ready(), 8);
      await clock.sleep(dice.pick([0, 300, 3000, 12_000]));
      // A controller asks the budgets in its cache, so an update is guarded once the leader has heard of this one.
      const heard = store.list(PODS).some(({ metadata }) => metadata.annotations?.["pub.kruise.io/related-pub"]);
      if (heard && dice.chance(0.4)) await setField(world, "template/spec/containers/0/image", `web:v${round + 2}`);
    }
    world.stopFaults();
    await world.converge(() => {
      const { status } = store.get(BUDGETS, WEB);
      const whole =
        status?.unavailableAllowed === replicas - desired && !status.disruptedPods && !status.unavailablePods;
      return unconverged(world) ?? (!whole && `the budget says ${JSON.stringify(status)}`);
    });
    await world.user.delete(BUDGETS, budget);
    await expectNoScope(world);
  },
};

export const flowControlScenario = {
  name: "flow-control",
  seeds: 20,
  kinds: ["CloneSet", "PodDeletionFlowControl"],
  async play(world) {
    const { dice, clock, store } = world;
    await world.start({ replicas: dice.pick([1, 2, 2]) });
    for (let i = 0; i < 12; i++)
      await world.user.create(PODS, { metadata: { namespace: NAMESPACE, name: `pod-${i}` }, spec: POD_SPEC });
    const rules = [
      { seconds: dice.pick([20, 30]), limit: dice.between(2, 4) },
      { seconds: 70, limit: dice.between(5, 8) },
    ];
    const deletions = [];
    world.onChange(PODS, ({ old, next }) => {
      if (!isActive(old) || isActive(next)) return;
      deletions.push(clock.time);
      for (const { seconds, limit } of rules) {
        const recent = deletions.filter((time) => time > clock.time - seconds * 1000 + WEBHOOK_TIMEOUT).length;
        world.check(recent <= limit, () => `${recent} deletions within ${seconds} s, over the limit of ${limit}`);
      }
    });

    world.startFaults();
    // With two objects, a request can be charged by the first and refused by the second.
    const controls = [];
    for (const [i, group] of dice.pick([[rules], rules.map((rule) => [rule])]).entries()) {
      const limitRules = group.map(({ seconds, limit }) => ({ interval: `${seconds}s`, limit }));
      controls.push(
        await world.insist(() =>
          world.user.create(FLOW_CONTROLS, { metadata: { name: `brake-${i}` }, spec: { limitRules } }),
        ),
      );
    }
    const active = () => store.list(PODS).filter(isActive);
    for (let round = 0; active().length > 0; round++) {
      if (round === 8) world.stopFaults();
      world.check(round < 100, () => "the flow control never reopens");
      await volley(world, active(), 8);
      await clock.sleep(round < 8 ? dice.pick([0, 300, 3000, 12_000]) : 10_000);
    }
    world.stopFaults();
    await world.converge(() => {
      const busy = store
        .list(FLOW_CONTROLS)
        .find(({ status }) => status.pending || status.rules.some(({ used }) => used > 0));
      return busy && `the ledger says ${JSON.stringify(busy.status)}`;
    });
    for (const control of controls) await world.user.delete(FLOW_CONTROLS, control);
    await expectNoScope(world);
  },
};
