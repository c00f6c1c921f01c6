import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { ANNOTATION } from "#api/keys";
import { ROLLOUTS } from "#api/rollout/schema";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { controllerReference, PODS, REVISIONS } from "#kube/resource";
import { revisionData } from "#workload/revisions/revisions";
import { createdBy } from "../../../test/support/unit/passes.ts";
import { contextOf, heldForOnePod, meta, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { planCloneSet } from "./plan.ts";

const template = (image) => ({ metadata: { labels: { app: "web" } }, spec: { containers: [{ name: "app", image }] } });

/** Pods are words: the subset, `o` old, `n` new or `s` superseded, then `!` unready or `*` marked for deletion. None has a cost yet. */
function planOf(limits, pods, { replicas = 4, marks, ...rolling }) {
  const rollingUpdate = { podUpdatePolicy: "InPlaceIfPossible", maxSurge: 1, maxUnavailable: 0, ...rolling };
  const selector = { matchLabels: { app: "web" } };
  const set = {
    metadata: meta("web", marks),
    spec: { replicas, selector, template: template("web:v2"), updateStrategy: { rollingUpdate } },
    status: { currentRevision: "web-o", updateRevision: "web-n" },
  };
  const ownerReferences = [controllerReference(CLONESETS, set)];
  const revisions = ["o", "n"].map((hash, i) => ({
    metadata: meta(`web-${hash}`, { labels: { app: "web" }, ownerReferences }),
    revision: i + 1,
    data: revisionData(template(`web:v${i + 1}`)),
  }));
  const members = pods.split(" ").map((word, i) => {
    const marked = word.includes("*") && { "apps.kruise.io/specified-delete": "true" };
    return podOf(`${word}/${i}`, {
      labels: { app: "web", "controller-revision-hash": word[1], "pod-template-hash": word[1], ...marked },
      annotations: { [ANNOTATION.matchedSpread]: JSON.stringify({ name: "zones", subset: word[0] }) },
      ownerReferences,
      ready: !word.includes("!"),
    });
  });
  const targetRef = { apiVersion: "apps.kruise.io/v1alpha1", kind: "CloneSet", name: "web" };
  const subsets = limits.map((maxReplicas, at) => ({ name: "ab"[at], maxReplicas }));
  const view = viewOf([
    [REVISIONS, revisions],
    [PODS, members],
    [ROLLOUTS, [{ metadata: meta("web") }]],
    [WORKLOAD_SPREADS, [{ metadata: meta("zones"), spec: { targetRef, subsets } }]],
  ]);
  return planCloneSet(set, contextOf({ view }));
}

const HALVES = ["50%", "50%"];

test.for([
  [[1, 3], "ao bo bo bo", {}, '{"b":1}'],
  [[1, undefined], "ao", { replicas: 1 }, '{"a":1}'],
  [[1, 3], "ao bn bn bn", {}, '{"a":1}'],
  [[1, 3], "an* bn bn bn", {}, '{"a":1}'],
  [HALVES, "ao ao bo bo", { maxSurge: 2 }, '{"a":1,"b":1}'],
  [HALVES, "an bn", {}, undefined],
])(
  "under the limits %j, a pod created beside %s with %j may share the places %s",
  ([limits, pods, options, places]) => {
    const [{ metadata }] = createdBy(planOf(limits, pods, options));
    expect(metadata.annotations[ANNOTATION.spreadSurge]).toBe(places);
  },
);

test.for([
  ["a scale-in keeps the shares", HALVES, "an an an an bn bn bn bn", {}, "delete pod", "an an bn bn"],
  ["an unready pod still goes first", HALVES, "an an an an bn! bn bn bn", { replicas: 7 }, "delete pod", "bn!"],
  ["a surge ends where it began", [1, 3], "ao bo bo bo an", { partition: 3 }, "delete pod", "ao"],
  ["an unready pod with a place is updated", HALVES, "ao ao an an bo! bn", { maxSurge: 2 }, "start an in-place", "bo!"],
  ["the pod that lent its place is not updated", [1, 3], "ao an bo bn bn", {}, "start an in-place", "bo"],
])("%s", ([, limits, pods, options, what, expected]) => {
  const { actions } = planOf(limits, pods, options);
  const taken = actions.filter((action) => action.what.startsWith(what)).map(({ subject }) => subject.split("/")[0]);
  expect(taken.sort((a, b) => a.localeCompare(b)).join(" ")).toBe(expected);
});

test("in a release, the surge borrows the place of a superseded pod, and ends by deleting that pod", () => {
  const options = { replicas: 2, partition: 1, marks: heldForOnePod() };
  const [{ metadata }] = createdBy(planOf([1, 1], "as bo", options));
  expect(metadata.annotations[ANNOTATION.spreadSurge]).toBe('{"a":1}');
  expect(planOf([1, 1], "as bo an", options).actions.map(({ subject }) => subject)).toEqual(["as/0"]);
});
