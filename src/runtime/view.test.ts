import { expect, test } from "vitest";
import { PODS } from "#kube/resource";
import { readLive } from "./view.ts";

test("a name that no object may have is absent, and costs no request", () => {
  const view = { ask: (requests) => requests.map(({ path }) => ({ code: 200, body: path })) };
  const found = ["", "..", "a/b", "a%b", "a.b"].map((name) => readLive(view, PODS, { namespace: "shop", name }));
  expect(found.filter(Boolean)).toEqual(["/api/v1/namespaces/shop/pods/a.b"]);
});
