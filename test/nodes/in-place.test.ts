import { expect } from "vitest";
import { eventually, fewestReady, imageOf, uids } from "../support/cluster.ts";
import { converged, running, setContainer, setImage, statusReaches } from "../support/kinds/cloneset.ts";
import { hammer, managerLease } from "../support/operations.ts";
import { exec, expose, incarnations, managers, signalPod, nodesTest as test } from "./support/nodes.ts";

const identities = (pods) => pods.map((pod) => [pod.metadata.uid, pod.status.podIP]);
const memoryLimit = async (ns, pod) =>
  Number(
    await exec(ns, pod, "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes"),
  );

test("real containers are updated and resized in place, and a client of their Service sees no failure", async ({
  ns,
}) => {
  const before = await running(ns, {
    rolling: { inPlaceUpdateStrategy: { gracePeriodSeconds: 5 } },
    container: {
      readinessProbe: { httpGet: { port: 80 }, periodSeconds: 1, timeoutSeconds: 10 },
      resources: { limits: { cpu: "100m", memory: "64Mi" } },
    },
  });
  const call = await expose(ns, "web");
  const answers = new Set();
  const finish = hammer(async () => answers.add((await call()).trim()));

  await setImage(ns, "web:v2");
  const updated = await converged(ns);
  for (const pod of updated) expect(await exec(ns, pod, "cat /www/index.html")).toBe("web:v2\n");

  await setContainer(ns, "resources", { limits: { cpu: "200m", memory: "96Mi" } });
  const resized = await converged(ns);
  for (const pod of resized) expect(await memoryLimit(ns, pod)).toBe(96 * 2 ** 20);

  const { count, failures } = await finish();
  expect(failures, `of ${count} requests`).toEqual([]);
  expect([...answers]).toEqual(["web:v1", "web:v2"]);
  expect(identities(resized)).toEqual(identities(before));
  expect(incarnations(resized)).toEqual(incarnations(updated));
});

test("when the leader is killed in mid-rollout, the other replica finishes within maxUnavailable", async ({ ns }) => {
  const replicas = (await managers(ns)).map(({ metadata }) => metadata.name);
  const leader = async () => (await managerLease(ns)).spec.holderIdentity.split("_")[0];
  const before = await running(ns, {
    replicas: 6,
    rolling: { maxUnavailable: 2, inPlaceUpdateStrategy: { gracePeriodSeconds: 2 } },
  });
  const states = await ns.record();
  const killed = await leader();
  await setImage(ns, "web:v2");
  await eventually(async () => expect((await ns.pods()).map(imageOf)).toContain("web:v2"));
  await signalPod(killed, "SIGKILL");
  expect((await ns.pods()).map(imageOf)).toContain("web:v1");

  // The kubelet starts the container again, and it could win the Lease. Frozen, it cannot.
  await eventually(() => signalPod(killed, "SIGSTOP"));
  await statusReaches(ns, { updatedAvailableReplicas: 6 });
  expect(await leader()).toBe(replicas.find((name) => name !== killed));
  expect(fewestReady(await states())).toBe(4);
  expect(uids(await converged(ns))).toEqual(uids(before));
  await signalPod(killed, "SIGCONT");
  await managers(ns);
});
