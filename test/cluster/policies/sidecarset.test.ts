import { expect } from "vitest";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { CONFIG_MAPS, EVENTS, NAMESPACES, PODS } from "#kube/resource";
import { clusterTest, condition, eventually, fewestReady, isReady, uids } from "../../support/cluster.ts";
import { running } from "../../support/kinds/cloneset.ts";
import {
  createSet,
  editSidecars,
  imagesOf,
  setSidecar,
  sidecarSet,
  sidecarsReach,
  statusOf,
} from "../../support/kinds/sidecarset.ts";

const test = clusterTest.concurrent;
const HOT = { upgradeStrategy: { upgradeType: "HotUpgrade", hotUpgradeEmptyImage: "empty:v1" } };

const podOf = (name, metadata, containers = [{ name: "app", image: "web:v1" }]) => ({
  metadata: { name, labels: { app: "web" }, ...metadata },
  spec: { containers },
});
const newImage = (image) => [{ op: "add", path: "/spec/containers/0/image", value: image }];
const appIds = (pods) => pods.map((pod) => statusOf(pod, "app").containerID);

/** Waits for the event. That of a cluster-scoped object is in the default namespace. */
function setEvent(ns, reason, text) {
  return eventually(async () => {
    const events = await ns.client.list(EVENTS, {
      namespace: "default",
      fieldSelector: `involvedObject.name=${ns.name}`,
    });
    expect(events).toContainEqual(expect.objectContaining({ reason, message: expect.stringContaining(text) }));
  });
}

test("examples/sidecarset.yaml computes resources, upgrades the sidecar alone, and can be applied again", async ({
  ns,
}) => {
  await ns.kubectl(["apply", "-f", "examples/sidecarset.yaml"]);
  await sidecarsReach(ns, { updatedReadyPods: 4 }, "log-agent");
  const before = await ns.pods();
  expect(before[0].spec.containers[0]).toMatchObject({
    resources: { limits: { cpu: "200m", memory: "200Mi" }, requests: { cpu: "50m", memory: "64Mi" } },
    volumeMounts: expect.arrayContaining([{ name: "logs", mountPath: "/var/log/nginx" }]),
  });
  await ns.kubectl(["apply", "-f", "examples/sidecarset.yaml"]);
  if (ns.server.minor >= 22)
    await ns.kubectl(["apply", "--server-side", "--force-conflicts", "-f", "examples/sidecarset.yaml"]);
  await sidecarsReach(ns, { observedGeneration: 1 }, "log-agent");

  const states = await ns.record();
  await ns.client.patch(SIDECARSETS, { name: "log-agent" }, newImage("busybox:1.37"), { type: "json" });
  await sidecarsReach(ns, { updatedReadyPods: 4 }, "log-agent");
  const after = await ns.pods();
  expect(after.map((pod) => statusOf(pod, "log-agent").image)).toEqual(Array(4).fill("docker.io/library/busybox:1.37"));
  expect(appIds(after)).toEqual(appIds(before));
  expect(fewestReady(await states())).toBeGreaterThanOrEqual(2);
  await ns.kubectl(["delete", "sidecarset", "log-agent"]);
});

test("examples/sidecarset-hot.yaml starts in order, and hands over to the other twin", async ({ ns }) => {
  await ns.kubectl(["apply", "-f", "examples/sidecarset-hot.yaml"]);
  await sidecarsReach(ns, { updatedReadyPods: 1 }, "proxy");
  expect(Object.keys((await ns.get(CONFIG_MAPS, "client-barrier")).data)).toHaveLength(3);
  await ns.client.patch(SIDECARSETS, { name: "proxy" }, newImage("busybox:1.37"), { type: "json" });
  await sidecarsReach(ns, { updatedReadyPods: 1 }, "proxy");
  const pod = await ns.get(PODS, "client");
  expect(imagesOf(pod)).toEqual({ "proxy-1": "alpine:3.21", "proxy-2": "busybox:1.37", app: "nginx:1.26" });
  expect(statusOf(pod, "app").restartCount).toBe(0);
  await ns.event("ResetContainerSucceed");
  await ns.kubectl(["delete", "sidecarset", "proxy"]);
});

test("a container waits for those of a higher priority, and a new pod of the same name waits again", async ({ ns }) => {
  const priority = [{ name: "KRUISE_CONTAINER_PRIORITY", value: "1" }];
  const containers = [
    { name: "app", image: "web:v1" },
    { name: "first", image: "db:missing", env: priority },
  ];
  const labels = ns.server.minor < 28 ? { "trimtab.io/container-launch-priority": "true" } : {};
  const held = async () => {
    await ns.create(PODS, podOf("web", { labels }, containers));
    const pod = await eventually(async () => {
      const [stored, barrier] = [await ns.get(PODS, "web"), await ns.get(CONFIG_MAPS, "web-barrier")];
      expect([barrier.data, barrier.metadata.ownerReferences[0].uid]).toEqual([{ p_1: "true" }, stored.metadata.uid]);
      return stored;
    });
    return pod;
  };
  await held();
  await eventually(async () =>
    expect(statusOf(await ns.get(PODS, "web"), "app").state.waiting.reason).toBe("CreateContainerConfigError"),
  );
  await ns.kubectl(["set", "image", "pod/web", "first=db:v1"]);
  await eventually(async () => {
    const pod = await ns.get(PODS, "web");
    expect([isReady(pod), pod.metadata.annotations["apps.kruise.io/container-launch-priority-completed"]]).toEqual([
      true,
      "true",
    ]);
  });
  await ns.kubectl(["delete", "pod", "web"]);
  await held();
});

test("a new set with a pin that does not resolve warns, injects and says so in an event", async ({ ns }) => {
  const set = sidecarSet(ns, { injectionStrategy: { revisionName: "from-another-cluster" } });
  expect(await ns.tryKubectl(["apply", "-f", "-"], set)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(ns.server.minor >= 19 ? "its only revision" : ""),
  });
  expect(imagesOf(await ns.create(PODS, podOf("web"))).log).toBe("log:v1");
  await setEvent(ns, "PinnedRevisionNotFound", "from-another-cluster");
});

test("the API server judges the containers, and problems name the set's fields", async ({ ns }) => {
  const refusal = (options) =>
    createSet(ns, options).then(
      () => "admitted",
      ({ message }) => message,
    );
  expect(await refusal({ sidecar: { volumeMounts: [{ name: "none", mountPath: "/x" }] } })).toContain(
    "spec.containers[0].volumeMounts[0].name",
  );
  expect(await refusal({ containers: [], initContainers: [{ name: "init" }] })).toContain(
    "spec.initContainers[0].image",
  );
  expect(await refusal({ sidecar: { env: "text" } })).toContain(
    ns.server.minor >= 23 ? "spec.containers.env" : "Container.Env",
  );
  expect(await refusal({ sidecar: { startupProbe: { tcpSocket: { port: 80 } } } })).toBe("admitted");
  expect((await sidecarsReach(ns, {})).spec.containers[0].startupProbe).toEqual({ tcpSocket: { port: 80 } });
});

test("a set that fits no pod refuses only those that it selects, in the namespaces that it selects", async ({ ns }) => {
  const resourcesPolicy = {
    targetContainersMode: "max",
    targetContainersNameRegex: "^none$",
    resourcesExpr: { limits: { cpu: 2 } },
  };
  await createSet(ns, {
    sidecar: { name: "unfit", resourcesPolicy },
    namespaceSelector: { matchLabels: { broken: ns.name } },
  });
  await ns.create(PODS, podOf("before"));
  await ns.client.patch(NAMESPACES, { name: ns.name }, { metadata: { labels: { broken: ns.name } } });
  const generated = podOf(undefined, { generateName: "web-" });
  await eventually(() => expect(ns.create(PODS, generated)).rejects.toThrow("fits none of the pod"));
  await ns.create(PODS, podOf("other", { labels: {} }));
  await ns.kubectl(["delete", "sidecarset", ns.name]);
});

test("when image and CPU limit change together, an event names the field and no pod changes", async ({ ns }) => {
  await createSet(ns, { sidecar: { resources: { limits: { cpu: "100m" } } } });
  await running(ns, { replicas: 2 });
  await setSidecar(ns, { image: "log:v2", resources: { limits: { cpu: "200m" } } });
  await setEvent(ns, "NotUpgradablePods", "spec.containers[0].resources.limits.cpu");
  await eventually(async () =>
    expect((await ns.pods()).map((pod) => [imagesOf(pod).log, condition(pod, "SidecarSetUpgradable")?.status])).toEqual(
      Array(2).fill(["log:v1", "False"]),
    ),
  );
});

test("when the pod in mid-update disappears, the update goes on", async ({ ns }) => {
  await createSet(ns, { sidecar: { readinessProbe: { tcpSocket: { port: 80 }, initialDelaySeconds: 2 } } });
  const before = await running(ns);
  await setSidecar(ns, { image: "log:v2" });
  const updating = await eventually(
    async () => (await ns.pods()).find((pod) => imagesOf(pod).log === "log:v2").metadata.name,
  );
  await ns.kubectl(["delete", "pod", updating]);
  await eventually(async () =>
    expect((await ns.pods()).filter(isReady).map((pod) => imagesOf(pod).log)).toEqual(Array(3).fill("log:v2")),
  );
  expect(uids(await ns.pods()).filter((uid) => uids(before).includes(uid))).toHaveLength(2);
});

test("after a cold set is replaced by a hot one and updated, old pods are reported as not upgradable", async ({
  ns,
}) => {
  await createSet(ns);
  await ns.create(PODS, podOf("cold"));
  await ns.kubectl(["delete", "sidecarset", ns.name]);
  await createSet(ns, { sidecar: HOT });
  await ns.create(PODS, podOf("hot"));
  await setSidecar(ns, { image: "log:v2" });
  await sidecarsReach(ns, { matchedPods: 1, updatedReadyPods: 1 });
  await setEvent(ns, "NotUpgradablePods", "1 pod is not upgradable");
  expect(imagesOf(await ns.get(PODS, "cold")).log).toBe("log:v1");
  await editSidecars(ns, { injectionStrategy: { paused: true } });
  expect(imagesOf(await ns.create(PODS, podOf("paused")))).toEqual({ app: "web:v1" });
});
