import { expect, test } from "vitest";
import { timestamp } from "./objects.ts";

test.for([
  [1999, "1970-01-01T00:00:01Z"],
  [2 ** 63, "9999-12-31T23:59:59Z"],
  [-(2 ** 63), "0001-01-01T00:00:00Z"],
] as const)("%d ms is written as %s, which the API takes", ([milliseconds, text]) => {
  expect(timestamp(milliseconds)).toBe(text);
});
