import { expect, test } from "vitest";
import { HOT, SidecarFixture } from "../../../test/support/unit/sidecar-plans.ts";

const hashesOf = ({ object: { metadata } }) => [
  metadata.annotations["kruise.io/sidecarset-hash"],
  metadata.annotations["kruise.io/sidecarset-hash-without-image"],
];
const policy = (rest) => ({
  resourcesPolicy: { targetContainersMode: "sum", resourcesExpr: { limits: { cpu: "1" } }, ...rest },
});
const patches = (patchPolicy, annotations = { k: "{}" }) => ({ patchPodMetadata: [{ patchPolicy, annotations }] });
const canary = (base) => ({
  annotations: { "apps.kruise.io/sidecarset-canary": "true", "apps.kruise.io/sidecarset-base": base },
});

test("hashes and revision names are OpenKruise's", () => {
  expect(hashesOf(new SidecarFixture().apply({ containers: [{ image: "tap:2", name: "tap" }] }))).toEqual([
    "z67x4v84f85942cz8w4wd7548bczf5f64zx6f28dzwz2wzc279vw4c59d4cv8922",
    "94ccz48vwv4884z42x8z4wv2czvzvx5f4776cbwv58dbz96dw54f8d75x94xb9ff",
  ]);
  const fixture = new SidecarFixture();
  const [full] = hashesOf(fixture.apply({ sidecar: { command: ["sleep", "1000000"] } }));
  expect([full, fixture.revisions[0].metadata.name]).toEqual([
    "46dbx8z78z8788v44cf4wf85zf88z94xb4c29z42bcd242x4z4c48dc28629529z",
    "log-6df8755fcb",
  ]);
});

test("a tag that moves to latest keeps the pull policy, so only the image has changed", () => {
  const fixture = new SidecarFixture();
  expect(hashesOf(fixture.apply())[1]).toBe(hashesOf(fixture.apply({ sidecar: { image: "log:latest" } }))[1]);
});

test.each([
  [{ name: "a.b" }, "metadata.name"],
  [{ selector: undefined }, "spec.selector: Required"],
  [{ namespaceSelector: {} }, "spec.namespaceSelector"],
  [{ containers: [] }, "spec.containers: Required"],
  [{ customVersion: "a b" }, "spec.customVersion"],
  [{ sidecar: { podInjectPolicy: "Middle" } }, "containers[0].podInjectPolicy"],
  [{ initContainers: [{ name: "i", shareVolumePolicy: { type: "on" } }] }, "initContainers[0].shareVolumePolicy.type"],
  [{ sidecar: { transferEnv: [{ sourceContainerNameFrom: {} }] } }, "sourceContainerNameFrom.fieldRef: Required"],
  [
    { sidecar: { transferEnv: [{ sourceContainerNameFrom: { fieldRef: { fieldPath: "metadata.name" } } }] } },
    "fieldPath",
  ],
  [{ sidecar: { upgradeStrategy: { upgradeType: "HotUpgrade" } } }, "hotUpgradeEmptyImage: Required"],
  [{ sidecar: { ...HOT, name: "x".repeat(62) } }, "leave room"],
  [{ containers: [{ name: "x", ...HOT }, { name: "x-1" }] }, "containers[1].name"],
  [{ sidecar: { ...policy(), resources: { limits: { cpu: 1 } } } }, "either resources or resourcesPolicy"],
  [{ initContainers: [{ name: "i", ...policy() }] }, "restartPolicy: Always"],
  [{ sidecar: policy({ targetContainersNameRegex: "(?=x)" }) }, "invalid regex"],
  [{ sidecar: policy({ resourcesExpr: {} }) }, "set limits or requests"],
  [{ sidecar: policy({ resourcesExpr: { requests: { cpu: true } } }) }, "must be text or a number"],
  [
    { sidecar: policy({ resourcesExpr: { limits: { memory: "64MB" } } }) },
    'limits.memory: Invalid value: "64MB": invalid expression: column 1',
  ],
  [{ updateStrategy: { type: "Soon" } }, "updateStrategy.type"],
  [{ updateStrategy: { maxUnavailable: "0%" } }, "updateStrategy.maxUnavailable"],
  [{ updateStrategy: { partition: "0%", selector: { matchLabels: { a: "b" } } } }, "selector or partition"],
  [{ injectionStrategy: { revision: { policy: "Partial" } } }, "injectionStrategy.revision: Required"],
  [{ injectionStrategy: { revisionName: "a", revision: { revisionName: "b" } } }, "says otherwise"],
  [patches("Append"), "patchPolicy"],
  [patches("Retain", {}), "annotations: Required"],
  [patches("Retain", { "a b": "" }), "not a valid annotation key"],
  [patches("MergePatchJson", { k: "{" }), "needs JSON"],
  [{ metadata: canary("none"), updateStrategy: { type: "NotUpdate" } }, "no such SidecarSet"],
  [{ metadata: canary("log") }, "must be NotUpdate"],
])("a new set is refused: %#", (set, message) => {
  expect(new SidecarFixture().apply(set).problems).toContain(message);
});

test.each([
  [{}, { sidecar: { name: "renamed" } }, "cannot be added"],
  [{}, { sidecar: HOT }, "upgradeType: Forbidden"],
  [{}, { injectionStrategy: { revisionName: "other-123" } }, "no revision with this revisionName"],
  [
    { customVersion: "a" },
    { customVersion: "b", injectionStrategy: { customVersion: "a" } },
    "no revision with this customVersion",
  ],
  [
    {},
    { name: "b", sidecar: { name: "log" }, selector: { matchExpressions: [{ key: "x", operator: "Exists" }] } },
    "has a container of this name",
  ],
  [{ volumes: [{ name: "v" }] }, { name: "b", volumes: [{ name: "v", hostPath: { path: "/" } }] }, "different volume"],
  [patches("MergePatchJson"), { name: "b", ...patches("Overwrite") }, "patches this key too"],
  [patches("MergePatchJson"), { name: "b", ...patches("MergePatchJson") }, ""],
  [patches("Retain"), { name: "b", ...patches("Overwrite") }, ""],
  [{}, { name: "b", sidecar: { name: "log" }, selector: { matchLabels: { app: "db" } } }, ""],
  [
    {},
    { name: "b", sidecar: { name: "log" }, selector: { matchExpressions: [{ key: "app", operator: "DoesNotExist" }] } },
    "",
  ],
])("a write after another: %#", (first, second, message) => {
  const fixture = new SidecarFixture();
  expect(fixture.apply(first).problems).toBe("");
  expect(fixture.apply(second).problems).toEqual(message && expect.stringContaining(message));
});

test("a native sidecar is admitted under RollingUpdate, with a warning", () => {
  const native = { initContainers: [{ name: "proxy", image: "proxy:v1", restartPolicy: "Always", ...policy() }] };
  expect(new SidecarFixture().apply(native)).toMatchObject({
    problems: "",
    warnings: expect.stringContaining("only in new pods"),
  });
});

test("a new set whose pin does not resolve injects its only revision, and cannot get a second until it does", () => {
  const fixture = new SidecarFixture();
  const set = { customVersion: "two", injectionStrategy: { customVersion: "one" } };
  expect(fixture.apply(set)).toMatchObject({ problems: "", warnings: expect.stringContaining("its only revision") });
  expect(fixture.admit().object.spec.containers[0].image).toBe("log:v1");
  expect(fixture.plan().waits).toMatchObject([{ reason: { name: "PinnedRevisionNotFound" }, event: "Warning" }]);
  expect(fixture.apply({ ...set, updateStrategy: { partition: 1 } }).problems).toBe("");
  expect(fixture.apply({ ...set, sidecar: { image: "log:v2" } }).problems).toContain(
    "spec.injectionStrategy.customVersion",
  );
});

test("pods are refused once a pinned revision has been deleted", () => {
  const fixture = new SidecarFixture();
  for (const version of ["v1", "v2"]) fixture.apply({ customVersion: version, sidecar: { image: `log:${version}` } });
  fixture.apply({ sidecar: { image: "log:v3" }, injectionStrategy: { customVersion: "v1" } });
  fixture.revisions.shift();
  expect(fixture.admit().refusal.message).toContain('no revision with the customVersion "v1" (it has: v2)');
  fixture.revisions.shift();
  expect(fixture.admit().refusal.message).toContain("are refused");
});

test.each([
  ['{"rules":[{"allowedAnnotationKeyExprs":["^k$"]}],"other":1}', "", ""],
  [
    '{"rules":[{"selector":null,"allowedAnnotationKeyExprs":["x"]}]}',
    "SidecarSetPatchPodMetadataDefaultsAllowed=true",
    '"k" is not allowed',
  ],
  [
    '{"rules":[{"selector":{"matchLabels":{"a":"b"}},"allowedAnnotationKeyExprs":["k","("]}]}',
    "",
    '"k" is not allowed',
  ],
  ['{"rules":[]}', "SidecarSetPatchPodMetadataDefaultsAllowed=true", ""],
  ['{"rules":[{"allowedAnnotationKeyExprs":["("]}]}', "", "malformed"],
  ['{"rules":3}', "", "malformed"],
  ["{", "", "malformed"],
])("whitelist %s with gates %j", (whitelist, gates, message) => {
  const fixture = new SidecarFixture(gates);
  fixture.live["configmaps/kruise-configuration"] = { data: { SidecarSet_PatchPodMetadata_WhiteList: whitelist } };
  expect(fixture.apply(patches("Retain")).problems).toEqual(message && expect.stringContaining(message));
  expect(fixture.apply().problems).toBe("");
});
