import fc from "fast-check";
import { RE2JS } from "re2js";
import { expect, test } from "vitest";
import { compiledSize, regexProblems } from "./regex.ts";

const fields = (...patterns) => patterns.map((pattern, i) => ({ field: `f${i}`, pattern }));
const large = (last) => `(?:${"[a-z]?".repeat(160)}){999}${last}`;

test("the estimate is never far below what a pattern compiles to", () => {
  const pieces = [
    "a",
    "(",
    "(?:",
    ")",
    "){30}",
    "{2,30}",
    "{30,}",
    "(?i)",
    "\\Q\\E",
    "\\Q(ab\\E",
    "\\)",
    "[)]",
    "[]{9}]",
    "[[:alpha:])]",
    "\\p{Greek}",
    "|",
    "?",
    "*",
    "abcdefgh",
  ];
  fc.assert(
    fc.property(
      fc.array(fc.constantFrom(...pieces), { maxLength: 8, size: "max" }),
      fc.constantFrom("", "(?i)", "\\Q\\E"),
      (parts, gap) => {
        const pattern = `(?:${parts.join("")})${gap}{30}`;
        let instructions = 0;
        try {
          instructions = RE2JS.compile(pattern).re2().prog.numInst();
        } catch {
          fc.pre(false);
        }
        expect(instructions).toBeLessThanOrEqual(3 * compiledSize(pattern) + 3);
      },
    ),
    {
      seed: 1,
      numRuns: 1000,
      examples: [
        [["(", ")", "{2,30}"], ""],
        [["(", "abcdefgh", ")", "*", "(?i)", "{30,}"], ""],
      ],
    },
  );
});

test("patterns that people write pass, and the limit is on an object's patterns together", () => {
  expect(regexProblems(fields("^team-[a-z0-9]{1,63}$", "^([a-z0-9-]{1,63}\\.){1,10}svc$"))).toEqual([]);
  const modest = Array.from({ length: 30 }, (_, i) => `${i}[a-z]{999}`);
  expect(regexProblems(fields(...modest.slice(0, 15)))).toEqual([]);
  expect(regexProblems(fields(...modest))[0].message).toContain("the limit is 20000");
});

test("an object that was stored past the limit can be edited, but cannot grow", () => {
  expect(regexProblems(fields(large("a"), "b"), fields(large("a"), "cc"))).toEqual([]);
  expect(regexProblems(fields(large("a"), large("b")), fields(large("a")))).toMatchObject([{ field: "f1" }]);
});
