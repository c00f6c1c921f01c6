import { BUDGETS } from "#api/budget/schema";
import { FLOW_CONTROLS } from "#api/flow-control/kind";
import { forEachLimited } from "#kube/client/limits";
import { PODS } from "#kube/resource";
import { ownSandboxTest } from "../test/support/cluster.ts";
import { barePod, budget, readyPods, tryDelete } from "../test/support/kinds/protection.ts";
import { Replicas } from "../test/support/replicas.ts";

const test = ownSandboxTest();
const [PODS_EACH, CLIENTS] = [1000, 32];
const range = (length) => Array.from({ length }, (_, i) => i);

async function mustDelete(ns, pod, query) {
  const { code, body } = await tryDelete(ns, pod, PODS, query);
  if (code !== 200) throw new Error(body.message);
}

/** The pods are never scheduled, so the simulated nodes take no part of the machine. */
async function deletionsPerSecond(ns, prefix) {
  const pods = [];
  await forEachLimited(range(PODS_EACH), CLIENTS, async (i) => {
    pods.push(await ns.create(PODS, barePod(`${prefix}-${i}`, {}, { schedulerName: "none" })));
  });
  const started = performance.now();
  await forEachLimited(pods, CLIENTS, (pod) => mustDelete(ns, pod));
  return Math.round((PODS_EACH * 1000) / (performance.now() - started));
}

test("deletions a second, without and with a flow control, on two replicas", async ({ ns }) => {
  const replicas = await Replicas.start(ns.layout);
  try {
    const without = await deletionsPerSecond(ns, "free");
    const spec = { limitRules: ["10m", "1h", "24h"].map((interval) => ({ interval, limit: 1_000_000 })) };
    await ns.client.create(FLOW_CONTROLS, {
      apiVersion: "policy.kruise.io/v1alpha1",
      kind: FLOW_CONTROLS.kind,
      metadata: { name: "bench" },
      spec,
    });
    const guarded = await deletionsPerSecond(ns, "charged");
    const { status } = await ns.client.get(FLOW_CONTROLS, { name: "bench" });
    const byReplica = await replicas.metric('pod_deletion_flow_control{name="bench",result="charged"}');
    console.log(JSON.stringify({ without, guarded, used: status.rules[0].used, byReplica }));
    await ns.kubectl(["delete", "pdfc", "bench"]);

    await ns.create(PODS, barePod("bystander", { app: "web" }));
    const [pod] = await readyPods(ns, 1);
    const median = async () => {
      const times = [];
      while (times.length < 300) {
        const started = performance.now();
        await mustDelete(ns, pod, { dryRun: "All" });
        times.push(performance.now() - started);
      }
      return times.sort((a, b) => a - b)[150].toFixed(1);
    };
    const create = (i) =>
      ns.create(
        BUDGETS,
        budget({ selector: { matchLabels: { app: `app-${i}`, team: `team-${i}` } }, maxUnavailable: 1 }, `app-${i}`),
      );
    await forEachLimited(range(40), 8, create);
    const widest = await median();
    await forEachLimited(
      range(460).map((i) => i + 40),
      32,
      create,
    );
    console.log(
      JSON.stringify({ "unselected pod, median ms": { "40 budgets": widest, "500 budgets": await median() } }),
    );
  } finally {
    await replicas.close();
  }
});
