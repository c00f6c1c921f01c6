/** Tests of the simulation itself: it must notice when a safeguard is built out of the product. */
import { test } from "vitest";
import { run } from "../support/run.ts";
import sabotage from "./sabotage.json" with { type: "json" };

const simulate = (...args) => run(process.execPath, ["scripts/simulate.js", ...args]);

test.concurrent.for(Object.keys(sabotage))(
  "without the %s a seed fails, and replays to the same failure",
  async (part, { expect }) => {
    const flags = ["--scenario", sabotage[part].scenario ?? "cloneset", "--without", part];
    const found = await simulate(...flags, "--seeds", "2000", "--jobs", "1");
    const [verdict, seed] = /^.*seed (\d+) failed.*$/m.exec(found.stdout);
    const replayed = await simulate(...flags, "--seed", seed);
    expect([found.code, replayed.code]).toEqual([1, 1]);
    expect(replayed.stdout).toContain(found.stdout.split("\n")[0]);
    expect(replayed.stdout).toContain(verdict);
  },
);
