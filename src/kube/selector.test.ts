import fc from "fast-check";
import { expect, test } from "vitest";
import { PODS, pathOf } from "./resource.ts";
import { matches, parseSelector, selectorsOverlap, selectorText } from "./selector.ts";

test("a label named like an object's built-in property is just a label", () => {
  expect(matches({ matchExpressions: [{ key: "constructor", operator: "Exists" }] }, {})).toBe(false);
  expect(matches({ matchExpressions: [{ key: "toString", operator: "NotIn", values: ["x"] }] }, {})).toBe(true);
});

test("two selectors overlap exactly if some labels match both", () => {
  const [key, values] = [
    fc.constantFrom("a", "b"),
    fc.array(fc.constantFrom("1", "2"), { minLength: 1, maxLength: 40, size: "max" }),
  ];
  const term = fc.oneof(
    fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values }),
    fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
  );
  const selector = fc.record({ matchExpressions: fc.array(term, { maxLength: 3 }) });
  const choices = (name) => [{}, ...["1", "2", "3"].map((value) => ({ [name]: value }))];
  const all = choices("a").flatMap((a) => choices("b").map((b) => ({ ...a, ...b })));
  fc.assert(
    fc.property(selector, selector, (a, b) => {
      expect(selectorsOverlap(a, b)).toBe(all.some((labels) => matches(a, labels) && matches(b, labels)));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("the text form is sorted by key", () => {
  const matchExpressions = [
    { key: "c", operator: "DoesNotExist" },
    { key: "a", operator: "In", values: ["y", "x"] },
  ];
  expect(selectorText({ matchLabels: { b: "1" }, matchExpressions })).toBe("a in (x,y),b=1,!c");
});

test("users' text cannot add terms to a selector or steps to a path", () => {
  expect(() => selectorText({ matchLabels: { app: "web,tier=db" } })).toThrow("not a valid label value");
  expect(pathOf(PODS, { namespace: "a/b", name: "x?watch=1" })).toBe("/api/v1/namespaces/a%2Fb/pods/x%3Fwatch%3D1");
  expect(() => pathOf(PODS, { name: ".." })).toThrow("not the name of an object");
});

test("a selector's text is read back, and other text is not", () => {
  expect(selectorText(parseSelector("a=1, b != 2,c in (x, y),!d,e"))).toBe("a in (1),b notin (2),c in (x,y),!d,e");
  expect(["", "a>1", "a in 1"].map(parseSelector)).toEqual([undefined, undefined, undefined]);
});
