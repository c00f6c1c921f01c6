/** A CloneSet's native sidecar changes its image again and again, under faults. */

import { CLONESETS } from "#api/cloneset/schema";
import { normalizeImage } from "#kube/image";
import { PODS } from "#kube/resource";
import { WEB } from "./cloneset.ts";
import { isReady } from "./pods.ts";

const SELECTOR = { matchLabels: { app: "web" } };
const initContainers = (image) => [{ name: "proxy", image, restartPolicy: "Always" }];

export const nativeSidecarScenario = {
  name: "native-sidecars",
  seeds: 10,
  kinds: ["CloneSet"],
  async play(world) {
    const { dice, clock, store, user } = world;
    await world.start();
    const replicas = dice.between(1, 4);
    const spec = { containers: [{ name: "app", image: "web:v1" }], initContainers: initContainers("proxy:v0") };
    const inPlaceUpdateStrategy = { gracePeriodSeconds: dice.pick([0, 2]) };
    const rollingUpdate = {
      podUpdatePolicy: dice.pick(["InPlaceIfPossible", "InPlaceOnly"]),
      maxUnavailable: 1,
      inPlaceUpdateStrategy,
    };
    const template = { metadata: { labels: SELECTOR.matchLabels }, spec };
    await user.create(CLONESETS, {
      metadata: WEB,
      spec: { replicas, selector: SELECTOR, template, updateStrategy: { rollingUpdate } },
    });
    const runs = (image) => (pod) =>
      isReady(pod) && pod.status.initContainerStatuses[0].image === normalizeImage(image);
    const reach = (image) =>
      world.converge(() => store.list(PODS).filter(runs(image)).length < replicas && `not every pod runs ${image}`);
    await reach("proxy:v0");

    world.onChange(PODS, ({ old, next }) => {
      if (!next) return world.fail(`pod ${old.metadata.name} was deleted`);
      world.check(
        next.status.containerStatuses[0].restartCount === 0,
        () => `the app in ${next.metadata.name} restarted`,
      );
      const down = store.list(PODS).filter((pod) => !isReady(pod)).length;
      world.check(down <= 1, () => `${down} pods are down`);
    });
    const ship = (image) =>
      world.insist(() =>
        user.patch(CLONESETS, WEB, { spec: { template: { spec: { initContainers: initContainers(image) } } } }),
      );
    world.startFaults();
    for (let step = 1; step < 6; step++) {
      await ship(`proxy:${dice.pick([`v${step}`, `v${step}`, "v0", "missing", "broken"])}`);
      await clock.sleep(dice.between(0, 8000));
    }
    await ship("proxy:last");
    world.stopFaults();
    await reach("proxy:last");
    await world.expectSilence();
  },
};
