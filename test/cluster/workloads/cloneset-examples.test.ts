import { expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { CLAIMS } from "#kube/resource";
import { clusterTest, uids } from "../../support/cluster.ts";
import { converged, setImage, statusReaches } from "../../support/kinds/cloneset.ts";

const test = clusterTest.concurrent;

test("examples/cloneset.yaml updates in place, and applying it again changes nothing", async ({ ns }) => {
  await ns.kubectl(["apply", "-f", "examples/cloneset.yaml"]);
  const before = await converged(ns);
  await ns.kubectl(["apply", "-f", "examples/cloneset.yaml"]);
  expect((await ns.get(CLONESETS, "web")).metadata.generation).toBe(1);
  await setImage(ns, "nginx:1.27");
  expect(uids(await converged(ns))).toEqual(uids(before));
});

test("examples/cloneset-hooks.yaml takes a pod out of service and holds it before deletion", async ({ ns }) => {
  await ns.kubectl(["apply", "-f", "examples/cloneset-hooks.yaml"]);
  await converged(ns, "gateway");
  await ns.kubectl(["scale", "cloneset/gateway", "--replicas=1"]);
  await statusReaches(ns, { replicas: 2, readyReplicas: 1 }, "gateway");
  await ns.kubectl([
    "label",
    "pods",
    "-l",
    "lifecycle.apps.kruise.io/state=PreparingDelete",
    "example.com/registered-",
  ]);
  expect(await converged(ns, "gateway")).toHaveLength(1);
});

test("examples/cloneset-claims.yaml gives each pod a bound claim", async ({ ns }) => {
  await ns.kubectl(["apply", "-f", "examples/cloneset-claims.yaml"]);
  const pods = await converged(ns, "cache");
  const claims = await ns.list(CLAIMS);
  expect(claims.map(({ metadata, status }) => [metadata.name, status.phase])).toEqual(
    pods.map(({ metadata }) => [`data-${metadata.name}`, "Bound"]),
  );
});
