import { readFile } from "node:fs/promises";
import { VIRTUAL_APPS } from "#api/mesh/virtual-app";
import { forEachLimited } from "#kube/client/limits";
import { PODS, pathOf } from "#kube/resource";
import { ownSandboxTest } from "../test/support/cluster.ts";
import { Operator, routed, tenant, virtualApp } from "../test/support/kinds/mesh.ts";
import { barePod } from "../test/support/kinds/protection.ts";

const test = ownSandboxTest(["--nodes=0"]);
const UNSCHEDULED = { nodeName: undefined, schedulerName: "none" };
const range = (length) => Array.from({ length }, (_, i) => i);

async function peakMiB({ proxy }) {
  const status = await readFile(`/proc/${proxy.child.pid}/status`, "utf8");
  return Math.round(Number(/VmHWM:\s*(\d+)/.exec(status)[1]) / 1024);
}

/** The two ways take turns, so that both meet the same load. */
async function medians(transports, request, rounds) {
  const times = transports.map(() => []);
  for (let round = 0; round < rounds; round++)
    for (const [i, http] of transports.entries()) {
      const started = performance.now();
      const { code, body } = await http.send(request(round * 2 + i));
      if (code !== 200) throw new Error(body.message);
      times[i].push(performance.now() - started);
    }
  const [direct, proxied] = times.map((each) => Number(each.sort((a, b) => a - b)[rounds >> 1].toFixed(1)));
  return { direct, proxied };
}

test("the proxy's added latency, and its memory on a list of 10,000 pods", async ({ ns }) => {
  const [mine] = [await tenant(ns, "main"), await tenant(ns, "canary")];
  await ns.create(VIRTUAL_APPS, virtualApp(ns));
  const [main] = await Promise.all(["main", "canary"].map((subset) => Operator.start(ns, subset, UNSCHEDULED)));
  await routed(ns, [1, 1]);
  const create = (i) => mine.create(PODS, barePod(`web-${i}`, { app: "web" }, UNSCHEDULED));
  const both = [ns.http, main.http];
  const path = pathOf(PODS, (await create("first")).metadata);
  const patch = (i) => ({
    method: "PATCH",
    path,
    contentType: "application/merge-patch+json",
    body: { metadata: { annotations: { round: String(i) } } },
  });
  const figures = { "idle MiB": await peakMiB(main) };
  figures["get, ms"] = await medians(both, () => ({ method: "GET", path }), 1000);
  figures["patch, ms"] = await medians(both, patch, 1000);
  let made = 1;
  for (const size of [1000, 10_000]) {
    await forEachLimited(range(size).slice(made), 32, create);
    made = size;
    const list = () => ({ method: "GET", path: pathOf(PODS, { namespace: mine.name }) });
    figures[`list of ${size}, ms`] = { ...(await medians(both, list, 5)), "peak MiB": await peakMiB(main) };
  }
  console.log(JSON.stringify(figures, null, 2));
});
