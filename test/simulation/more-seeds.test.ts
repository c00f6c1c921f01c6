import { test } from "vitest";
import { SCENARIOS } from "./scenarios.ts";
import { expectSeedsToPass, QUICK_SEEDS } from "./seeds.ts";

const LONG = SCENARIOS.filter(({ seeds }) => seeds > QUICK_SEEDS);

test.for(LONG)("$name holds its rules up to seed $seeds", async ({ name, seeds }) => {
  await expectSeedsToPass(name, QUICK_SEEDS + 1, seeds);
});
