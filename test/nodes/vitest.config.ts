import { defineConfig } from "vitest/config";

/** Run it with `npm run test:nodes`, which provides the programs and the network. */
export default defineConfig({
  test: {
    name: "nodes",
    include: ["test/nodes/*.test.ts"],
    globalSetup: "test/nodes/support/setup.ts",
    // The files share one cluster, and some disturb all of it. Each leaves the chart installed and ready.
    fileParallelism: false,
    // With a cache, the last run's times would choose the order, and no run here would repeat CI's.
    cache: false,
    maxConcurrency: 10,
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
