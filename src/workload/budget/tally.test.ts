import { expect, test } from "vitest";
import { tally } from "./tally.ts";

test("the counts of a budget over several huge workloads fit its status", () => {
  const status = tally({ metadata: {}, spec: { maxUnavailable: 1 } }, { pods: [], total: 4e9 }, undefined);
  expect(status).toMatchObject({ totalReplicas: 2 ** 31 - 1, desiredAvailable: 2 ** 31 - 1, unavailableAllowed: 0 });
});
