import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { NODES } from "#kube/resource";
import { contextOf, meta, viewOf } from "../../../test/support/unit/plans.ts";
import { slimPod } from "../pod/pod.ts";
import { hashRevision, planHistory, revisionData } from "../revisions/revisions.ts";
import { nodeSource } from "../sources.ts";
import { inheritedObstacle, sidecarObstacleFor } from "./native-sidecars.ts";
import { progressOf, startUpdate } from "./update.ts";
import { compareTemplates } from "./verdict.ts";

const template = (proxy, setup) => ({
  spec: {
    initContainers: [
      { name: "setup", image: "setup:v1", ...setup },
      { name: "proxy", image: "proxy:v1", restartPolicy: "Always", ...proxy },
    ],
    containers: [{ name: "app", image: "web:v1" }],
  },
});
const running = (name, image) => ({ name, image, imageID: `id-${image}`, ready: true, restartCount: 0 });
const podWith = (wanted, runs, annotations) =>
  slimPod({
    metadata: meta("web", { annotations }),
    spec: { ...template({ image: wanted }).spec, nodeName: "node-1" },
    status: { containerStatuses: [running("app", "web:v1")], initContainerStatuses: [running("proxy", runs)] },
  });

test("of the init containers, only a native sidecar's image changes in place", () => {
  expect(compareTemplates(template(), template({ image: "proxy:v2" })).changes.images).toEqual({ proxy: "proxy:v2" });
  expect(compareTemplates(template(), template({}, { image: "setup:v2" })).why).toContain("initContainers[0].image");
  expect(compareTemplates(template(), template({ args: ["x"] })).why).toContain("initContainers[1].args");
  expect(compareTemplates(template(), template({ image: "proxy:v2" }), undefined, "it is old").why).toBe(
    "spec.template.spec.initContainers[1].image changed, and it is old",
  );
});

test.for([
  [34, "v1.33.2-eks-1", {}, undefined],
  [32, "v1.32.0", {}, "only from Kubernetes 1.33"],
  [34, "v1.31.9", {}, "kubelet is 1.31"],
  [34, "v1.34.0", { type: "virtual-kubelet" }, "virtual node"],
])("server 1.%i with kubelet %s on %j objects: %s", ([minor, kubeletVersion, labels, why]) => {
  const node = nodeSource.slimmer()({ metadata: { name: "node-1", labels }, status: { nodeInfo: { kubeletVersion } } });
  const context = contextOf({ server: { minor }, view: viewOf([[NODES, [node]]]) });
  expect(sidecarObstacleFor(podWith("proxy:v1", "proxy:v1"), context)).toEqual(why && expect.stringContaining(why));
});

test("the update is done once the sidecar runs its new image, and never touches another init container", () => {
  const changes = { images: { proxy: "proxy:v2", setup: "setup:v2" } };
  const update = { revision: "web-2", changes, graceSeconds: 0, marks: {} };
  const { spec, metadata } = startUpdate(podWith("proxy:v1", "proxy:v1"), update, contextOf()).at(-1).patch;
  expect(spec).toEqual({ initContainers: [{ name: "proxy", image: "proxy:v2" }] });
  const progress = (runs) => progressOf(podWith("proxy:v2", runs, metadata.annotations), contextOf());
  expect(progress("proxy:v1").waits[0].message).toContain("container proxy of pod web has not started");
  expect(progress("proxy:v2")).toBeUndefined();
});

test("a template with a native sidecar has the hash that earlier releases gave it", () => {
  expect(hashRevision(revisionData(template()), 0)).toBe("df4958559");
});

test("a change that an earlier release left undone waits for a new revision", () => {
  const [from, to] = [template(), template({ image: "proxy:v2" })].map((each) => ({ template: each }));
  const set = { metadata: meta("web"), spec: { selector: {}, template: to.template } };
  const made = planHistory(viewOf([]), CLONESETS, set).update;
  expect(inheritedObstacle(from, to)).toContain("change any annotation of the template");
  expect([inheritedObstacle(from, made), inheritedObstacle(made, from), inheritedObstacle(from, from)]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
