/** CRDs are missing, or may not be listed. The rest must work, and the manager must say what is off. */
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS } from "#kube/resource";
import { idOf } from "../server/store.ts";
import { applyExample, EXAMPLES, KINDS, START } from "./examples.ts";
import { Neighbour } from "./neighbour.ts";

export const outageScenario = {
  name: "outages",
  seeds: 8,
  kinds: KINDS.map(({ resource }) => resource.kind),
  async play(world) {
    const { clock, dice, server, seed } = world;
    const own = dice.pick([CLONESETS, ADVANCED_STATEFUL_SETS]);
    const [missing, midway] = [seed % 2 === 0, seed % 4 >= 2];
    const others = [
      ...KINDS.map(({ resource }) => resource),
      ...(missing ? [] : [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS]),
    ];
    const lost = others.filter(
      (resource) =>
        resource !== own &&
        !(seed <= 4 && resource.kind === "PodDeletionFlowControl") &&
        (seed <= 2 || dice.chance(0.5)),
    );
    const outage = missing ? server.uninstalled : server.denied;
    const begin = () => lost.map(idOf).forEach((id) => outage.add(id));
    world.trace(`${missing ? "missing" : "denied"}: ${lost.map(idOf).join(" ")}`);
    // By default the chart has a further role that lists everything.
    server.listsAll = seed % 8 > 4;
    world.tolerates = /may not list/;
    if (!midway) begin();
    await world.start({ ...START, replicas: dice.between(1, 2) });
    const neighbour = new Neighbour(world, own);
    // A policy that is still there brings the deletion of every pod to the webhook.
    await applyExample(
      world,
      "policies",
      EXAMPLES.flat().filter(({ kind }) => kind === "PodDeletionFlowControl" && !lost.some((it) => it.kind === kind)),
    );
    if (midway) begin();
    const outages = () => world.replicas.flatMap((replica) => replica.outages()).join("\n");
    const watched = lost.filter((resource) =>
      KINDS.some((kind) => kind.resource === resource && world.watches(resource)),
    );
    const cause = (resource) =>
      missing ? `the CRD ${idOf(resource)} is not installed` : `may not list and watch ${idOf(resource)} `;
    await world.converge(
      () =>
        watched
          .map(cause)
          .filter((each) => !outages().includes(each))
          .join(),
      300_000,
    );
    await clock.sleep(20_000);
    await neighbour.create();
    await neighbour.expectUnharmed();

    outage.clear();
    await world.converge(outages, 120_000);
    await neighbour.protect();
    await world.converge(
      () =>
        !neighbour.pods.every(({ metadata }) => metadata.annotations?.["pub.kruise.io/related-pub"]) &&
        "budgets are not back",
      60_000,
    );
    await neighbour.expectUnharmed();
  },
};
