import { test } from "vitest";
import { SCENARIOS } from "./scenarios.ts";
import { expectSeedsToPass, QUICK_SEEDS } from "./seeds.ts";

test.for(SCENARIOS)("$name holds its rules for its first seeds", async ({ name, seeds }) => {
  await expectSeedsToPass(name, 1, Math.min(seeds, QUICK_SEEDS));
});
