import { expect, test } from "vitest";
import { HOT, SidecarFixture } from "../../../test/support/unit/sidecar-plans.ts";
import { planWithoutSet } from "./plan.ts";

function running(count, set = {}, pod) {
  const fixture = new SidecarFixture();
  fixture.apply(set);
  fixture.run(count, pod);
  fixture.to = (image, more = {}) => {
    expect(fixture.apply({ ...set, ...more, sidecar: { ...set.sidecar, ...more.sidecar, image } }).problems).toBe("");
    return fixture;
  };
  return fixture;
}

const upgradable = (pod) => pod.status.conditions.find(({ type }) => type === "SidecarSetUpgradable");
const restarts = (pod) => pod.status.containerStatuses.map(({ restartCount }) => restartCount);

test("an upgrade keeps to maxUnavailable and the partition, and restarts the sidecar alone", () => {
  const fixture = running(10).to("log:v2", { updateStrategy: { maxUnavailable: "25%", partition: "35%" } });
  expect(fixture.step()).toHaveLength(3);
  expect(fixture.step()).toEqual([]);
  fixture.kubelet();
  expect(fixture.settle()).toHaveLength(3);
  expect(fixture.plan().status).toMatchObject({ matchedPods: 10, updatedPods: 6, readyPods: 10, updatedReadyPods: 6 });
  expect([restarts(fixture.pods[0]), upgradable(fixture.pods[0])]).toMatchObject([
    [0, 1],
    { status: "True", message: '{"log":true}' },
  ]);
  expect([restarts(fixture.pods[9]), upgradable(fixture.pods[9])]).toEqual([[0, 0], undefined]);
});

test.each([
  [{ paused: true }, ""],
  [{ type: "NotUpdate" }, ""],
  [{ partition: "99%" }, "0"],
  [{ selector: { matchLabels: { big: "true" } } }, "012"],
  [{ priorityStrategy: { orderPriority: [{ orderedKey: "rank" }] } }, "6543210"],
  [{ scatterStrategy: [{ key: "big", value: "true" }], maxUnavailable: 7 }, "0341562"],
  [{ scatterStrategy: [{ key: "only", value: "*" }], maxUnavailable: 7 }, "0341562"],
])("under %j pods go in the order %j", (updateStrategy, order) => {
  const labels = (i) => ({ labels: { rank: `r-${i}`, big: String(i < 3), ...(i < 3 && { only: "x" }) } });
  expect(running(7, {}, labels).to("log:v2", { updateStrategy }).settle().join("").replaceAll("web-", "")).toBe(order);
});

test("a broken image stops at maxUnavailable, and its repair takes down no further pod", () => {
  const fixture = running(4);
  expect(fixture.to("log:broken").settle()).toEqual(["web-0"]);
  expect(fixture.to("log:v3").step()).toEqual(["web-0"]);
  fixture.kubelet();
  expect(fixture.settle()).toHaveLength(3);
});

test("a broken pod is repaired even when the order puts ready pods before it", () => {
  const updateStrategy = { priorityStrategy: { orderPriority: [{ orderedKey: "rank" }] } };
  const fixture = running(3, { updateStrategy }, (i) => ({ labels: { rank: `r-${i}` } }));
  expect(fixture.to("log:broken").step()).toEqual(["web-2"]);
  fixture.kubelet();
  fixture.pods[2].metadata.labels.rank = "r-0";
  expect(fixture.to("log:v3").step()).toEqual(["web-2"]);
  fixture.kubelet();
  fixture.settle();
  expect(fixture.plan().status.updatedReadyPods).toBe(3);
});

test("an edit before the kubelet has acted waits for that pod, which still counts as unavailable", () => {
  const fixture = running(3);
  expect(fixture.to("log:v2").step()).toEqual(["web-0"]);
  expect(fixture.to("log:v3").step()).toEqual([]);
});

test("the update goes on when a pod in mid-update disappears", () => {
  const fixture = running(3);
  fixture.to("log:v2").step();
  fixture.pods.shift();
  expect(fixture.settle()).toEqual(["web-1", "web-2"]);
});

test("a pod that cannot be written does not hold up the others", () => {
  const patchPodMetadata = [
    { patchPolicy: "MergePatchJson", annotations: { k: '{"b":2}' } },
    { annotations: { new: "x" } },
  ];
  const fixture = running(3, {}, (i) => ({ annotations: { k: i === 0 ? "{" : '{"a":1}' } })).to("log:v2", {
    patchPodMetadata,
  });
  expect(fixture.plan([{ subject: "shop/web-1", refused: true }]).actions).toMatchObject([{ subject: "shop/web-2" }]);
  expect(fixture.settle()).toEqual(["web-1", "web-2"]);
  expect(fixture.pods[1].metadata.annotations).toMatchObject({ k: '{"a":1,"b":2}', new: "x" });
  expect(fixture.plan().waits).toMatchObject([{ event: "Warning", message: expect.stringContaining("shop/web-0") }]);
});

test("a change of image and CPU limit touches no container and names the field, until it is reverted", () => {
  const fixture = running(2, { sidecar: { resources: { limits: { cpu: "1" } } } });
  expect(fixture.to("log:v2", { sidecar: { resources: { limits: { cpu: "2" } } } }).settle()).toEqual([]);
  expect(fixture.plan().waits).toMatchObject([
    {
      reason: { name: "NotUpgradablePods" },
      message: expect.stringMatching(/^2 pods.*spec.containers\[0\].resources.limits.cpu changed$/),
    },
  ]);
  expect(upgradable(fixture.pods[0])).toMatchObject({ status: "False", reason: "UpdateImmutableField" });
  expect(planWithoutSet("log", fixture.context).actions).toHaveLength(2);
  fixture.to("log:v1").settle();
  expect(upgradable(fixture.pods[0])).toMatchObject({ status: "True", message: "{}" });
});

test("a native sidecar's image changes only in new pods", () => {
  const native = (image) => ({ initContainers: [{ name: "proxy", image, restartPolicy: "Always" }] });
  const fixture = running(1, native("proxy:v1"));
  expect(fixture.to("log:v2").settle()).toEqual(["web-0"]);
  expect(fixture.to("log:v2", native("proxy:v2")).settle()).toEqual([]);
  expect(fixture.plan()).toMatchObject({
    status: { updatedPods: 0 },
    waits: [{ message: expect.stringContaining("initContainers[0].image") }],
  });
});

test("a set that opts in upgrades its native sidecar, and restarts nothing else", () => {
  const native = (image) => ({ initContainers: [{ name: "proxy", image, restartPolicy: "Always" }] });
  const metadata = { annotations: { "trimtab.io/upgrade-native-sidecars": "true" } };
  const fixture = running(3, native("proxy:v1"));
  const { status } = fixture.to("log:v1", native("proxy:v2")).plan();
  fixture.base.server = { minor: 32 };
  expect(fixture.to("log:v1", { ...native("proxy:v2"), metadata }).settle()).toEqual([]);
  expect(fixture.plan().waits[0].message).toContain("only from Kubernetes 1.33");
  fixture.base.server = { minor: 33 };
  expect(fixture.step()).toEqual(["web-0"]);
  expect(fixture.step()).toEqual([]);
  fixture.kubelet();
  expect(fixture.settle()).toEqual(["web-1", "web-2"]);
  expect(fixture.plan().status).toMatchObject({ updatedReadyPods: 3, latestRevision: status.latestRevision });
  expect(restarts(fixture.pods[0])).toEqual([0, 0]);
  expect(fixture.pods[0].status.initContainerStatuses).toMatchObject([
    { image: "docker.io/library/proxy:v2", restartCount: 1 },
  ]);
  expect(fixture.to("log:v1", { ...native("proxy:broken"), metadata }).settle()).toHaveLength(1);
});

test("pods of a cold set are reported as not upgradable by a hot set of the same name", () => {
  const fixture = running(2);
  Object.assign(fixture, { sets: [], revisions: [] });
  fixture.apply({ sidecar: HOT });
  expect(fixture.to("log:v2", { sidecar: HOT }).settle()).toEqual([]);
  expect(fixture.plan().waits[0].message).toMatch(/^2 pods are not upgradable.*not in the pod as HotUpgrade/);
  expect(upgradable(fixture.pods[0]).status).toBe("False");
});

test("pods whose hashes another implementation minted are current, upgradable, and current again after a rollback", () => {
  const fixture = running(2);
  const { annotations } = fixture.sets[0].metadata;
  for (const list of ["sets", "revisions", "pods"]) {
    const foreign = Object.values(annotations).reduce(
      (text, hash, i) => text.replaceAll(hash, `theirs${i}`),
      JSON.stringify(fixture[list]),
    );
    fixture[list] = JSON.parse(foreign);
  }
  expect(fixture.plan()).toMatchObject({ actions: [], status: { updatedReadyPods: 2 } });
  expect(fixture.to("log:v2", { updateStrategy: { partition: 1 } }).settle()).toEqual(["web-0"]);
  expect(fixture.to("log:v1").settle()).toEqual(["web-0"]);
  // A restored set has our hashes. Its pods' records are corrected, and nothing restarts.
  Object.assign(fixture.sets[0].metadata, { annotations });
  expect(fixture.settle()).toEqual([]);
  expect(fixture.plan().status.updatedReadyPods).toBe(2);
});

test("history is renumbered on return, and pruned except for the latest, the pinned and those in use", () => {
  const fixture = running(1, { updateStrategy: { paused: true }, revisionHistoryLimit: 4 });
  for (const version of ["v2", "v3", "v4", "v5", "v3"])
    fixture.to(`log:${version}`, { customVersion: version, injectionStrategy: { customVersion: "v2" } }).settle();
  const kept = fixture.revisions.map(({ revision, data }) => [data.spec.containers[0].image, revision]);
  expect(kept).toEqual([
    ["log:v1", 1],
    ["log:v2", 2],
    ["log:v5", 5],
    ["log:v3", 6],
  ]);
});

test("a revision's name that other data has taken raises collisionCount", () => {
  const fixture = new SidecarFixture();
  fixture.live[`controllerrevisions/${running(0).revisions[0].metadata.name}`] = { metadata: {}, data: {} };
  fixture.apply();
  expect(fixture.revisions.pop().metadata.name).not.toBe(running(0).revisions[0].metadata.name);
  expect(fixture.plan().status.collisionCount).toBe(1);
});

/** Image, version and partner's version of each twin, and the working one. */
function twins({
  pods: [
    {
      metadata: { annotations },
      spec,
    },
  ],
}) {
  const twin = ({ name, image }) =>
    [
      image,
      annotations[`version.sidecarset.kruise.io/${name}`],
      annotations[`versionalt.sidecarset.kruise.io/${name}`],
    ].join(" ");
  return [
    ...spec.containers.slice(0, 2).map(twin),
    JSON.parse(annotations["kruise.io/sidecarset-working-hotupgrade-container"]).log,
  ];
}

test("a hot upgrade starts the idle twin, and resets the other only once that is ready", () => {
  const fixture = running(2, { sidecar: HOT });
  expect(twins(fixture)).toEqual(["log:v1 1 0", "empty:v1 0 1", "log-1"]);
  fixture.to("log:v2").step();
  expect(fixture.step()).toEqual([]);
  expect(twins(fixture)).toEqual(["log:v1 1 3", "log:v2 3 1", "log-2"]);
  fixture.kubelet();
  expect(fixture.step()).toEqual(["web-0"]);
  expect(twins(fixture)).toEqual(["empty:v1 0 3", "log:v2 3 0", "log-2"]);
  expect(fixture.step()).toEqual([]);
  fixture.kubelet();
  fixture.settle();
  fixture.to("log:v3").step();
  expect(twins(fixture)).toEqual(["log:v3 4 3", "log:v2 3 4", "log-1"]);
});

test.each([
  ["log:v3", ["empty:v1 0 4", "log:v3 4 0", "log-2"]],
  ["log:v1", ["log:v1 1 0", "empty:v1 0 1", "log-1"]],
])("after a failed hot upgrade, going to %s leaves the serving twin alone meanwhile", (image, wanted) => {
  const fixture = running(1, { sidecar: HOT });
  fixture.to("log:broken").settle();
  fixture.to(image).step();
  expect(twins(fixture)[0]).toMatch(/^log:v1 1 /);
  fixture.kubelet();
  fixture.settle();
  expect([twins(fixture), fixture.plan().status.updatedReadyPods]).toEqual([wanted, 1]);
});

test("a broken idle twin is reset even while the application waits for it under launch priority", () => {
  const fixture = running(1, { sidecar: HOT });
  fixture.to("log:broken").settle();
  const [{ spec, status }] = fixture.pods;
  spec.containers[2].env = [{ name: "KRUISE_CONTAINER_BARRIER", valueFrom: { configMapKeyRef: { key: "p_-2" } } }];
  status.containerStatuses = status.containerStatuses.filter(({ name }) => name !== "app");
  fixture.to("log:v1").settle();
  expect(twins(fixture)).toEqual(["log:v1 1 0", "empty:v1 0 1", "log-1"]);
});

test("going back stops a new twin that is ready itself but keeps the application unready", () => {
  const fixture = running(1, { sidecar: HOT });
  fixture.to("log:v2").step();
  fixture.kubelet();
  fixture.pods[0].status.containerStatuses.find(({ name }) => name === "app").ready = false;
  expect(fixture.step()).toEqual([]);
  fixture.to("log:v1").step();
  expect(fixture.step()).toEqual(["web-0"]);
  expect(twins(fixture)).toEqual(["log:v1 1 0", "empty:v1 0 1", "log-1"]);
});

test("a new empty image restarts nothing", () => {
  const sidecar = { upgradeStrategy: { ...HOT.upgradeStrategy, hotUpgradeEmptyImage: "empty:v2" } };
  const fixture = running(2, { sidecar: HOT }).to("log:v1", { sidecar });
  expect([fixture.settle(), fixture.plan().status.readyPods]).toEqual([[], 2]);
});
