import { expect, test } from "vitest";
import { jsonCopy } from "#kube/json";
import { contextOf, meta, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { launchPriorityRule } from "./admission.ts";
import { planBarrier } from "./barrier.ts";

const ORDERED = { "apps.kruise.io/container-launch-priority": "Ordered" };
const COMPLETED = { "apps.kruise.io/container-launch-priority-completed": "true" };
const boxes = (...priorities) =>
  priorities.map((value, i) => ({
    name: `c${i}`,
    env: value ? [{ name: "KRUISE_CONTAINER_PRIORITY", value }] : undefined,
  }));
const review = (metadata, containers) =>
  jsonCopy(launchPriorityRule.review({ object: { metadata, spec: { containers } } }, contextOf()));
const barriers = ({ object }) =>
  (object?.spec.containers ?? []).flatMap(({ env = [] }) =>
    env.flatMap(({ valueFrom }) => (valueFrom ? Object.values(valueFrom.configMapKeyRef).join(" ") : [])),
  );

test.each([
  [ORDERED, ["5", "x", undefined], ["web-barrier p_0", "web-barrier p_-1", "web-barrier p_-2"]],
  [undefined, ["-3", undefined, "10"], ["web-barrier p_-3", "web-barrier p_0", "web-barrier p_10"]],
  [undefined, ["2", "2"], []],
  [ORDERED, ["2"], []],
])("annotations %j and priorities %j", (annotations, priorities, wanted) => {
  expect(barriers(review({ name: "web", annotations }, boxes(...priorities)))).toEqual(wanted);
});

test("a priority that is no integer refuses the pod", () => {
  expect(review({ name: "web" }, boxes("1", "high")).refusal.message).toContain("spec.containers[1].env");
});

test("a pod gets its name at admission, and a copy of it gets a barrier of its own", () => {
  const { object } = review({ generateName: "web-", annotations: ORDERED }, boxes("", ""));
  expect(object.metadata.name).toMatch(/^web-\w{5}$/);
  expect(review(object.metadata, object.spec.containers).object).toEqual(object);
  const copy = review({ name: "copy", annotations: { ...ORDERED, ...COMPLETED } }, object.spec.containers);
  expect([barriers(copy), copy.object.metadata.annotations]).toEqual([
    ["copy-barrier p_0", "copy-barrier p_-1"],
    ORDERED,
  ]);
});

function plan(ready, barrier, annotations) {
  const { containers } = review({ name: "web", annotations: ORDERED }, boxes("", "", "")).object.spec;
  const pod = podOf("web", { containers, annotations, statuses: ready.map((name) => ({ name, ready: true })) });
  return planBarrier(pod, contextOf({ view: viewOf([], () => ({ code: barrier ? 200 : 404, body: barrier })) }));
}
const writesOf = (...args) => plan(...args).actions[0].writes.map(({ object, patch }) => jsonCopy(object ?? patch));
const barrierOf = (uid, data) => ({
  metadata: meta("web-barrier", { ownerReferences: [{ kind: "Pod", name: "web", uid }] }),
  data,
});

test("each priority waits for all higher ones, and the last marks the pod", () => {
  expect(writesOf([])[0].data).toEqual({ p_0: "true" });
  expect(writesOf(["c1"])[0].data).toEqual({ p_0: "true" });
  expect(writesOf(["c0", "c1"], barrierOf("uid-web", { p_0: "true" }))).toMatchObject([
    { data: { "p_-2": "true" } },
    { metadata: { annotations: COMPLETED } },
  ]);
});

test("a lost barrier comes back whole, an earlier pod's loses its keys, and a stranger's is left alone", () => {
  expect(Object.keys(writesOf([], undefined, COMPLETED)[0].data)).toHaveLength(3);
  expect(writesOf([], barrierOf("earlier", { p_0: "true", "p_-1": "true" }))).toMatchObject([
    { metadata: { ownerReferences: [{ uid: "uid-web" }] }, data: { "p_-1": null } },
  ]);
  expect(plan([], { metadata: meta("web-barrier"), data: { mine: "1" } })).toEqual({
    waits: [expect.objectContaining({ reason: expect.objectContaining({ name: "BarrierNameTaken" }) })],
  });
});
