import { readFile } from "node:fs/promises";
import { expect } from "vitest";
import { VIRTUAL_APPS } from "#api/mesh/virtual-app";
import { LEASES, PODS } from "#kube/resource";
import { condition, eventually, isReady, uids } from "../support/cluster.ts";
import { converged, editSet, running } from "../support/kinds/cloneset.ts";
import { assign, Operator, routed, tenant, virtualApp } from "../support/kinds/mesh.ts";
import { barePod, readyPods } from "../support/kinds/protection.ts";
import { succeeds } from "../support/run.ts";
import { IMAGE, release } from "./support/helm.ts";
import { managers, nodesTest as test } from "./support/nodes.ts";

test("kubectl exec passes through the proxy to a pod of its subset", async ({ ns }) => {
  const [mine, theirs] = [await tenant(ns, "main"), await tenant(ns, "canary")];
  for (const each of [mine, theirs]) await each.create(PODS, barePod("web", { app: "web" }));
  await ns.create(VIRTUAL_APPS, virtualApp(ns));
  const unscheduled = { nodeName: undefined, schedulerName: "none" };
  const [main] = await Promise.all(["main", "canary"].map((subset) => Operator.start(ns, subset, unscheduled)));
  await routed(ns, [1, 1]);
  for (const each of [mine, theirs]) await readyPods(each, 1);
  const exec = ({ name }) => main.tryKubectl("exec", "-n", name, "web", "--", "cat", "/www/index.html");
  expect(await succeeds(exec(mine))).toBe("web:v1\n");
  expect((await exec(theirs)).stderr).toContain("does not own");
  await ns.kubectl(["delete", "virtualapp", "operator"]);
  await ns.kubectl(["delete", "namespace", mine.name, theirs.name, "--wait=false"]);
});

test("the example's shards start behind their proxies, and a moved namespace keeps its pods", async ({ ns }) => {
  const namespace = "kruise-shards";
  const example = await readFile("examples/mesh-shards.yaml", "utf8");
  const manifests = example.replaceAll(/image: .*/g, `image: ${IMAGE.repository}:${IMAGE.tag}`);
  await ns.kubectl(["create", "namespace", namespace]);
  await ns.kubectl(["apply", "-n", namespace, "-f", "-"], manifests);
  await release("upgrade", "--set=manager.extraArgs={--skip-controllers=cloneset-controller}");
  try {
    const shards = () =>
      eventually(async () => {
        const app = await ns.client.get(VIRTUAL_APPS, { namespace, name: "trimtab" });
        const pods = await ns.client.list(PODS, { namespace });
        expect(["Settled", "Served"].map((type) => condition(app, type)?.reason)).toEqual(["Settled", "Served"]);
        expect(app.status.subsets.map(({ leader }) => leader)).toEqual(pods.map(({ metadata }) => metadata.name));
        expect(pods.map(isReady)).toEqual([true, true]);
        return pods;
      });
    const first = await shards();
    for (const { status } of first) {
      const [proxy, operator] = [...status.initContainerStatuses, ...status.containerStatuses];
      expect([proxy.name, proxy.restartCount, operator.restartCount]).toEqual(["ctrlmesh-proxy", 0, 0]);
      expect(proxy.state.running.startedAt <= operator.state.running.startedAt).toBe(true);
    }
    const leases = await ns.client.list(LEASES, { namespace });
    expect(leases.map(({ metadata }) => metadata.name)).toEqual(["trimtab-shard", "trimtab-shard---second"]);

    const before = await running(ns, { replicas: 2 });
    await assign(ns, { "trimtab-shard": "second" });
    await eventually(async () => expect(uids(await shards())).not.toContain(first[0].metadata.uid));
    await editSet(ns, { replicas: 3 });
    expect(uids(await converged(ns))).toEqual(expect.arrayContaining(uids(before)));
    expect(uids(await shards())).toContain(first[1].metadata.uid);
  } finally {
    await ns.kubectl(["delete", "-n", namespace, "-f", "-"], manifests);
    await release("upgrade");
    await managers(ns);
  }
});
