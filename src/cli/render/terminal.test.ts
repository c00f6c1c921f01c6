import { expect, test } from "vitest";
import { podOf } from "../../../test/support/unit/plans.ts";
import { draw } from "./overview.ts";
import { liveScreen, painter } from "./terminal.ts";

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

test("rows that move up when a pod goes are drawn again, and an unchanged picture is not", () => {
  let written = "";
  const out = { isTTY: true, rows: 24, columns: 80, write: (text) => (written += text) };
  const screen = liveScreen({ env: {}, out });
  const show = (...lines) => {
    written = "";
    screen.show({ lines: () => lines, facts: [] });
    return written;
  };
  show("POD", "web-a", "web-b", "web-c");
  expect(show("POD", "web-b", "web-c")).toContain("web-b\nweb-c\n");
  expect(show("POD", "web-b", "web-c")).toBe("");
});
