import { expect, test } from "vitest";
import { podOf } from "../../../test/support/unit/plans.ts";
import { inDeletionOrder } from "./order.ts";
import { byPriority, scattered } from "./update-order.ts";

const names = (pods) => pods.map(({ metadata }) => metadata.name);
const pods = (marked, others) =>
  Array.from({ length: marked + others }, (_, i) =>
    podOf(i < marked ? "M" : "-", { labels: i < marked ? { m: "1" } : {} }),
  );

test.for([
  [[3, 7], [3, 7], "M----M---M"],
  [[2, 5], [3, 7], "-M----M"],
  [[4, 6], [4, 6], "M--M--M--M"],
  [[6, 3], [6, 3], "MM-MM-M-M"],
  [[1, 3], [3, 7], "M---"],
])("scatter of %j waiting out of %j is %s", ([waiting, all, expected]) => {
  expect(names(scattered(pods(...waiting), pods(...all), [{ key: "m", value: "1" }])).join("")).toBe(expected);
});

test("orderPriority groups by key, larger numbers first, after pods with no key", () => {
  const labelled = [{ b: "7" }, { a: "sts-9" }, { a: "sts-10" }, {}].map((labels, i) => podOf(`p${i}`, { labels }));
  expect(names(byPriority(labelled, { orderPriority: [{ orderedKey: "a" }, { orderedKey: "b" }] }))).toEqual([
    "p3",
    "p2",
    "p1",
    "p0",
  ]);
});

test("scale-in takes the least loss first", () => {
  const cost = (value) => ({ annotations: { "controller.kubernetes.io/pod-deletion-cost": value } });
  const expected = [
    podOf("z-unscheduled", { node: "", phase: "Pending", ready: false }),
    podOf("y-pending", { node: "1", phase: "Pending", ready: false }),
    podOf("x-unready", { node: "2", ready: false, ...cost("99") }),
    podOf("w-cheap", { node: "3", ...cost("-5") }),
    podOf("v-fresh", { node: "4", since: "2026-01-01T06:00:00Z", ...cost("+7") }),
    podOf("u-young", { node: "5", creationTimestamp: "2026-01-01T03:00:00Z" }),
    podOf("t-plain", { node: "6" }),
    podOf("s-dear", { node: "7", ...cost("5") }),
  ];
  expect(names(inDeletionOrder(expected.toReversed(), () => true, { keys: [] }))).toEqual(names(expected));
});

test("with four pods in one zone and two in another, two go from the first, then one from each", () => {
  const spread = ["a1", "a2", "a3", "a4", "b1", "b2"].map((name) => podOf(name, { node: name }));
  const zones = names(
    inDeletionOrder(spread, () => true, { keys: ["zone"], domainOf: (pod) => pod.spec.nodeName[0] }),
  ).map((name) => name[0]);
  expect(zones.join("")).toMatch(/^aa(ab|ba)/);
});
