import { describe, expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { MARKERS } from "#api/probes/schema";
import { isCompleted, RESTARTS } from "#api/restart/schema";
import { PODS } from "#kube/resource";
import { condition, eventually, fewestReady, isReady, uids } from "../support/cluster.ts";
import { readyPod, statusIn } from "../support/kinds/agent.ts";
import { cloneSet, converged, editSet, running } from "../support/kinds/cloneset.ts";
import { expectOnlySidecarsRestarted, proxy } from "../support/kinds/native-sidecars.ts";
import { BASE, IDLE, publishImage } from "./support/images.ts";
import { agents, exec, nodesTest as test } from "./support/nodes.ts";

/** gRPC's health check: SERVING for the service `cart`, until /notes/down exists. */
const HEALTH_SERVER = `
  require("http2").createServer(async (request, response) => {
    const asked = request.url === "/grpc.health.v1.Health/Check" && (await request.toArray()).join("").endsWith("cart");
    response.setHeader("content-type", "application/grpc");
    response.addTrailers({ "grpc-status": asked ? 0 : 5 });
    response.end(Buffer.from([0, 0, 0, 0, 2, 8, require("fs").existsSync("/notes/down") ? 2 : 1]));
  }).listen(9000)`;

describe.concurrent("on real nodes", () => {
  test("a gRPC probe flips a condition", async ({ ns }) => {
    const volumeMounts = [{ name: "notes", mountPath: "/notes" }];
    const grpc = { port: 9000, service: "cart" };
    const containers = [
      { name: "shell", image: "web:v1", volumeMounts },
      // The kubelet's own probe shows that the server speaks real gRPC.
      {
        name: "app",
        image: BASE,
        args: ["-e", HEALTH_SERVER],
        volumeMounts,
        startupProbe: { grpc, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 100 },
      },
    ];
    const spec = { containers, volumes: [{ name: "notes", emptyDir: {} }], terminationGracePeriodSeconds: 1 };
    await ns.create(PODS, { metadata: { name: "web", labels: { app: "web" } }, spec });
    const probes = [
      { name: "cart", containerName: "app", probe: { grpc, timeoutSeconds: 20 }, podConditionType: "shop/cart" },
    ];
    await ns.create(MARKERS, {
      metadata: { name: "cart" },
      spec: { selector: { matchLabels: { app: "web" } }, probes },
    });
    const becomes = (expected) =>
      eventually(async () => expect(condition(await ns.get(PODS, "web"), "shop/cart")).toMatchObject(expected));
    await becomes({ status: "True" });
    await exec(ns, await readyPod(ns), "touch /notes/down");
    await becomes({ status: "False", message: "the gRPC service is NOT_SERVING" });
  });

  test("a liveness probe that fails in every pod restarts them one at a time, under a budget", async ({ ns }) => {
    await agents(ns);
    // A new container has a fresh /tmp, and so is well again.
    const livenessProbe = {
      exec: { command: ["test", "!", "-e", "/tmp/stuck"] },
      periodSeconds: 1,
      timeoutSeconds: 20,
      failureThreshold: 2,
    };
    const readinessProbe = { httpGet: { port: 80 }, initialDelaySeconds: 1, periodSeconds: 1, timeoutSeconds: 20 };
    const set = cloneSet({ replicas: 2, container: { livenessProbe, readinessProbe } });
    set.spec.template.metadata.annotations = { "apps.kruise.io/using-enhanced-liveness": "true" };
    await ns.create(BUDGETS, { metadata: { name: "web" }, spec: { selector: set.spec.selector, maxUnavailable: 1 } });
    await ns.create(CLONESETS, set);
    const before = await converged(ns);
    expect(before.map(({ spec }) => spec.containers[0].livenessProbe)).toEqual([undefined, undefined]);
    const [pods, requests] = [await ns.record(), await ns.record(RESTARTS)];
    await Promise.all(before.map((pod) => exec(ns, pod, "touch /tmp/stuck")));
    const after = await eventually(async () => {
      const now = await ns.pods();
      expect(now.map((pod) => isReady(pod) && statusIn(pod, "app").restartCount)).toEqual([1, 1]);
      return now;
    });
    expect(uids(after)).toEqual(uids(before));
    expect(fewestReady(await pods())).toBe(1);
    expect(Math.max(...(await requests()).map((all) => all.filter((each) => !isCompleted(each)).length))).toBe(1);
  });

  test("a native sidecar changes its image while the application's container keeps running", async ({ ns }) => {
    await publishImage("native:v1", IDLE);
    await publishImage("native:v2", IDLE, ["alias"]);
    const before = await running(ns, { replicas: 2, pod: proxy("native:v1") });
    const states = await ns.record();
    await editSet(ns, { template: { spec: proxy("native:v2") } });
    const after = await converged(ns);
    expectOnlySidecarsRestarted(before, after, "native:v2");
    expect(await ns.kubectl(["exec", after[0].metadata.name, "-c", "proxy", "--", "sh", "-c", "echo $IMAGE"])).toBe(
      "native:v2\n",
    );
    expect(fewestReady(await states())).toBeGreaterThanOrEqual(1);

    // The runtime may go on reporting the image by its first name, so only the agent's report ends this update.
    await editSet(ns, { template: { spec: proxy("native:alias") } });
    expect((await converged(ns)).map(({ status }) => status.initContainerStatuses[0].restartCount)).toEqual([2, 2]);
  });
});
