import fc from "fast-check";
import jsonPatch from "fast-json-patch";
import { expect, test } from "vitest";
import { jsonCopy } from "./json.ts";
import { jsonDiff } from "./patch.ts";

test("a container put before the others is one operation", () => {
  expect(jsonDiff({ list: [{ name: "app" }], same: undefined }, { list: [{ name: "log" }, { name: "app" }] })).toEqual([
    { op: "add", path: "/list/0", value: { name: "log" } },
  ]);
});

test("applying the difference of two values gives the second", () => {
  const { object } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(0, 1, null, ""),
      fc.array(tie("value"), { maxLength: 4 }),
      tie("object"),
    ),
    object: fc.dictionary(fc.constantFrom("a", "b", "a/b", "~1", ""), fc.option(tie("value"), { nil: undefined })),
  }));
  const property = fc.property(object, object, (before, after) => {
    const patch = jsonCopy(jsonDiff(before, after));
    expect(jsonPatch.applyPatch(jsonCopy(before), patch, true).newDocument).toEqual(jsonCopy(after));
  });
  fc.assert(property, { seed: 8, numRuns: 500 });
});
