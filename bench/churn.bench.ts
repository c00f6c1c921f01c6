import { test } from "vitest";
import { onBed } from "./support/bed.ts";
import { mebibytes, report } from "./support/process.ts";
import { CLONE_SET, create, serving } from "./support/workloads.ts";

const MINUTES = Number(process.env.BENCH_MINUTES ?? 20);
const PODS = 20;

test(
  "the manager's memory while CloneSets are created, updated and deleted",
  { timeout: (MINUTES + 10) * 60_000 },
  () =>
    onBed(async (bed) => {
      const [started, resident] = [performance.now(), []];
      let cycles = 0;
      for (; resident.length < MINUTES; cycles++) {
        // New names and images each time, so that anything kept by key would pile up.
        const [name, value] = [`web-${cycles}`, `web:v${cycles + 2}`];
        const set = await create(bed, CLONE_SET, PODS, name);
        await bed.until(serving(bed, PODS, "web:v1"));
        const edit = [{ op: "replace", path: "/spec/template/spec/containers/0/image", value }];
        await bed.ns.patch(CLONE_SET.resource, name, edit, { type: "json" });
        await bed.until(serving(bed, PODS, value));
        await bed.ns.client.delete(CLONE_SET.resource, set);
        await bed.until(() => bed.count === 0);
        if (performance.now() - started > (resident.length + 1) * 60_000)
          resident.push(mebibytes(bed.pids.manager, "VmRSS"));
      }
      report({ pods: cycles * PODS, "MiB after each minute": resident });
    }),
);
