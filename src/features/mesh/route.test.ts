import { expect, test } from "vitest";
import { includes, shareOf } from "#api/mesh/ownership";
import { contextOf, meta } from "../../../test/support/unit/plans.ts";
import { planVirtualApp } from "./plan.ts";
import { routeOf, settled, towards } from "./route.ts";

const only = (...resources) => [{ apiGroups: [""], resources }];
const SPEC = {
  route: {
    globalLimits: [{ namespaceRegex: "^shop" }],
    subRules: [
      { name: "gold", match: [{ objectSelector: { matchLabels: { a: "1", b: "1" } }, resources: only("services") }] },
      { name: "test", match: [{ namespaceSelector: { matchLabels: { stage: "test" } } }] },
    ],
    subsetPublicResources: only("nodes", "events"),
    subsetDefaultOnlyUserAgents: ["janitor"],
  },
  subsets: ["gold", "test"].map((name) => ({ name, routeRules: [name] })),
};
const namespaces = (stage) => [
  { metadata: { name: "shop", labels: { stage } } },
  { metadata: { name: "shop-test", labels: { stage: "test" }, deletionTimestamp: "2026-01-01T00:00:00Z" } },
  { metadata: { name: "bank" } },
];
const FIRST = settled(towards(undefined, routeOf(SPEC, namespaces("live")), 1));

function owners(ownership, namespace, resource, { use = "write", labels, agent } = {}) {
  const place = { group: "", resource, namespace };
  return ["", "gold", "test"].filter((subset) => includes(shareOf(ownership, { subset, agent }, place, use), labels));
}

test.for([
  ["what no rule claims", ["shop", "pods"], [""]],
  ["a terminating namespace", ["shop-test", "pods"], ["test"]],
  ["what is outside the limits", ["bank", "events"], []],
  ["an unknown namespace", ["shop-new", "pods"], []],
  ["a public resource", ["shop", "events"], ["", "gold", "test"]],
  ["reading a public node", [undefined, "nodes", { use: "read" }], ["", "gold", "test"]],
  ["writing a public node", [undefined, "nodes"], [""]],
  ["an object with all of a selector's labels", ["shop-test", "services", { labels: { a: "1", b: "1" } }], ["gold"]],
  ["an object with some of them", ["shop-test", "services", { labels: { a: "1" } }], ["test"]],
  ["a default-only agent's request", ["shop-test", "pods", { agent: "janitor" }], []],
])("%s has these owners", ([, question, expected]) => {
  expect(owners(FIRST, ...question)).toEqual(expected);
});

test("a namespace that moves has no writer until the hand-over ends, and the others keep theirs", () => {
  const moving = towards(FIRST, routeOf(SPEC, namespaces("test")), 2);
  expect([FIRST, moving, settled(moving)].map((each) => owners(each, "shop", "pods"))).toEqual([[""], [], ["test"]]);
  expect(owners(moving, "shop-test", "pods")).toEqual(["test"]);
});

test("a VirtualApp that was stored with a malformed expression changes no route, and names the field", () => {
  const spec = { route: { globalLimits: [{ namespaceRegex: "(" }] } };
  expect(planVirtualApp({ metadata: meta("app"), spec }, contextOf({}))).toEqual({
    waits: [expect.objectContaining({ message: expect.stringContaining("globalLimits[0].namespaceRegex") })],
  });
});
