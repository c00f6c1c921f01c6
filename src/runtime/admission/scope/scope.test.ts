import fc from "fast-check";
import { expect, test } from "vitest";
import { PODS } from "#kube/resource";
import { matches } from "#kube/selector";
import { conditionsHold } from "../../../../test/support/cel.ts";
import { matchesFor } from "./entries.ts";
import { readVersion, UNKNOWABLE, versionPath } from "./policy-version.ts";
import { bounded } from "./terms.ts";

const CREATE = { resource: PODS, operation: "CREATE" };
const EVICT = { ...CREATE, subresource: "eviction" };
const NAME = "kubernetes.io/metadata.name";
const scope = (fields) => ({ requests: [CREATE], ...fields });
const labelled = (matchLabels, rest) => scope({ selector: { matchLabels }, ...rest });
const range = (length) => Array.from({ length }, (_, i) => i);
const conditionOf = (scopes) => matchesFor(scopes, ["kube-system"], true)[0].matchConditions[0].expression;

const [key, value] = [fc.constantFrom("a", "b"), fc.constantFrom("1", "2", "3")];
const requirement = fc.oneof(
  fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values: fc.array(value, { minLength: 1 }) }),
  fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
);
const selector = fc.record({ matchExpressions: fc.array(requirement, { maxLength: 2 }) });
const labels = fc.dictionary(key, value);
const namespace = fc.constantFrom("shop", "bank");

/** Whether the API server would call the entry for the creation of such a pod. */
function calls(entry, podLabels, namespaceLabels) {
  const request = { operation: "CREATE", resource: { group: "", resource: "pods" }, namespace: namespaceLabels[NAME] };
  const metadata = Object.keys(podLabels).length > 0 ? { labels: podLabels } : {};
  return (
    matches(entry.objectSelector, podLabels) &&
    matches(entry.namespaceSelector, namespaceLabels) &&
    conditionsHold(entry, { ...request, object: { metadata } })
  );
}

test("a long selector is shortened to one that matches no less, and keeps what narrows most", () => {
  const filler = [
    ...range(1000).map((i) => ({ key: `absent-${i}`, operator: "DoesNotExist" })),
    { key: "a", operator: "NotIn", values: range(5000).map((i) => `v${i}`) },
  ];
  const wide = { key: "b", operator: "In", values: range(5000).map(String) };
  fc.assert(
    fc.property(selector, labels, ({ matchExpressions }, podLabels) => {
      const long = { matchLabels: { team: "shop" }, matchExpressions: [...filler, wide, ...matchExpressions] };
      const short = bounded(scope({ selector: long })).selector;
      expect(JSON.stringify(short).length).toBeLessThan(1000);
      expect(matches(short, podLabels)).toBe(false);
      const ours = { ...podLabels, team: "shop" };
      expect(matches(short, ours) || !matches(long, ours)).toBe(true);
    }),
    { seed: 1, numRuns: 30 },
  );
});

test("an entry matches every pod that some scope selects, with or without CEL", () => {
  const scopes = fc.array(
    fc.record({ selector, namespaceSelector: selector, namespaces: fc.array(namespace) }, { requiredKeys: [] }),
    { maxLength: 14 },
  );
  fc.assert(
    fc.property(scopes, labels, labels, namespace, fc.boolean(), (all, podLabels, own, name, hasCel) => {
      const namespaceLabels = { ...own, [NAME]: name };
      const selected = all.some(
        (each) =>
          matches(each.selector ?? {}, podLabels) &&
          matches(each.namespaceSelector ?? {}, namespaceLabels) &&
          (each.namespaces?.includes(name) ?? true),
      );
      const entries = matchesFor(all.map(scope), ["kube-system"], hasCel);
      const sent = entries.some((entry) => calls(entry, podLabels, namespaceLabels));
      expect(sent || !selected).toBe(true);

      expect(entries.length).toBeLessThanOrEqual(8);
      expect(matchesFor(all.toReversed().map(scope), ["kube-system"], hasCel)).toEqual(entries);
    }),
    { seed: 1, numRuns: 400 },
  );
});

test("with CEL, a few scopes match exactly the pods that they select", () => {
  const scopes = fc.array(fc.record({ selector, namespaces: fc.array(namespace) }, { requiredKeys: [] }), {
    maxLength: 5,
  });
  fc.assert(
    fc.property(scopes, labels, namespace, (all, podLabels, name) => {
      const selects = (each) => matches(each.selector ?? {}, podLabels) && (each.namespaces?.includes(name) ?? true);
      const entries = matchesFor(all.map(scope), ["kube-system"], true);
      expect(entries.some((entry) => calls(entry, podLabels, { [NAME]: name }))).toBe(all.some(selects));
    }),
    { seed: 1, numRuns: 400 },
  );
});

test("500 policies that differ in one label cost one look-up in one entry", () => {
  const scopes = range(500).map((i) => labelled({ tier: "web", app: `app-${i}` }));
  expect(matchesFor(scopes, ["kube-system"], true)).toHaveLength(1);
  expect(conditionOf(scopes)).toContain('"app-499"');
  expect(conditionOf(scopes)).not.toContain("||");
});

test.for([
  ["one label each", (i) => labelled({ app: `app-${i}`, team: `team-${i}` }), '"app-499"'],
  [
    "their labels in all of their namespaces",
    (i) => labelled({ app: `app-${i}` }, { namespaces: [`team-${i}`] }),
    '"app-499"',
  ],
  [
    "one list of values",
    (i) =>
      scope({ condition: "object.metadata.labels.app in VALUES", values: [`web-${i}`], namespaces: [`team-${i}`] }),
    '"web-498","web-499"',
  ],
  ["whole namespaces", (i) => labelled({ [`key-${i}`]: "yes" }, { namespaces: [`team-${i}`] }), '"team-499"'],
  ["every pod", (i) => labelled({ [`key-${i}`]: "yes" }), "!has(request.subResource)))"],
])("500 unlike policies widen to %s", ([, make, kept]) => {
  const condition = conditionOf(range(500).map(make));
  expect(condition).toContain(kept);
  expect(condition.length).toBeLessThan(12_000);
  const [entry] = matchesFor(range(500).map(make), ["kube-system"], true);
  for (const { selector, namespaces = ["shop"] } of [0, 250, 499].map(make))
    expect(calls(entry, selector?.matchLabels ?? { app: "web-499" }, { [NAME]: namespaces[0] })).toBe(true);
});

test("exempt namespaces and invalid requirements never reach the configuration", () => {
  expect(matchesFor([scope({ namespaces: ["kube-system"] })], ["kube-system"], true)).toEqual([]);
  expect(JSON.stringify(matchesFor([labelled({ app: '"]) || true' })], ["kube-system"], true))).not.toContain("true");
});

test("an eviction is scoped by namespace, and an older server gets the fallback selector in an entry of its own", () => {
  const fallbackSelector = { matchLabels: { "opt-in": "true" } };
  const scopes = [
    labelled({ app: "web" }, { requests: [EVICT], namespaces: ["shop"] }),
    scope({ condition: "false", fallbackSelector }),
  ];
  expect(
    matchesFor(scopes, ["kube-system"], false).map(({ objectSelector, matchConditions }) => [
      objectSelector,
      matchConditions,
    ]),
  ).toEqual([
    [{}, undefined],
    [{ matchExpressions: [{ key: "opt-in", operator: "In", values: ["true"] }] }, undefined],
  ]);
});

test("a version survives its path, and too many pending policies make replicas list", () => {
  const pendingPolicy = {
    plural: "budgets",
    namespace: "shop",
    name: "web.v2",
    uid: "0a-1b",
    generation: 3,
    spec: "ff",
  };
  const version = { digest: "1f", pendingPolicies: [pendingPolicy, { ...pendingPolicy, namespace: undefined }] };
  expect(readVersion(versionPath(version).split("/").slice(1))).toEqual(version);
  expect(versionPath({ digest: "1f", pendingPolicies: Array(200).fill(pendingPolicy) })).toBe(`/${UNKNOWABLE}`);
});
