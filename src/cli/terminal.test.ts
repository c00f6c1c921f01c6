import { expect, test } from "vitest";
import { podOf } from "../../test/support/plans.ts";
import { draw } from "./draw.ts";
import { painter } from "./terminal.ts";

test.for([
  [{}, true, true],
  [{ NO_COLOR: "1" }, true, false],
  [{ TERM: "dumb" }, true, false],
  [{}, false, false],
])("with env %j and a terminal %s, colour is %s", ([env, isTTY, coloured]) => {
  expect(painter({ env, out: { isTTY } })("red", "x") !== "x").toBe(coloured);
});

test("a view that is too tall keeps the pods in trouble, and cluster text cannot drive the terminal", () => {
  const pods = Array.from({ length: 50 }, (_, i) => ({
    pod: podOf(`web-${i}`),
    revision: "a",
    state: i === 49 ? "CrashLoopBackOff" : "Available",
    health: i === 49 ? "bad" : "good",
  }));
  const overview = {
    facts: [],
    progress: { done: 49, total: 50, label: "" },
    verdict: { text: "\u001b[2Jwiped", health: "bad" },
    revisions: [],
    pods,
  };
  const lines = draw({ title: "CloneSet web", overview, zoneOf: () => undefined }, (_, text) => text).lines(12);
  expect(lines).toHaveLength(12);
  expect(lines.join("\n")).toMatch(/web-49 .*CrashLoopBackOff[\s\S]*and 44 more: 44 Available/);
  expect(lines.join("")).not.toContain("\u001b");
});
