import { expect, test } from "vitest";
import { isSubdomain } from "#kube/objects";
import { budgetName, derivedValue, WORKLOAD_KINDS } from "./workloads.ts";

const kind = (name) => WORKLOAD_KINDS.find(({ suffix }) => suffix === name);
const rolling = (maxUnavailable) => ({ rollingUpdate: { maxUnavailable } });

test.for([
  ["deployment", {}, "25%"],
  ["deployment", rolling("0%"), 1],
  ["cloneset", {}, "20%"],
  ["cloneset", rolling("12.5%"), "13%"],
  ["cloneset", rolling("150%"), "100%"],
  ["statefulset", rolling(3), 3],
  ["statefulset", { type: "OnDelete", ...rolling(3) }, 1],
])("a %s with strategy %j gets %s", ([name, strategy, value]) => {
  expect(derivedValue(kind(name), strategy)).toBe(value);
});

test("long names are cut to valid names that stay different", () => {
  const names = ["x", "y"].map((end) => budgetName(kind("deployment"), `${"a".repeat(232)}.${"b".repeat(19)}${end}`));
  expect(names.map(isSubdomain)).toEqual([true, true]);
  expect(names[0]).not.toBe(names[1]);
});
