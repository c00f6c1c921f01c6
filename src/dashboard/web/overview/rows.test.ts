import { expect, test } from "vitest";
import { filtersOf, matching, mergeRows } from "./rows.ts";

const row = (name, rest) => ({
  ...{ id: name, kind: "cloneset", namespace: "shop", name, attention: "healthy" },
  ...{ message: "", images: "", labels: {}, ...rest },
});
const reply = (rest) => ({ version: "1", whole: false, rows: [], removed: [], warnings: [], ...rest });
const names = (rows) => rows.map(({ name }) => name);

test("changes are merged in order of urgency, and what has not changed keeps its identity", () => {
  const first = mergeRows(
    undefined,
    reply({ whole: true, rows: ["web-10", "web-2", "db", "old"].map((name) => row(name)) }),
  );
  expect(names(first.rows)).toEqual(["db", "old", "web-2", "web-10"]);
  const changed = [row("new", { attention: "rolling" }), row("web-10", { attention: "stuck" })];
  const second = mergeRows(first, reply({ rows: changed, removed: ["old"] }));
  expect(names(second.rows)).toEqual(["web-10", "new", "db", "web-2"]);
  expect(second.rows[2]).toBe(first.rows[0]);
  expect(mergeRows(second, reply()).rows).toBe(second.rows);
  expect(mergeRows(second, reply({ whole: true })).rows).toEqual([]);
});

const ROWS = [
  row("web", { labels: { app: "web" }, images: "nginx:1.26" }),
  row("web-2", { labels: { app: "web-2" }, message: "Stalled at 100% (a+b)" }),
  row("cart", {
    kind: "rollout",
    namespace: "eu",
    workload: { kind: "deployment", name: "basket", labels: { Team: "A" } },
  }),
];

test.for([
  ["", ["web", "web-2", "cart"]],
  ["q=+WEB+", ["web", "web-2"]],
  ["q=web+nginx", ["web"]],
  ["q=eu/cart", ["cart"]],
  ["q=basket", ["cart"]],
  ["q=100%25+(a%2Bb)", ["web-2"]],
  ["q=.*", []],
  ["q=app%3Dweb", ["web"]],
  ["q=app%3D", ["web", "web-2"]],
  ["q=team%3Da", ["cart"]],
  ["namespace=shop&q=cart", []],
  ["kind=rollout", ["cart"]],
  ["kind=deployment", ["cart"]],
])("?%s finds %j", ([search, found]) => {
  expect(names(matching(ROWS, filtersOf(search)))).toEqual(found);
});
