import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { ANNOTATION } from "#api/keys";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { specProblems } from "#api/workload-spread/validate";
import { timestamp } from "#kube/objects";
import { controllerReference, PODS } from "#kube/resource";
import { contextOf, LONG_AGO, meta, NOW, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { releaseDepartedPods } from "./departed-pods.ts";
import { subsetForOrdinal } from "./places.ts";
import { planSpread } from "./plan.ts";

const targetRef = { apiVersion: "apps.kruise.io/v1beta1", kind: "CloneSet", name: "web" };
const ownerReferences = [controllerReference(CLONESETS, { metadata: meta("web") })];
const limited = (...limits) => limits.map((maxReplicas, at) => ({ name: "abc"[at], maxReplicas }));
const spreadOf = (subsets, status, spec) => ({ metadata: meta("web"), spec: { targetRef, subsets, ...spec }, status });
const ADAPTIVE = { scheduleStrategy: { type: "Adaptive", adaptive: { rescheduleCriticalSeconds: 30 } } };

function member(name, annotations, options) {
  const match = { [ANNOTATION.matchedSpread]: JSON.stringify({ name: "web", subset: name[0] }) };
  return podOf(name, { ownerReferences, annotations: { ...match, ...annotations }, ...options });
}

function planOf(spread, pods) {
  const answer = () => ({ code: 200, body: { metadata: meta("web"), spec: { replicas: 5 } } });
  const contents = [
    [WORKLOAD_SPREADS, [spread]],
    [PODS, pods],
  ];
  return planSpread(spread, contextOf({ view: viewOf(contents, answer) }));
}

const written = ({ actions }) =>
  Object.fromEntries(actions.map(({ subject, writes }) => [subject, writes[0].patch.metadata.annotations]));
const costs = (plan) =>
  Object.fromEntries(Object.entries(written(plan)).map(([name, set]) => [name, Number(set[ANNOTATION.deletionCost])]));

test("costs fall along the subsets; an unready pod is the excess, and one of a removed subset goes first", () => {
  const pods = [member("a1"), member("a2", {}, { ready: false }), member("b1"), member("c1"), member("x1")];
  expect(costs(planOf(spreadOf(limited(1, 1, undefined)), pods))).toEqual({
    a1: 300,
    a2: -100,
    b1: 200,
    c1: 100,
    x1: -400,
  });
});

test("a marker's cost orders the pods within a subset, never across subsets, and then the writes stop", () => {
  const marks = { a1: "-2000000000", a2: "10", b1: "-10", b2: "2000000000" };
  const pods = (more) =>
    Object.entries(marks).map(([name, cost]) =>
      member(name, { [ANNOTATION.markedDeletionCost]: cost, ...more?.[name] }),
    );
  const spread = spreadOf(limited(2, undefined));
  const plan = planOf(spread, pods());
  const { a1, a2, b1, b2 } = costs(plan);
  expect([b1 < b2, b2 < a1, a1 < a2]).toEqual([true, true, true]);
  expect(planOf(spread, pods(written(plan))).actions).toEqual([]);
});

test("once the spread is gone, a marker's cost applies as it is, and other pods are left alone", () => {
  const costed = { [ANNOTATION.deletionCost]: "190", [ANNOTATION.deletionCostBy]: "web" };
  const pods = [member("a1", { ...costed, [ANNOTATION.markedDeletionCost]: "-10" }), member("a2", costed)];
  const released = (spreads) => {
    const view = viewOf([
      [WORKLOAD_SPREADS, spreads],
      [PODS, pods],
    ]);
    return costs({ actions: releaseDepartedPods("shop/web", contextOf({ view })) });
  };
  expect([released([spreadOf(limited(2))]), released([])]).toEqual([{}, { a1: -10 }]);
});

test("percentages round up", () => {
  const { subsetStatuses } = planOf(spreadOf(limited("30%", "70%")), []).status;
  expect(subsetStatuses.map(({ missingReplicas }) => missingReplicas)).toEqual([2, 4]);
});

test("a place whose pod never came is freed after 30 s, with a warning", () => {
  const creatingPods = { lost: timestamp(NOW - 30_000), coming: timestamp(NOW - 29_000) };
  const status = { versionedSubsetStatuses: { versionIgnored: [{ name: "a", replicas: 0, creatingPods }] } };
  const plan = planOf(spreadOf(limited(2), status), []);
  const [tally] = plan.status.versionedSubsetStatuses.versionIgnored;
  expect([Object.keys(tally.creatingPods), tally.missingReplicas, plan.wakeAt]).toEqual([["coming"], 1, NOW + 1000]);
  expect(plan.effects.map(({ event }) => event.reason)).toEqual(["CreatePodFailed"]);
});

test("during a burst, status is written only if admission would decide otherwise by it", () => {
  const names = Array.from({ length: 8 }, (_, i) => `a${i}`);
  function planAt(age, more = []) {
    const creatingPods = Object.fromEntries(names.map((name) => [name, timestamp(NOW - age)]));
    const tally = { name: "a", replicas: 0, missingReplicas: 2, creatingPods };
    const status = { observedGeneration: 1, versionedSubsetStatuses: { versionIgnored: [tally] } };
    return planOf(
      spreadOf(limited(10), status),
      [...names, ...more].map((name) => member(name)),
    );
  }
  expect(planAt(1000)).toMatchObject({ status: undefined, wakeAt: NOW + 1000 });
  expect(planAt(2000).status.subsetStatuses[0].replicas).toBe(8);
  expect(planAt(1000, ["a-unrecorded"]).status.subsetStatuses[0].replicas).toBe(9);
});

test("a stuck pod is deleted only once its subset is stored as unschedulable, and never in the last subset", () => {
  const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }];
  const pods = ["a1", "b1"].map((name) => ({
    ...member(name),
    spec: {},
    status: { phase: "Pending", conditions, containerStatuses: [] },
  }));
  const deleted = ({ actions }) => actions.filter(({ what }) => what === "delete pod").map(({ subject }) => subject);
  const first = planOf(spreadOf(limited(undefined, undefined), undefined, ADAPTIVE), pods);
  expect(deleted(first)).toEqual([]);
  expect(deleted(planOf(spreadOf(limited(undefined, undefined), first.status, ADAPTIVE), pods))).toEqual(["a1"]);
});

test("ordinals skip an unschedulable subset, which recovers after 300 s", () => {
  const conditions = [{ type: "Schedulable", status: "False", lastTransitionTime: LONG_AGO }];
  const spread = spreadOf(limited(2, 3, undefined), { subsetStatuses: [{ name: "a", conditions }] }, ADAPTIVE);
  expect([0, 2, 3].map((ordinal) => subsetForOrdinal(spread, ordinal))).toEqual(["b", "b", "c"]);
  expect(planOf(spread, []).effects.map(({ event }) => event.reason)).toEqual(["RecoverSchedulable"]);
});

test.for([
  [limited("5"), {}, "spec.subsets[0].maxReplicas"],
  [limited(1, "50%"), {}, "spec.subsets[0].maxReplicas"],
  [limited("60%", "50%"), {}, "spec.subsets"],
  [limited("10%", "50%"), {}, "spec.subsets"],
  [limited(1, 1), ADAPTIVE, "spec.subsets[1].maxReplicas"],
  [[], {}, "spec.subsets"],
])("bad limits are refused by field, case %#", ([subsets, spec, field]) => {
  expect(specProblems({ targetRef, subsets, ...spec }, false).map((problem) => problem.field)).toEqual([field]);
});

test.for([
  ["a generated name, which no later pod bears", "request-1", 1],
  ["a name that may have been used again", undefined, 0],
])("a pod created in the second of a deletion of %s", ([, uid, missingReplicas]) => {
  const match = JSON.stringify({ name: "web", subset: "a", uid });
  const pod = member("a1", { [ANNOTATION.matchedSpread]: match });
  const young = { ...pod, metadata: { ...pod.metadata, creationTimestamp: timestamp(NOW) } };
  const subsets = limited(1, undefined);
  const [version] = Object.keys(planOf(spreadOf(subsets), [young]).status.versionedSubsetStatuses);
  const freed = { name: "a", replicas: 1, missingReplicas: 1, deletingPods: { a1: timestamp(NOW) } };
  const { status } = planOf(spreadOf(subsets, { versionedSubsetStatuses: { [version]: [freed] } }), [young]);
  expect(status.versionedSubsetStatuses[version][0].missingReplicas).toBe(missingReplicas);
});

test.for([
  ["stays, since a repeated deletion would free its place again", { code: 200, body: member("a2") }, ["a2"]],
  ["ends if the pod is gone", { code: 404 }, []],
])("the deletion of a pod that the watch has not shown %s", ([, answer, deleting]) => {
  const subsets = limited(2, undefined);
  const [version] = Object.keys(planOf(spreadOf(subsets), [member("a1")]).status.versionedSubsetStatuses);
  const freed = { name: "a", replicas: 2, missingReplicas: 1, deletingPods: { a2: timestamp(NOW) } };
  const spread = spreadOf(subsets, { versionedSubsetStatuses: { [version]: [freed] } });
  const cached = [member("a1")];
  const contents = [
    [WORKLOAD_SPREADS, [spread]],
    [PODS, cached],
  ];
  const view = viewOf(contents, () => answer);
  view.relist = () => {
    cached.push(member("a2"));
    return NOW;
  };
  const [tally] = planSpread(spread, contextOf({ view })).status.versionedSubsetStatuses[version];
  expect([Object.keys(tally.deletingPods ?? {}), tally.missingReplicas]).toEqual([deleting, 1]);
});

test("the free places fit the status, however large the target is", () => {
  const spread = spreadOf(limited("100%"), undefined, { targetFilter: { replicasPathList: ["spec.size"] } });
  const view = viewOf([], () => ({ code: 200, body: { metadata: meta("web"), spec: { size: 2 ** 40 } } }));
  expect(planSpread(spread, contextOf({ view })).status.subsetStatuses[0].missingReplicas).toBe(2_147_483_647);
});

test("many deleted pods that the cache lacks cost one list, and no read of each", () => {
  const deletingPods = Object.fromEntries(Array.from({ length: 1000 }, (_, i) => [`a${i}`, timestamp(NOW)]));
  const status = { versionedSubsetStatuses: { versionIgnored: [{ name: "a", replicas: 1000, deletingPods }] } };
  const requests = [];
  const view = viewOf([], ({ path }) => requests.push(path) && { code: 404 });
  view.relist = () => requests.push("list") && NOW;
  planSpread(spreadOf(limited(1000), status), contextOf({ view }));
  expect(requests).toEqual(["list"]);
});
