import { expect, test } from "vitest";
import { contextOf, podOf } from "../../../test/support/unit/plans.ts";
import { progressOf, startUpdate } from "./update.ts";
import { compareTemplates } from "./verdict.ts";

const STATE = "apps.kruise.io/inplace-update-state";
const context = contextOf();
const template = (container, pod) => ({
  spec: {
    containers: [
      { name: "app", image: "web:v1", resources: { requests: { cpu: "1" }, limits: { cpu: "2" } }, ...container },
    ],
    ...pod,
  },
});
const start = (pod, changes) => startUpdate(pod, { revision: "web-2", changes, graceSeconds: 0, marks: {} }, context);
const stateIn = (write) => JSON.parse(write.patch.metadata.annotations[STATE]);
const recorded = (state) => ({ [STATE]: JSON.stringify({ revision: "web-1", ...state }) });

test.for([
  [{ image: "web:v2" }, {}, undefined],
  [{ resources: { requests: { cpu: "1500m" }, limits: { cpu: "2" } } }, {}, undefined],
  [
    { resources: { requests: { cpu: "1", memory: "1Gi" }, limits: { cpu: "2" } } },
    {},
    "containers[0].resources.requests.memory",
  ],
  [{ resources: { requests: { cpu: "0" }, limits: { cpu: "0" } } }, {}, "QoS class"],
  [{ image: "web:v2", name: "other" }, {}, "containers[0].name"],
  [{}, { initContainers: [{ name: "init", image: "x" }] }, "initContainers"],
])("%j %j is recreated because of: %s", ([container, pod, why]) => {
  expect(compareTemplates(template(), template(container, pod)).why).toEqual(why && expect.stringContaining(why));
});

test("containers with launch priorities are updated one level at a time", () => {
  const barrier = (level) => [
    { name: "KRUISE_CONTAINER_BARRIER", valueFrom: { configMapKeyRef: { key: `p_${level}` } } },
  ];
  const containers = [
    { name: "a", image: "a:1", env: barrier(-1) },
    { name: "b", image: "b:1", env: barrier(0) },
  ];
  const [, write] = start(podOf("p", { containers }), { images: { a: "a:2", b: "b:2" } });
  expect(write.patch.spec.containers).toEqual([{ name: "b", image: "b:2" }]);
  expect(stateIn(write)).toMatchObject({
    nextContainerImages: { a: "a:2" },
    preCheckBeforeNext: { containersRequiredReady: ["b"] },
  });
  const after = (ready) =>
    podOf("p", {
      ready,
      containers: [containers[0], { ...containers[1], image: "b:2" }],
      annotations: recorded(stateIn(write)),
    });
  expect(progressOf(after(false), context).waits[0].reason.name).toBe("LaunchOrder");
  expect(progressOf(after(true), context).writes.at(-1).patch.spec.containers).toEqual([{ name: "a", image: "a:2" }]);
});

test("work that an earlier update has yet to apply is carried into the next", () => {
  const pod = podOf("p", { annotations: recorded({ nextContainerImages: { app: "web:v2" } }) });
  expect(start(pod, { metadataPatch: { metadata: { labels: { a: "b" } } } })[1].patch.spec.containers).toEqual([
    { name: "app", image: "web:v2" },
  ]);
});

test("a container that starts a superseded image has not finished", () => {
  const status = (image) => [{ name: "app", image, imageID: `id-${image}`, ready: true, restartCount: 0 }];
  const midway = {
    containers: [{ name: "app", image: "web:v2" }],
    statuses: status("web:v1"),
    annotations: recorded({ lastContainerStatuses: { app: { imageID: "id-web:v1" } } }),
  };
  const annotations = recorded(stateIn(start(podOf("p", midway), { images: { app: "web:v3" } })[1]));
  const running = (image) =>
    podOf("p", { containers: [{ name: "app", image: "web:v3" }], statuses: status(image), annotations });
  expect(progressOf(running("docker.io/library/web:v2"), context).waits[0].reason.name).toBe("Restarting");
  expect(progressOf(running("docker.io/library/web:v3"), context)).toBeUndefined();
});

test("a resize that a crash left unsent is sent by the next pass", () => {
  const containers = [{ name: "app", image: "web:v1", resources: { limits: { cpu: "1" } } }];
  const [first] = start(podOf("p", { containers }), { resources: { app: { limits: { cpu: "2" } } } });
  const { writes } = progressOf(podOf("p", { containers, annotations: recorded(stateIn(first)) }), context);
  expect(writes.find(({ subresource }) => subresource === "resize").patch.spec.containers[0].resources).toEqual({
    limits: { cpu: "2" },
  });
});

test.for(["{", "[]", '{"revision":"r","nextContainerImages":7}'])(
  "the state %s blocks completion with a warning",
  (text) => {
    expect(progressOf(podOf("p", { annotations: { [STATE]: text } }), context).waits[0]).toMatchObject({
      reason: { name: "UnreadableUpdateState" },
      event: "Warning",
    });
  },
);
