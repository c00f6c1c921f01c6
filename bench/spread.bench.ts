import { loadavg } from "node:os";
import { expect } from "vitest";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { DEPLOYMENTS } from "#kube/resource";
import { eventually, ownSandboxTest } from "../test/support/cluster.ts";
import { deployment } from "../test/support/kinds/protection.ts";
import { countBy, inZone, spread, spreadSettles, subsetOf } from "../test/support/kinds/topology.ts";
import { Replicas } from "../test/support/replicas.ts";

const test = ownSandboxTest(["--nodes=6"]);
const [PODS, ROUNDS] = [500, 3];

/** Seconds from the scale-up until every pod exists, and until every pod is ready. */
async function scaleUp(ns, name, subsets, expected) {
  await ns.create(DEPLOYMENTS, deployment({ name, replicas: 0, pod: { terminationGracePeriodSeconds: 0 } }));
  if (subsets) {
    await ns.create(WORKLOAD_SPREADS, spread(subsets, { name }));
    await spreadSettles(
      ns,
      subsets.map(() => 0),
      name,
    );
  }
  const started = performance.now();
  const until = async (field) => {
    await eventually(async () => expect((await ns.get(DEPLOYMENTS, name)).status[field]).toBe(PODS));
    return Number(((performance.now() - started) / 1000).toFixed(1));
  };
  await ns.patch(DEPLOYMENTS, name, { spec: { replicas: PODS } });
  const times = { created: await until("replicas"), ready: await until("readyReplicas") };
  expect(countBy(await ns.pods(), subsetOf)).toEqual(expected);
  await ns.kubectl(["delete", "ws,deployment", "--all"]);
  await eventually(async () => expect((await ns.pods()).length).toBe(0));
  return times;
}

test("a Deployment from 0 to 500 pods, on two replicas: with no spread, one with no limit, and three limited subsets", async ({
  ns,
}) => {
  const replicas = await Replicas.start(ns.layout);
  try {
    for (let round = 1; round <= ROUNDS; round++) {
      const without = await scaleUp(ns, `plain-${round}`, undefined, { none: PODS });
      // It stores no places, so it shows what admission costs by itself.
      const unlimited = await scaleUp(ns, `open-${round}`, [{ name: "all" }], { all: PODS });
      const subsets = [inZone("a", "20%"), inZone("b", "30%"), inZone("c", "50%")];
      const limited = await scaleUp(ns, `spread-${round}`, subsets, { a: 100, b: 150, c: 250 });
      const ratio = (field) => (limited[field] / without[field]).toFixed(2);
      const ratios = { created: ratio("created"), ready: ratio("ready") };
      console.log(JSON.stringify({ without, unlimited, limited, ratios, load: loadavg()[0] }));
    }
    const reviews = await replicas.metric('controller_runtime_webhook_requests_total{webhook="/mutate-pod"');
    console.log(JSON.stringify({ "pods admitted by each replica": reviews }));
  } finally {
    await replicas.close();
  }
});
