import { expect, test } from "vitest";
import { rolloutKind } from "#api/rollout/kind";
import { TARGETS } from "#inspect/why/why";
import { existingTarget, nameIn, namesIn, parseTarget } from "./cluster.ts";

test.for([
  ["a b", ["a", "b"]],
  ["rollout a b", ["a", "b"]],
  ["rollouts.rollouts.kruise.io a", ["a"]],
  ["rollout/a rollout/b a", ["a", "b"]],
  ["rollout", ["rollout"]],
])("%s names %j", ([words, names]) => expect(namesIn(words.split(" "), rolloutKind)).toEqual(names));

test("a command for one object says so, and another kind is refused before any is acted on", () => {
  expect(() => nameIn(["a", "b"], rolloutKind)).toThrow("this command takes one Rollout, and got 2: a, b");
  expect(() => namesIn(["a", "deployment/b"], rolloutKind)).toThrow('"deployment" is not one of: rollout');
});

test.for([
  ["statefulset", 200, 200, "apps.kruise.io"],
  ["statefulset", 404, 200, "apps"],
  ["daemonset", 403, 200, "apps"],
  ["statefulset", 403, 404, "apps.kruise.io"],
  ["statefulset.apps", 200, 200, "apps"],
])("%s, where the Advanced one gives %i and the native one %i, is in %s", async ([word, advanced, native, group]) => {
  const client = { send: async ({ path }) => ({ code: path.includes("kruise") ? advanced : native }) };
  const { kind } = await existingTarget({ client, namespace: "shop" }, parseTarget([word, "web"], TARGETS));
  expect(kind.resource.group).toBe(group);
});
