import { expect, test } from "vitest";
import { kindsIn } from "#runtime/feature";
import { FEATURES } from "../features.ts";
import { isTrimtabOnly, knowsGate, minorOf, unknownTo, versionStoredBy } from "./releases.ts";

const KINDS = kindsIn(FEATURES);
const pod = (spec) => ({ template: { spec } });
const container = (fields) => pod({ containers: [{ name: "app", ...fields }] });
const unknown = (minor, name, spec, metadata = {}) =>
  unknownTo(
    minor,
    KINDS.find(({ resource }) => resource.kind === name),
    { metadata, spec },
  );

test.each([
  [
    7,
    "CloneSet",
    pod({ initContainers: [{ restartPolicy: "Always" }] }),
    "template.spec.initContainers[].restartPolicy",
  ],
  [7, "SidecarSet", { initContainers: [{ restartPolicy: "Always" }] }, "initContainers[].restartPolicy"],
  [7, "StatefulSet", { ordinals: { start: 3 } }, "ordinals.start"],
  [8, "StatefulSet", { reserveOrdinals: [1, "3-5"] }, "reserveOrdinals[]"],
  [
    8,
    "DaemonSet",
    container({ lifecycle: { preStop: { sleep: { seconds: 5 } } } }),
    "template.spec.containers[].lifecycle.preStop.sleep",
  ],
  [8, "WorkloadSpread", { targetFilter: { selector: { matchLabels: { a: "b" } } } }, "targetFilter"],
  [9, "CloneSet", { updateStrategy: { type: "OnDelete" } }, "updateStrategy.type"],
  [9, "CloneSet", pod({ resources: { limits: { cpu: "1" } } }), "template.spec.resources"],
  [
    9,
    "SidecarSet",
    { containers: [{ resourcesPolicy: { targetContainersMode: "sum" } }] },
    "containers[].resourcesPolicy",
  ],
  [10, "SidecarSet", { injectionStrategy: { customVersion: "1" } }, "injectionStrategy.customVersion"],
  [10, "PodUnavailableBudget", { targetRef: { apiVersion: "apps.kruise.io" } }, "targetRef.apiVersion"],
])("a release before 1.%i does not know this of a %s: %j", (since, kind, spec, field) => {
  for (const minor of [6, 7, 8, 9]) expect(unknown(minor, kind, spec)).toEqual(minor < since ? [`spec.${field}`] : []);
});

test.each([
  ["StatefulSet", { ordinals: { start: 0 }, reserveOrdinals: [3], updateStrategy: { type: "OnDelete" } }],
  ["StatefulSet", { volumeClaimUpdateStrategy: { type: "OnDelete" } }],
  ["UnitedDeployment", { template: { deploymentTemplate: { spec: { progressDeadlineSeconds: 600 } } } }],
  ["UnitedDeployment", { topology: { scheduleStrategy: { type: "Fixed" } } }],
  ["PodUnavailableBudget", { targetRef: { apiVersion: "apps/v1" } }],
  [
    "CloneSet",
    container({ args: ["x spec.progressDeadlineSeconds=1 a.stopSignal=b"], resources: { limits: { cpu: 1 } } }),
  ],
  ["CloneSet", { template: { metadata: { labels: { "a.hostnameOverride": "b", constructor: "c" } } } }],
])("defaults and users' own text in a %s lose nothing: %j", (kind, spec) => {
  expect(unknown(6, kind, spec, { labels: { constructor: "a" } })).toEqual([]);
});

test("an annotation or a gate is known from its release on", () => {
  const key = "pub.kruise.io/ignored-pod-selector";
  const annotated = (minor) => unknown(minor, "PodUnavailableBudget", {}, { annotations: { [key]: "{}" } });
  expect([annotated(8), annotated(9)]).toEqual([[key], []]);
  const gates = ["CloneSetShortHash", "StatefulSetStartOrdinal", "MinReadySecondsStrategy"];
  expect([6, 9].map((minor) => gates.filter((gate) => knowsGate(minor, gate)).length)).toEqual([1, 2]);
});

test("a version may have a v and a patch number, and must be one that is known", () => {
  expect(["1.6", "v1.8.2", " 1.9.0 "].map(minorOf)).toEqual([6, 8, 9]);
  expect(["1.5.4", "1.10", "1.60", "2.6", "latest", ""].flatMap((text) => minorOf(text) ?? [])).toEqual([]);
});

test("the kinds that OpenKruise lacks are known", () => {
  expect(KINDS.filter(isTrimtabOnly).map(({ resource }) => resource.plural)).toEqual([
    "podunavailablebudgetaliases",
    "poddeletionflowcontrols",
    "rolloutgates",
    "gateproviders",
    "gateruns",
    "virtualapps",
    "trafficpolicies",
  ]);
});

test("OpenKruise 1.9 stores all but two kinds in their newer version", () => {
  const older = KINDS.filter((kind) => versionStoredBy(9, kind) !== kind.resource.version);
  expect(older.map(({ resource }) => resource.kind)).toEqual(["PersistentPodState", "ResourceDistribution"]);
});
