import { writeFile } from "node:fs/promises";
import { test } from "vitest";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { forEachLimited } from "#kube/client/limits";
import { PODS } from "#kube/resource";
import { dryRun } from "../test/support/kinds/protection.ts";
import { createSet, sidecarsReach } from "../test/support/kinds/sidecarset.ts";
import { onBed, template } from "./support/bed.ts";
import { barChart } from "./support/chart.ts";
import { percentile, report } from "./support/process.ts";
import { CLONE_SET, DEPLOYMENT, lifeCycle } from "./support/workloads.ts";

const PODS_EACH = Number(process.env.BENCH_PODS ?? 1000);

test("a CloneSet against a Deployment: create, update and delete", async () => {
  const seconds = {};
  for (const workload of [DEPLOYMENT, CLONE_SET]) {
    const { kind } = workload.resource;
    const steps = Object.entries(await onBed((bed) => lifeCycle(bed, workload, PODS_EACH)));
    for (const [step, figures] of steps) report({ kind, step, ...figures });
    seconds[kind] = Object.fromEntries(steps.map(([step, figures]) => [step, figures.seconds]));
  }
  if (process.env.BENCH_CHART)
    await writeFile(process.env.BENCH_CHART, barChart(`Seconds for ${PODS_EACH} pods`, seconds));
});

test("a pod's admission, with no policy and with one sidecar", () =>
  onBed(async ({ ns }) => {
    async function time(step) {
      const { metadata, spec } = template("web", "web:v1");
      const times = [];
      while (times.length < 1200) {
        const started = performance.now();
        const { code, body } = await dryRun(ns, PODS, { metadata: { ...metadata, generateName: "web-" }, spec });
        if (code !== 201) throw new Error(body.message);
        times.push(performance.now() - started);
      }
      report({ step, p50Ms: percentile(times.slice(200), 0.5), p99Ms: percentile(times.slice(200), 0.99) });
    }
    await time("no policy");
    const sets = [await createSet(ns)];
    try {
      await time("one sidecar");
      await forEachLimited([...Array(500).keys()], 16, async (i) => {
        sets.push(await createSet(ns, { name: `${ns.name}-${i}`, selector: { matchLabels: { app: `other-${i}` } } }));
      });
      for (const { metadata } of sets) await sidecarsReach(ns, {}, metadata.name);
      await time("one sidecar, beside 500 other sets");
    } finally {
      await forEachLimited(sets, 16, (set) => ns.client.delete(SIDECARSETS, set));
    }
  }));
