import fc from "fast-check";
import { expect, test } from "vitest";
import { sum } from "#kube/lists";
import { httpRouteRouter as router } from "./routers.ts";

const BACKENDS = { namespace: "shop", stable: "web", canary: "web-canary" };
const to = (name, weight = 1, more = {}) => ({ group: "", kind: "Service", name, port: 80, weight, ...more });
const under = (value, more = {}) => ({ path: { type: "PathPrefix", value }, ...more });
const rule = (path, backendRefs, more = {}) => ({ matches: [under(path)], backendRefs, ...more });
const is = (name, value, type = "Exact") => ({ name, value, type });
const modifier = (requestHeaderModifier) => ({ type: "RequestHeaderModifier", requestHeaderModifier });
const route = (rules, split) => router.route({ spec: { rules } }, split, BACKENDS);
const strip = (rules) => router.strip({ spec: { rules } }, BACKENDS).spec.rules;
const BY_HEADER = { matches: [{ headers: [{ name: "a", value: "1" }] }] };

test.for([
  [[to("web")], 20, [to("web", 80), to("web-canary", 20)]],
  [[to("web", 7)], 0, [to("web", 100), to("web-canary", 0)]],
  [[to("web")], 100, [to("web", 0), to("web-canary", 100)]],
  [[to("web", 70), to("old", 30)], 20, [to("web", 56), to("old", 30), to("web-canary", 14)]],
  [[to("web", 70), to("old", 30)], 33, [to("web", 469), to("old", 300), to("web-canary", 231)]],
  [[{ name: "web", port: 80 }], 20, [{ name: "web", port: 80, weight: 80 }, to("web-canary", 20)]],
  [
    [to("web", 1, { namespace: "other" }), to("web", 1, { kind: "Bucket" }), to("web", 1, { namespace: "shop" })],
    50,
    [
      to("web", 2, { namespace: "other" }),
      to("web", 2, { kind: "Bucket" }),
      to("web", 1, { namespace: "shop" }),
      to("web-canary", 1, { namespace: "shop" }),
    ],
  ],
])("a weight divides the stable backend's share: %j at %i%%", ([before, weight, after]) => {
  expect(route([rule("/", before)], { weight }).spec.rules).toEqual([rule("/", after)]);
});

test("other rules, unknown fields and metadata stay", () => {
  const redirect = { matches: [under("/old")], filters: [{ type: "RequestRedirect" }] };
  const rules = (backends) => [redirect, rule("/", backends, { retry: { attempts: 2 } }), rule("/x", [to("x")])];
  const body = (backends) => ({ spec: { novel: 1, rules: rules(backends) }, labels: { a: "b" } });
  const after = body([to("web", 90, { novel: 2 }), to("web-canary", 10, { novel: 2 })]);
  expect(router.route(body([to("web", 1, { novel: 2 })]), { weight: 10 }, BACKENDS)).toEqual(after);
});

test("whatever the weights, the canary gets its share of the stable one's, and no other backend's changes", () => {
  const weights = fc.array(fc.oneof(fc.nat(100), fc.nat(1_000_000)), { maxLength: 5 });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 1_000_000 }), weights, fc.nat(100), (own, others, weight) => {
      const before = [to("web", own), ...others.map((each, i) => to(`other-${i}`, each))];
      const after = route([rule("/", before)], { weight }).spec.rules[0].backendRefs;
      const shares = (list) => list.map((each) => each.weight / sum(list.map((all) => all.weight)));
      const [stable, ...rest] = shares(before);
      const wanted = [(stable * (100 - weight)) / 100, ...rest, (stable * weight) / 100];
      const isExact = Math.max(own, ...others) <= 10_000;
      for (const [i, share] of shares(after).entries()) expect(share).toBeCloseTo(wanted[i], isExact ? 12 : 4);
      expect(after.every((each) => Number.isInteger(each.weight) && each.weight <= 1_000_000)).toBe(true);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("matches add a rule that combines each of the rule's with each of the step's, and win over a weight", () => {
  const own = rule("/api", [to("web")], { name: "api", filters: [{ type: "CORS" }] });
  const matches = [...BY_HEADER.matches, { queryParams: [is("b", "2.*", "RegularExpression")] }];
  expect(route([own, rule("/x", [to("x")])], { weight: 50, matches }).spec.rules).toEqual([
    own,
    rule("/x", [to("x")]),
    {
      ...own,
      name: "api-canary",
      matches: [under("/api", { headers: [is("a", "1")] }), under("/api", matches[1])],
      backendRefs: [to("web-canary")],
    },
  ]);
});

test("a long rule name that is cut at a dot loses the dot", () => {
  const stem = "a".repeat(239);
  const [, added] = route([rule("/", [to("web")], { name: `${stem}.b` })], BY_HEADER).spec.rules;
  expect(added.name).toBe(`${stem}-canary`);
});

test("a match with a path is used once, with the rule that serves it or else the first", () => {
  const rules = [rule("/a", [to("web")]), rule("/b", [to("web", 1, { port: 81 })])];
  expect(route(rules, { matches: [under("/b/new"), under("/c")] }).spec.rules).toEqual([
    ...rules,
    rule("/c", [to("web-canary")]),
    rule("/b/new", [to("web-canary", 1, { port: 81 })]),
  ]);
});

test("an added rule that is no more specific than the user's goes before it", () => {
  const own = rule("/a", [to("web")]);
  expect(route([own], { matches: [under("/a")] }).spec.rules).toEqual([rule("/a", [to("web-canary")]), own]);
});

test("two conditions on one header become the narrower, or no match at all", () => {
  const own = (header) => ({ matches: [under("/", { headers: [header] })], backendRefs: [to("web")] });
  const { rules } = route([own(is("A", "[0-9]", "RegularExpression")), own(is("A", "2"))], BY_HEADER).spec;
  expect(rules).toHaveLength(3);
  expect(rules[0]).toEqual({ ...own(is("a", "1")), backendRefs: [to("web-canary")] });
  expect(route([own(is("A", "2"))], BY_HEADER).fault.reason.name).toBe("CannotRoute");
});

test("a rule that replaces its prefix gets one copy for each match, and refuses another path", () => {
  const filters = [{ type: "URLRewrite", urlRewrite: { path: { type: "ReplacePrefixMatch" } } }];
  const rules = [rule("/a", [to("web")], { filters, name: "a" })];
  const added = route(rules, { matches: [...BY_HEADER.matches, { headers: [is("b", "2")] }] }).spec.rules.slice(1);
  expect(added.map(({ name, matches }) => `${name} ${matches.length}`)).toEqual(["a-canary 1", "a-canary-2 1"]);
  expect(route(rules, { matches: [under("/a/b")] }).fault.message).toContain("rewrites the prefix");
});

test("the modifier joins the user's filter, and reaches only the canary", () => {
  const header = (name, value) => ({ name, value });
  const requestHeaderModifier = { set: [header("x", "new")], remove: ["z"] };
  const filters = [modifier({ set: [header("X", "old"), header("y", "1")], add: [header("z", "1")] })];
  const joined = [modifier({ set: [header("y", "1"), header("x", "new")], remove: ["z"] })];
  const last = (own, split) => route([own], { ...split, requestHeaderModifier }).spec.rules.at(-1);
  expect(last(rule("/", [to("web")], { filters }), BY_HEADER).filters).toEqual(joined);
  expect(last(rule("/", [to("web", 1, { filters })]), { weight: 5 }).backendRefs).toEqual([
    to("web", 95, { filters }),
    to("web-canary", 5, { filters: joined }),
  ]);
  const shared = last(rule("/", [to("web", 7), to("old", 3)]), BY_HEADER);
  expect(shared.filters).toBeUndefined();
  expect(shared.backendRefs).toEqual([
    to("old", 3),
    to("web-canary", 7, { filters: [modifier(requestHeaderModifier)] }),
  ]);
});

const many = (length, make) => Array.from({ length }, (_, i) => make(i));

test.for([
  [[rule("/", [to("other")])], { weight: 5 }, "no rule sends requests to Service web"],
  [[rule("/", [to("web", 0), to("other")])], BY_HEADER, "no rule sends requests to Service web"],
  ["not a list", { weight: 5 }, "no rule sends"],
  [many(9, (i) => rule(`/${i}`, [to("web")])), BY_HEADER, "needs 18 rules, and an HTTPRoute may have 16"],
  [[rule("/", [to("web"), ...many(15, (i) => to(`s${i}`))])], { weight: 5 }, "17 backends in one rule"],
  [
    [{ matches: many(9, (i) => under(`/${i}`)), backendRefs: [to("web")] }],
    { matches: many(8, (i) => ({ headers: [is("a", `${i}`)] })) },
    "72 matches in one rule",
  ],
])("what cannot be routed is a fault: %#", ([rules, split, message]) => {
  expect(route(rules, split).fault.message).toContain(message);
});

test.for([{ weight: 0 }, { weight: 20 }, { weight: 100 }, BY_HEADER])("stripping undoes %j", (split) => {
  const rules = [rule("/a", [to("web")]), rule("/b", [to("web", 70), to("old", 30)]), rule("/c", [to("old")])];
  expect(strip(route(rules, split).spec.rules)).toEqual(rules);
});

test.for([
  [[], undefined],
  [[["lab", "True", "True", 2]], undefined],
  [[["lab", "True", "True", 1]], "Gateway lab has not reported Accepted for generation 2 yet"],
  [[["lab", "True", "False", 2]], "Gateway lab reports ResolvedRefs=False (Why: in words)"],
  [
    [
      ["former", "False", "False", 1],
      ["lab", "True", "True", 2],
    ],
    undefined,
  ],
])("with the parents %j, what is unaccepted is %s", ([reports, message]) => {
  const parents = reports.map(([name, accepted, resolved, observedGeneration]) => ({
    parentRef: { name, namespace: "shop" },
    conditions: Object.entries({ Accepted: accepted, ResolvedRefs: resolved }).map(([type, status]) => ({
      type,
      status,
      observedGeneration,
      reason: "Why",
      message: "in words",
    })),
  }));
  const metadata = { namespace: "shop", generation: 2 };
  expect(router.unaccepted({ metadata, spec: { parentRefs: [{ name: "lab" }] }, status: { parents } })).toBe(message);
});
