import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // Cluster tests mostly wait, so more files than cores can run at once.
    maxWorkers: 3,
    maxConcurrency: 8,
    projects: [
      {
        test: {
          name: "simulation",
          include: ["test/simulation/*.test.ts"],
          testTimeout: 600_000,
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          name: "unit",
          include: ["src/**/*.test.ts"],
          isolate: false,
          testTimeout: 60_000,
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          name: "cluster",
          include: ["test/{cluster,cli}/**/*.test.ts"],
          globalSetup: "test/support/shared-sandbox.ts",
          testTimeout: 240_000,
          hookTimeout: 600_000,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
