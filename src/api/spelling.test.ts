import fc from "fast-check";
import { expect, test } from "vitest";
import { nearest } from "./spelling.ts";

/** The textbook table, which costs the product of the lengths. */
function edits(a, b) {
  const rows = Array.from({ length: a.length + 1 }, (_, i) => Array.from({ length: b.length + 1 }, (_, j) => i + j));
  for (let i = 1; i <= a.length; i++)
    for (let j = 1; j <= b.length; j++) {
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] && i > 1 && j > 1 ? rows[i - 2][j - 2] + 1 : Infinity;
      const change = rows[i - 1][j - 1] + Number(a[i - 1] !== b[j - 1]);
      rows[i][j] = Math.min(rows[i - 1][j] + 1, rows[i][j - 1] + 1, change, swap);
    }
  return rows[a.length][b.length];
}

test("it finds the first of the closest words within reach", () => {
  const word = fc.stringMatching(/^[abc]{0,6}$/);
  const holds = (typed, words, most) => {
    const within = words.filter((each) => edits(typed, each) <= most);
    expect(nearest(typed, words, most)).toBe(within.sort((a, b) => edits(typed, a) - edits(typed, b))[0]);
  };
  fc.assert(fc.property(word, fc.array(word), fc.nat(3), holds), { seed: 1, numRuns: 1000 });
});
