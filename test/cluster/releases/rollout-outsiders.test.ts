/**
 * Seeded outsiders against the real API server and controller manager. The verdict comes from a watch on the pods and
 * from what the test itself has approved, never from Trimtab's status. `TEST_SEEDS=3,4` picks other seeds.
 */

import { expect } from "vitest";
import { ROLLOUTS } from "#api/rollout/schema";
import { approve } from "#features/rollout/commands";
import { PODS } from "#kube/resource";
import { dice } from "../../simulation/time.ts";
import { eventually, isReady } from "../../support/cluster.ts";
import { casesOf, countOf, KINDS, Release } from "../../support/kinds/release.ts";
import { limitsOf, shareOf } from "../../support/kinds/release-workloads.ts";
import { markersOn, outcome, podsAre, releaseTest, rolloutReaches } from "../../support/kinds/rollout.ts";

const test = releaseTest(["--nodes=8"]).concurrent;
const SEEDS = (process.env.TEST_SEEDS ?? "1").split(",").map(Number);
const STEPS = ["25%", "50%", "100%"];
const FORMS = ["apply", "force", "replace", "client-side", "patch"];

/** The outsiders act in bursts. Between two rests, the promises are judged by the most lenient size of the burst. */
class Trial {
  step = 1;
  version = 1;
  #judged = 0;
  #accidents = 0;

  constructor(release, random) {
    Object.assign(this, { release, ns: release.ns, random, sizes: [release.options.replicas], forms: ["apply"] });
  }

  get tag() {
    return `v${this.version}`;
  }

  /** An apply without force conflicts with other people's changes by design, so it is used only while there are none. */
  sync(changes) {
    const form = this.random.pick(this.forms.every((each) => /apply|force/.test(each)) ? FORMS : FORMS.slice(1));
    this.forms.push(form);
    return this.release.write(form, changes);
  }

  /** At rest, `plan` foresees what the promises demand of a new version and of a scale. */
  async foresee() {
    const { release, step } = this;
    const { replicas } = release.options;
    expect(await release.plannedStep({ tag: "next" }), "plan").toBe(shareOf(STEPS[0], replicas));
    const more = replicas + 3;
    if (!release.daemon)
      expect(await release.plannedStep({ replicas: more }), "plan").toBe(shareOf(STEPS[step - 1], more));
  }

  deploy() {
    [this.version, this.step] = [this.version + 1, 1];
    return this.sync({ tag: this.tag });
  }

  scale() {
    this.sizes.push(this.random.pick([0, 1, 2, 5, 8]));
    return this.release.scale(this.sizes.at(-1));
  }

  async evict() {
    const pod = this.random.pick(await this.ns.pods());
    this.#accidents++;
    if (pod) await this.ns.client.delete(PODS, pod);
  }

  async approve() {
    if (this.step > 1) return;
    await this.rest();
    await approve({ client: this.ns.client, namespace: this.ns.name }, "web", { step: this.step++ });
  }

  async rest() {
    const { release, tag, step } = this;
    const { kind, options } = release;
    const holdID = (await release.get()).metadata.labels["trimtab.io/hold"];
    await rolloutReaches(this.ns, { currentStepIndex: step, currentStepState: "StepPaused", canaryStatus: { holdID } });
    await release.rests(tag, shareOf(STEPS[step - 1], options.replicas));
    const states = await release.states();
    const most = Math.max(
      ...this.sizes.map((size) => shareOf(STEPS[step - 1], size) + limitsOf(kind, options, size).surge),
    );
    const floor = Math.min(...this.sizes.map((size) => limitsOf(kind, options, size).floor)) - this.#accidents;
    for (const pods of states.slice(this.#judged)) {
      expect(countOf(pods, tag), "exposure").toBeLessThanOrEqual(most);
      expect(pods.filter(isReady).length, "availability").toBeGreaterThanOrEqual(floor);
    }
    [this.#judged, this.#accidents, this.sizes] = [states.length, 0, [options.replicas]];
  }
}

test.for(casesOf(KINDS).flatMap((kind) => SEEDS.map((seed) => [kind, seed])))(
  "a %s keeps the promises under seed %i",
  async ([kind, seed], { ns }) => {
    const random = dice(seed * KINDS.length + KINDS.indexOf(kind));
    const maxSurge = random.pick([0, 1]);
    const pace = { maxSurge, maxUnavailable: random.pick(maxSurge ? [0, 1] : [1, 2]) };
    const podManagementPolicy = random.pick(["OrderedReady", "Parallel"]);
    const release = await Release.start(ns, kind, { steps: STEPS, podManagementPolicy, ...pace });
    const before = (await release.get()).spec;
    const trial = new Trial(release, random);
    await trial.deploy();
    for (let burst = 0; burst < 5; burst++) {
      for (let count = random.between(1, 3); count > 0; count--)
        await trial[random.pick(["sync", "sync", "scale", "scale", "scale", "evict", "evict", "approve", "deploy"])]();
      await trial.rest();
      await trial.foresee();
    }
    await release.scale(4);
    trial.sizes.push(4);
    await trial.approve();
    await trial.rest();
    await approve({ client: ns.client, namespace: ns.name }, "web", { step: 2 });
    expect(await outcome(ns, release.resource)).toBe(true);
    await podsAre(ns, { [trial.tag]: 4 });
    await ns.client.delete(ROLLOUTS, await ns.get(ROLLOUTS, "web"));
    await eventually(async () => expect(await ns.get(ROLLOUTS, "web")).toBeUndefined());
    const after = await release.get();
    expect([{ ...after.spec, template: 0 }, markersOn(after), after.metadata.labels]).toEqual([
      { ...before, template: 0 },
      [],
      undefined,
    ]);
  },
);
