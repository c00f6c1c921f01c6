import { expect, test } from "vitest";
import { run, succeeds } from "../support/run.ts";
import sabotage from "./sabotage.json" with { type: "json" };
import { SCENARIOS } from "./scenarios.ts";

const simulate = (...args) => run(process.execPath, ["scripts/simulate.js", ...args]);

test.for(SCENARIOS)("$name holds its rules for $seeds seeds", async ({ name, seeds }) => {
  const output = await succeeds(simulate("--scenario", name));
  expect([...output.matchAll(/(\d+) seeds passed/g)].reduce((sum, [, count]) => sum + Number(count), 0)).toBe(seeds);
});

test.for(Object.keys(sabotage))("without the %s a seed fails, and replays to the same failure", async (part) => {
  const flags = ["--scenario", sabotage[part].scenario ?? "cloneset", "--without", part];
  const found = await simulate(...flags, "--seeds", "2000", "--jobs", "1");
  const [verdict, seed] = /^.*seed (\d+) failed.*$/m.exec(found.stdout);
  const replayed = await simulate(...flags, "--seed", seed);
  expect([found.code, replayed.code]).toEqual([1, 1]);
  expect(replayed.stdout).toContain(found.stdout.split("\n")[0]);
  expect(replayed.stdout).toContain(verdict);
});
