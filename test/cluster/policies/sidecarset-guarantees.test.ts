import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { PODS } from "#kube/resource";
import { eventually, isReady, ownSandboxTest } from "../../support/cluster.ts";
import { converged, running, setImage } from "../../support/kinds/cloneset.ts";
import { createSet, imagesOf, setSidecar, sidecarsReach, statusOf } from "../../support/kinds/sidecarset.ts";

const test = ownSandboxTest(["--feature-gates=PodUnavailableBudgetUpdateGate=true"]);

/** No simulated node has this name, so the pod costs the sandbox nothing. */
const podOf = (app) => ({
  metadata: { name: app, labels: { app } },
  spec: { nodeName: "elsewhere", containers: [{ name: "app", image: "web:v1" }] },
});

test("a CloneSet and a SidecarSet that update 20 pods at once under a 25% budget never have more than 5 down", async ({
  ns,
}) => {
  const readinessProbe = { tcpSocket: { port: 80 }, initialDelaySeconds: 1 };
  await createSet(ns, { sidecar: { readinessProbe }, updateStrategy: { maxUnavailable: "50%" } });
  await running(ns, { replicas: 20, rolling: { maxUnavailable: "50%" }, container: { readinessProbe } });
  await ns.create(BUDGETS, {
    apiVersion: "policy.kruise.io/v1beta1",
    kind: "PodUnavailableBudget",
    metadata: { name: "web" },
    spec: { selector: { matchLabels: { app: "web" } }, maxUnavailable: "25%" },
  });
  await eventually(async () => expect((await ns.get(BUDGETS, "web")).status.unavailableAllowed).toBe(5));
  const states = await ns.record();
  await Promise.all([setImage(ns, "web:v2"), setSidecar(ns, { image: "log:v2" })]);
  await sidecarsReach(ns, { updatedReadyPods: 20 });
  expect((await converged(ns)).map(imagesOf)).toEqual(
    Array.from({ length: 20 }, () => ({ log: "log:v2", app: "web:v2" })),
  );
  // A pod is down from the write that dooms a container, even before its kubelet says so.
  const isUp = (pod) =>
    isReady(pod) && pod.spec.containers.every(({ name, image }) => statusOf(pod, name).image.endsWith(image));
  expect(Math.max(...(await states()).map((pods) => 20 - pods.filter(isUp).length))).toBe(5);
});

test("while the manager is frozen, a selected pod is refused and any other is created and deleted", async ({ ns }) => {
  await createSet(ns);
  const manager = Number(await readFile(join(ns.layout.dir, "manager.pid"), "utf8"));
  process.kill(manager, "SIGSTOP");
  onTestFinished(() => process.kill(manager, "SIGCONT"));
  await ns.create(PODS, podOf("other"));
  await ns.kubectl(["delete", "pod", "other", "--force"]);
  // It takes the webhook's whole timeout: a shorter one on the request would race with the server's own reply.
  await expect(ns.create(PODS, podOf("web"))).rejects.toThrow(/failed calling webhook "mpod.kb.io"/);
  process.kill(manager, "SIGCONT");
  expect(imagesOf(await ns.create(PODS, podOf("web"))).log).toBe("log:v1");
});

test("a pod created the instant after its SidecarSet has the sidecar, 200 times out of 200", async ({ ns }) => {
  const sidecars = [];
  const worker = async (first) => {
    for (let i = first; i < 200; i += 8) {
      // Each set selects a label that no earlier one does, so the webhook's scope has to widen every time.
      await createSet(ns, { name: `${ns.name}-${i}`, selector: { matchLabels: { app: `app-${i}` } } });
      sidecars.push(imagesOf(await ns.create(PODS, podOf(`app-${i}`))).log);
    }
  };
  await Promise.all(Array.from({ length: 8 }, (_, i) => worker(i)));
  expect(sidecars).toEqual(Array(200).fill("log:v1"));
});
