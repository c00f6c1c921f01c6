import { expect, test } from "vitest";
import { holdOf } from "#api/rollout/hold";
import { jsonCopy } from "#kube/json";
import { pinnedTo } from "#kube/node-fit";
import { mergePatch } from "#kube/patch";
import { controllerReference, PODS, REPLICA_SETS, STATEFUL_SETS } from "#kube/resource";
import { reviewInOrder } from "#runtime/admission/scope/scope";
import { WORKLOADS } from "../../../../test/support/kinds/release-workloads.ts";
import { meta } from "../../../../test/support/unit/plans.ts";
import { ReleaseFixture } from "../../../../test/support/unit/release-plans.ts";
import { RELEASE_GUARDS } from "./guards.ts";
import { rebuildDaemonPod } from "./rebuild.ts";
import { handedBack, restyled } from "./record.ts";

const MIN_READY = "MinReadySecondsStrategy=true";
const STYLES = [...Object.keys(WORKLOADS).map((kind) => [kind, ""]), ["Deployment", MIN_READY]];
const held = (kind, options) =>
  new ReleaseFixture(kind, ["v1", "v1", "v1", "v2"], { hold: { size: "25%" }, ...options });
const ownSpec = (fixture, workload) => jsonCopy(handedBack(fixture.kind, workload, holdOf(workload)).spec);

test.for(STYLES)("a held %s %s is unchanged by its manifest, by itself, and by a second review", ([kind, gates]) => {
  const fixture = held(kind, { gates });
  const manifest = fixture.manifest({ tag: "v2" });
  const { status, ...stored } = fixture.workload;
  const replaced = fixture.admit({ ...manifest, metadata: { name: "web" } }).object;
  expect([replaced.spec, replaced.metadata.annotations]).toEqual([stored.spec, stored.metadata.annotations]);
  expect(fixture.admit(fixture.workload).object).toEqual(fixture.workload);
  const third = fixture.admit(fixture.manifest({ tag: "v3", maxUnavailable: 2 })).object;
  expect([fixture.admit(third).object, holdOf(third).size]).toEqual([third, undefined]);
  expect(ownSpec(fixture, third)).toEqual(fixture.manifest({ tag: "v3", maxUnavailable: 2 }).spec);
});

test.for([
  ["StatefulSet", 32, 3, 3],
  ["StatefulSet", 33, 3, 10],
  ["DaemonSet", 32, 3, 10],
])("a %s on Kubernetes 1.%i with revisionHistoryLimit %i is held with %i", ([kind, minor, limit, raised]) => {
  const fixture = new ReleaseFixture(kind, ["v1"], { minor, more: { revisionHistoryLimit: limit } });
  const { object } = fixture.admit(fixture.manifest({ tag: "v2" }));
  expect([object.spec.revisionHistoryLimit, ownSpec(fixture, object).revisionHistoryLimit]).toEqual([raised, limit]);
});

test("an Advanced DaemonSet's template is compared as it is stored, with no pull policy added", () => {
  const fixture = new ReleaseFixture("Advanced DaemonSet", ["v1"]);
  const withContainer = (fields) => {
    const manifest = fixture.manifest({ tag: "v1" });
    Object.assign(manifest.spec.template.spec.containers[0], fields);
    return manifest;
  };
  expect(holdOf(fixture.admit(withContainer({ resources: {} })).object)).toBeUndefined();
  fixture.workload = { ...fixture.workload, ...withContainer({ imagePullPolicy: "IfNotPresent" }) };
  expect(holdOf(fixture.admit(withContainer({})).object)).toBeDefined();
});

test.for(STYLES)(
  "if a later webhook turns a %s's template back into the stored one, no release starts %s",
  ([kind, gates]) => {
    const fixture = new ReleaseFixture(kind, ["v1"], { gates });
    const first = fixture.admit(fixture.manifest({ tag: "v2" })).object;
    const second = fixture.admit({
      ...first,
      spec: { ...first.spec, template: fixture.workload.spec.template },
    }).object;
    expect([holdOf(first).stable, second.spec, second.metadata.annotations]).toEqual([
      expect.stringMatching(/v1$/),
      fixture.workload.spec,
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
  const fixture = held(kind, { gates });
  expect(fixture.admit(mergePatch(fixture.workload, { spec })).refusal).toMatchObject({
    code: 422,
    message: expect.stringContaining(field),
  });
});

test("a Deployment that really has no progress deadline gets that back", () => {
  const fixture = held("Deployment", { gates: MIN_READY, more: { progressDeadlineSeconds: 2 ** 31 - 1 } });
  expect(ownSpec(fixture, fixture.admit(fixture.workload).object).progressDeadlineSeconds).toBe(2 ** 31 - 1);
});

test("the owners of held fields are parked, and our own last write puts them back and leaves us owning nothing", () => {
  const fixture = new ReleaseFixture("StatefulSet", ["v1"]);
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
  fixture.workload = fixture.admit(withOwners(fixture.manifest({ tag: "v2" }), owners)).object;
  expect(JSON.stringify(fixture.workload.metadata.managedFields)).not.toMatch(/partition|kubectl/);
  const restored = withOwners(handedBack(fixture.kind, fixture.workload, fixture.hold), [
    entry("trimtab-rollout", "Update", strategy),
  ]);
  expect(fixture.admit(restored, "trimtab-rollout").object.metadata.managedFields).toEqual(owners);
});

test("a write of ours keeps the owners where, as on Kubernetes 1.17, the old object shows none", () => {
  const fixture = new ReleaseFixture("Deployment", ["v1"]);
  const helm = { manager: "helm", operation: "Apply", fieldsV1: { "f:spec": { "f:template": {} } } };
  const managedFields = [helm, { manager: "trimtab-rollout", operation: "Update", fieldsV1: { "f:metadata": {} } }];
  const written = { ...fixture.workload, metadata: { ...fixture.workload.metadata, managedFields } };
  expect(fixture.admit(written, "trimtab-rollout").object.metadata.managedFields).toEqual([helm]);
});

function guard(fixture, resource, object, oldObject, subResource) {
  const ownerReferences = [controllerReference(fixture.resource, fixture.workload)];
  const owned = { ...object, metadata: { ...object.metadata, ownerReferences } };
  return jsonCopy(
    reviewInOrder(RELEASE_GUARDS, { ...fixture.request(resource, owned, oldObject), subResource }, fixture.context()),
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
    const fixture = held("Deployment", { gates });
    const { template } = fixture.manifest({ tag }).spec;
    const set = (replicas) => ({
      metadata: meta(`web-${tag}`, { labels: { "pod-template-hash": tag } }),
      spec: { replicas, template },
    });
    expect(guard(fixture, REPLICA_SETS, set(asked), set(before)).object.spec.replicas).toBe(allowed);
  },
);

test("a StatefulSet keeps its stable revision, and gets a new pod only where it is that pod's turn", () => {
  const fixture = held("StatefulSet", { hold: { size: 1, moving: ["web-3"] } });
  const pod = (name, tag) => ({ metadata: { name, labels: { "controller-revision-hash": `web-${tag}` } } });
  const pods = [pod("web-3", "v2"), pod("web-4", "v1"), pod("web-4", "v2")];
  expect(pods.map((each) => guard(fixture, PODS, each).refusal?.code)).toEqual([undefined, undefined, 403]);
  const moved = mergePatch(fixture.workload, { status: { currentRevision: "web-v2" } });
  expect(guard(fixture, STATEFUL_SETS, moved, fixture.workload, "status").object.status.currentRevision).toBe("web-v1");
});

test("a DaemonSet's pod is made stable unless it is its node's turn", () => {
  const fixture = held("DaemonSet", { hold: { size: 1, moving: ["node-3"] } });
  const labels = { "controller-revision-hash": "v2", "pod-template-generation": "2" };
  const on = (node) =>
    guard(fixture, PODS, { metadata: { labels }, spec: pinnedTo(fixture.workload.spec.template.spec, node) }).object;
  const { metadata, spec } = on("node-0");
  expect([on("node-3"), metadata.labels]).toEqual([undefined, { "controller-revision-hash": "v1" }]);
  expect(spec).toMatchObject(pinnedTo(fixture.manifest().spec.template.spec, "node-0"));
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

test("after a rollback, a re-apply changes nothing, and a third template starts afresh in its own style", () => {
  const fixture = held("Deployment", { gates: MIN_READY });
  const { kind, workload, hold } = fixture;
  fixture.workload = restyled(
    kind,
    workload,
    { ...hold, size: 0, rejected: { from: "v2", reason: "Aborted", message: "" } },
    "paused",
  );
  const again = fixture.admit(fixture.manifest({ tag: "v2" })).object;
  expect([again.spec, again.metadata.labels]).toEqual([fixture.workload.spec, fixture.workload.metadata.labels]);
  // While pods are still going back, only the paused style can go on with that.
  expect(holdOf(fixture.admit(fixture.manifest({ tag: "v3" })).object)).toMatchObject({
    style: "paused",
    leftovers: [hold.revision],
  });
  const conditions = [{ type: "Progressing", status: "False", reason: "RolledBack" }];
  fixture.rollout = {
    ...fixture.rollout,
    status: { phase: "Progressing", conditions, canaryStatus: { holdID: hold.id } },
  };
  const { object, warnings = [] } = fixture.admit(fixture.manifest({ tag: "v3" }));
  const markers = Object.keys({ ...object.metadata.labels, ...object.metadata.annotations });
  expect([
    holdOf(object).style,
    warnings,
    markers.filter((key) => /rolled-back|deployment-strategy/.test(key)),
  ]).toEqual(["min-ready", [], []]);
});
