import { test } from "vitest";
import { forEachLimited } from "#kube/client/limits";
import { onBed } from "./support/bed.ts";
import { report } from "./support/process.ts";
import { CLONE_SET, create, serving } from "./support/workloads.ts";

test.for([
  [1, 500],
  [1, 5000],
  [1000, 5],
])("creating %i CloneSets of %i pods", ([sets, each]) =>
  onBed(async (bed) => {
    const [pods, names] = [sets * each, Array.from({ length: sets }, (_, i) => `web-${i}`)];
    const begin = () => forEachLimited(names, 16, (name) => create(bed, CLONE_SET, each, name));
    report({ sets, each, ...(await bed.measure({ pods, requests: sets }, begin, serving(bed, pods, "web:v1"))) });
  }),
);
