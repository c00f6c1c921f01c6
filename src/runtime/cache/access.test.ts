import { expect, test } from "vitest";
import { ApiError } from "#kube/errors";
import { resource } from "#kube/resource";
import { Access } from "./access.ts";

const BUDGETS = resource("policy.example.com/v1", "Budget", "budgets");

/** The obstacle after a failed list at each of the times. */
async function obstacles(code, getDefinition, times) {
  let now = 0;
  const access = new Access(BUDGETS, { get: getDefinition }, { elapsed: () => now });
  const found = [];
  for (now of times) {
    await access.failed(new ApiError(code, {}));
    found.push(access.obstacle);
  }
  return found;
}

test.for([
  ["a 404 with no CRD is missing at once", 404, async () => undefined, ["missing", "missing"]],
  ["a 404 beside its CRD is never taken for empty", 404, async () => ({}), [undefined, "unserved"]],
  ["nor is one whose CRD cannot be read", 404, () => Promise.reject(new Error("no")), [undefined, "unserved"]],
  ["a 403 counts only once it has lasted", 403, undefined, [undefined, "denied"]],
  ["a failing server turns nothing off", 500, undefined, [undefined, undefined]],
])("%s", async ([, code, getDefinition, expected]) => {
  expect(await obstacles(code, getDefinition, [0, 15_000])).toEqual(expected);
});
