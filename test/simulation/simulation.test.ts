import { expect, test } from "vitest";
import { run, succeeds } from "../support/run.ts";
import { SCENARIOS } from "./scenarios.ts";

test.for(SCENARIOS)("$name holds its rules for $seeds seeds", async ({ name, seeds }) => {
  const output = await succeeds(run(process.execPath, ["scripts/simulate.js", "--scenario", name]));
  expect([...output.matchAll(/(\d+) seeds passed/g)].reduce((sum, [, count]) => sum + Number(count), 0)).toBe(seeds);
});
