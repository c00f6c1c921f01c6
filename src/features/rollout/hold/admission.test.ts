import { expect, test } from "vitest";
import { meta } from "../../../../test/support/plans.ts";
import { Scene } from "../../../../test/support/release-plans.ts";
import { WORKLOADS } from "../../../../test/support/release-workloads.ts";
import { holdOf } from "../../../api/rollout/hold.ts";
import { jsonCopy } from "../../../kube/json.ts";
import { controllerReference } from "../../../kube/meta.ts";
import { pinnedTo } from "../../../kube/node-fit.ts";
import { mergePatch } from "../../../kube/patch.ts";
import { PODS, REPLICA_SETS, STATEFUL_SETS } from "../../../kube/resource.ts";
import { reviewInOrder } from "../../../runtime/scope/scope.ts";
import { RELEASE_GUARDS } from "./guards.ts";
import { rebuildDaemonPod } from "./rebuild.ts";
import { handedBack } from "./record.ts";

const MIN_READY = "MinReadySecondsStrategy=true";
const STYLES = [...Object.keys(WORKLOADS).map((kind) => [kind, ""]), ["Deployment", MIN_READY]];
const held = (kind, options) => new Scene(kind, ["v1", "v1", "v1", "v2"], { hold: { size: "25%" }, ...options });
const ownSpec = (scene, workload) => jsonCopy(handedBack(scene.kind, workload, holdOf(workload)).spec);

test.for(STYLES)("a held %s %s is unchanged by its manifest, by itself, and by a second review", ([kind, gates]) => {
  const scene = held(kind, { gates });
  const manifest = scene.manifest({ tag: "v2" });
  const { status, ...stored } = scene.workload;
  const replaced = scene.admit({ ...manifest, metadata: { name: "web" } }).object;
  expect([replaced.spec, replaced.metadata.annotations]).toEqual([stored.spec, stored.metadata.annotations]);
  expect(scene.admit(scene.workload).object).toEqual(scene.workload);
  const third = scene.admit(scene.manifest({ tag: "v3", maxUnavailable: 2 })).object;
  expect([scene.admit(third).object, holdOf(third).size]).toEqual([third, undefined]);
  expect(ownSpec(scene, third)).toEqual(scene.manifest({ tag: "v3", maxUnavailable: 2 }).spec);
});

test("an Advanced DaemonSet's template is compared as it is stored, with no pull policy added", () => {
  const scene = new Scene("Advanced DaemonSet", ["v1"]);
  const withContainer = (fields) => {
    const manifest = scene.manifest({ tag: "v1" });
    Object.assign(manifest.spec.template.spec.containers[0], fields);
    return manifest;
  };
  expect(holdOf(scene.admit(withContainer({ resources: {} })).object)).toBeUndefined();
  scene.workload = { ...scene.workload, ...withContainer({ imagePullPolicy: "IfNotPresent" }) };
  expect(holdOf(scene.admit(withContainer({})).object)).toBeDefined();
});

test.for(STYLES)(
  "if a later webhook turns a %s's template back into the stored one, no release starts %s",
  ([kind, gates]) => {
    const scene = new Scene(kind, ["v1"], { gates });
    const first = scene.admit(scene.manifest({ tag: "v2" })).object;
    const second = scene.admit({ ...first, spec: { ...first.spec, template: scene.workload.spec.template } }).object;
    expect([holdOf(first).stable, second.spec, second.metadata.annotations]).toEqual([
      expect.stringMatching(/v1$/),
      scene.workload.spec,
      undefined,
    ]);
  },
);

test.for([
  ["Deployment", MIN_READY, { minReadySeconds: 700 }, "spec.progressDeadlineSeconds"],
  ["Deployment", MIN_READY, { minReadySeconds: -1 }, "spec.minReadySeconds"],
  ["Deployment", MIN_READY, { strategy: { rollingUpdate: { maxUnavailable: "lots" } } }, "maxUnavailable"],
  [
    "Deployment",
    "",
    { strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 0, maxUnavailable: "0%" } } },
    "maxUnavailable",
  ],
  [
    "Deployment",
    "",
    { strategy: { rollingUpdate: { maxUnavailable: "150%" } }, revisionHistoryLimit: -1 },
    "spec.revisionHistoryLimit",
  ],
  ["StatefulSet", "", { updateStrategy: { rollingUpdate: { partition: -1 } } }, "partition"],
  ["CloneSet", "", { updateStrategy: { rollingUpdate: { partition: "half" } } }, "partition"],
  ["DaemonSet", "", { updateStrategy: { type: "Sometimes" } }, "spec.updateStrategy.type"],
])("a %s %s with %j is refused, because the hold would hide that from the server", ([kind, gates, spec, field]) => {
  const scene = held(kind, { gates });
  expect(scene.admit(mergePatch(scene.workload, { spec })).refusal).toMatchObject({
    code: 422,
    message: expect.stringContaining(field),
  });
});

test("a Deployment that really has no progress deadline gets that back", () => {
  const scene = held("Deployment", { gates: MIN_READY, more: { progressDeadlineSeconds: 2 ** 31 - 1 } });
  expect(ownSpec(scene, scene.admit(scene.workload).object).progressDeadlineSeconds).toBe(2 ** 31 - 1);
});

test("the owners of held fields are parked, and our own last write puts them back and leaves us owning nothing", () => {
  const scene = new Scene("StatefulSet", ["v1"]);
  const entry = (manager, operation, spec) => ({
    manager,
    operation,
    apiVersion: "apps/v1",
    fieldsType: "FieldsV1",
    fieldsV1: { "f:spec": spec },
  });
  const strategy = { "f:updateStrategy": { "f:rollingUpdate": { ".": {}, "f:partition": {} } } };
  const owners = [
    entry("helm", "Apply", { "f:replicas": {}, ...strategy }),
    entry("kubectl", "Update", { "f:updateStrategy": { "f:type": {} } }),
  ];
  const withOwners = (object, managedFields) => ({ ...object, metadata: { ...object.metadata, managedFields } });
  scene.workload = scene.admit(withOwners(scene.manifest({ tag: "v2" }), owners)).object;
  expect(JSON.stringify(scene.workload.metadata.managedFields)).not.toMatch(/partition|kubectl/);
  const restored = withOwners(handedBack(scene.kind, scene.workload, scene.hold), [
    entry("trimtab-rollout", "Update", strategy),
  ]);
  expect(scene.admit(restored, "trimtab-rollout").object.metadata.managedFields).toEqual(owners);
});

function guard(scene, resource, object, oldObject, subResource) {
  const ownerReferences = [controllerReference(scene.resource, scene.workload)];
  const owned = { ...object, metadata: { ...object.metadata, ownerReferences } };
  return jsonCopy(
    reviewInOrder(RELEASE_GUARDS, { ...scene.request(resource, owned, oldObject), subResource }, scene.context()),
  );
}

test.for([
  ["", "v2", 1, 8, 1],
  ["", "v1", 3, 0, 3],
  [MIN_READY, "v2", 0, 8, 1],
  [MIN_READY, "v2", 1, 0, 0],
  [MIN_READY, "v1", 3, 8, 8],
  [MIN_READY, "v0", 2, 5, 2],
])(
  "with gates %j, ReplicaSet %s of %i that Kubernetes scales to %i gets %i",
  ([gates, tag, before, asked, allowed]) => {
    const scene = held("Deployment", { gates });
    const { template } = scene.manifest({ tag }).spec;
    const set = (replicas) => ({
      metadata: meta(`web-${tag}`, { labels: { "pod-template-hash": tag } }),
      spec: { replicas, template },
    });
    expect(guard(scene, REPLICA_SETS, set(asked), set(before)).object.spec.replicas).toBe(allowed);
  },
);

test("a StatefulSet keeps its stable revision, and gets a new pod only where it is that pod's turn", () => {
  const scene = held("StatefulSet", { hold: { size: 1, moving: ["web-3"] } });
  const pod = (name, tag) => ({ metadata: { name, labels: { "controller-revision-hash": `web-${tag}` } } });
  const pods = [pod("web-3", "v2"), pod("web-4", "v1"), pod("web-4", "v2")];
  expect(pods.map((each) => guard(scene, PODS, each).refusal?.code)).toEqual([undefined, undefined, 403]);
  const moved = mergePatch(scene.workload, { status: { currentRevision: "web-v2" } });
  expect(guard(scene, STATEFUL_SETS, moved, scene.workload, "status").object.status.currentRevision).toBe("web-v1");
});

test("a DaemonSet's pod is made stable unless it is its node's turn", () => {
  const scene = held("DaemonSet", { hold: { size: 1, moving: ["node-3"] } });
  const labels = { "controller-revision-hash": "v2", "pod-template-generation": "2" };
  const on = (node) =>
    guard(scene, PODS, { metadata: { labels }, spec: pinnedTo(scene.workload.spec.template.spec, node) }).object;
  const { metadata, spec } = on("node-0");
  expect([on("node-3"), metadata.labels]).toEqual([undefined, { "controller-revision-hash": "v1" }]);
  expect(spec).toMatchObject(pinnedTo(scene.manifest().spec.template.spec, "node-0"));
});

test("a rebuilt pod differs only where the templates do, and keeps what others injected", () => {
  const token = { name: "token", mountPath: "/token" };
  const template = (app, more) => ({ metadata: {}, spec: { containers: [{ name: "app", ...app }], ...more } });
  const from = template(
    { image: "v2", env: [{ name: "A", valueFrom: {} }], args: ["b", "a"], resources: { limits: { cpu: "2" } } },
    { priorityClassName: "high" },
  );
  const to = template(
    { image: "v1", env: [{ name: "A", value: "1" }], args: ["a"], resources: { limits: { cpu: "1" } } },
    { initContainers: [{ name: "setup" }] },
  );
  const [app] = from.spec.containers;
  const injected = {
    ...app,
    env: [...app.env, { name: "PROXY" }],
    volumeMounts: [token],
    resources: { limits: { cpu: "2" }, requests: { cpu: "2" } },
  };
  const spec = { ...from.spec, priority: 1000, containers: [{ name: "proxy" }, injected] };
  expect(jsonCopy(rebuildDaemonPod({ metadata: {}, spec }, from, to).spec)).toEqual({
    initContainers: [{ name: "setup" }],
    containers: [
      { name: "proxy" },
      {
        ...to.spec.containers[0],
        env: [{ name: "A", value: "1" }, { name: "PROXY" }],
        volumeMounts: [token],
        resources: { limits: { cpu: "1" }, requests: { cpu: "1" } },
      },
    ],
  });
});
