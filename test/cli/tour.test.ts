import { existsSync } from "node:fs";
import { test } from "vitest";
import { eventually } from "../support/cluster.ts";
import { signIn } from "../support/dashboard-client.ts";
import { start, TRIMTAB, trimtab } from "../support/run.ts";
import { followTutorial } from "../support/tutorial.ts";

test.concurrent("without a terminal the tour prints plain lines, stops everything and exits 0", async ({ expect }) => {
  const { code, stdout, stderr } = await trimtab(["sandbox", "tour"]);
  expect([code, stderr]).toEqual([0, expect.stringContaining("The sandbox has stopped.")]);
  expect(stdout).toContain("Holding at the partition: 4 on old revisions.");
  expect(stdout).toMatch(/6 of 6 kept their UID, node and IP. At least [45] were available/);
  expect(stdout).toMatch(/1 pod ran shop:2.0 before the approval, and 6 do now. At least [56] were available/);
  expect(stdout).toContain("own settings are as they were");
  expect(stdout).toMatch(/shop:broken reached 1 pod, and was rolled back as CrashLooping in \d+ s. At least [56] were/);
  expect(stdout).toContain("The Deployment still says shop:broken");
  expect(stdout).not.toContain("\u001b");
  expect(existsSync(/, in (\S+)/.exec(stderr)[1])).toBe(false);
});

test.concurrent("on a terminal it then serves the tutorial, and a dashboard with each state, until Ctrl-C", async ({
  expect,
  onTestFinished,
}) => {
  const line = `echo $$; exec '${process.execPath}' '${TRIMTAB}' sandbox tour`;
  const { child, output, ended } = start("script", ["-qec", line, "/dev/null"], {
    env: { TERM: "xterm", NO_COLOR: "1" },
  });
  const interrupt = () => {
    if (child.exitCode === null) process.kill(Number.parseInt(output.stdout, 10), "SIGINT");
    return ended;
  };
  onTestFinished(interrupt);
  await eventually(
    () => expect(child.exitCode !== null || output.stdout.includes("Ctrl-C stops it.")).toBe(true),
    400_000,
  );
  expect(output.stdout).toContain("Its metrics are simulated");
  const get = await signIn(/http:\/\/127\S+token=\S+/.exec(output.stdout)[0]);
  const read = async (path) => (await get(path)).json();

  // The tutorial goes on in this sandbox, while the shop settles. Its metrics provider is created before the shop.
  await eventually(async () => expect((await read("/api/overview")).rows.map(({ name }) => name)).toContain("cart"));
  await followTutorial(output.stdout, { expect, onTestFinished });

  await eventually(async () => {
    const { rows } = await read("/api/overview");
    const states = rows.map(({ name, attention, release }) => [name, `${attention} ${release?.outcome ?? ""}`.trim()]);
    expect(Object.fromEntries(states)).toMatchObject({
      checkout: "waiting awaiting approval",
      query: expect.stringMatching(/^rolling/),
      ledger: "stuck failed",
      indexer: "stuck",
      cart: "healthy idle",
      catalog: "healthy",
      "ledger-db": "healthy",
    });
  });
  const { row, traffic, gates } = await read("/api/release?namespace=storefront&name=checkout");
  expect([row.release.step, row.release.steps, traffic.inForce.weight]).toEqual([2, 4, 25]);
  const plotted = gates[0].checks.filter(({ plot }) => plot?.points.some(({ value }) => value > 0));
  expect(plotted.map(({ name }) => name)).toEqual(["errors", "p99-seconds"]);
  const catalog = await read("/api/workload?kind=cloneset&namespace=storefront&name=catalog");
  expect(catalog.pods.filter(({ subset, zone }) => subset !== zone)).toEqual([]);
  expect(catalog).toMatchObject({
    sidecars: [{ set: "access-log", pods: 6 }],
    spread: { subsets: { length: 3 } },
    budgets: [{ allowed: 2 }],
  });

  const { code, stdout } = await interrupt();
  expect([code, stdout]).toEqual([0, expect.stringContaining("The sandbox has stopped.")]);
  expect(existsSync(/, in (\S+)/.exec(stdout)[1])).toBe(false);
}, 800_000);
