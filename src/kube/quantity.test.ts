import fc from "fast-check";
import { expect, test } from "vitest";
import { formatQuantity, parseQuantity, roundUpToMilli } from "./quantity.ts";

test.for([
  ["0.5", "500m"],
  ["1000m", "1"],
  ["1024Mi", "1Gi"],
  ["1.5Gi", "1536Mi"],
  ["0.5Ki", "512"],
  ["1500M", "1500M"],
  ["12e6", "12e6"],
  ["1E", "1E"],
  [".1", "100m"],
  ["0.0000000001", "1n"],
  ["0Gi", "0"],
])("%s is stored as %s", ([text, canonical]) => expect(formatQuantity(parseQuantity(text))).toBe(canonical));

test.for(["", "Mi", "1mi", "1.2.3", "1e999", "0x10", "1 Gi"])("%j is not a quantity", (text) =>
  expect(parseQuantity(text)).toBeUndefined(),
);

test("resource lists round up to thousandths", () =>
  expect(formatQuantity(roundUpToMilli(parseQuantity("0.0001")))).toBe("1m"));

test("canonical text keeps the exact value", () => {
  const suffix = fc.constantFrom("", "n", "m", "k", "G", "Ki", "Gi", "e3", "e-2");
  const property = fc.property(fc.integer(), fc.nat(999), suffix, (whole, fraction, unit) => {
    const quantity = parseQuantity(`${whole}.${fraction}${unit}`);
    expect(parseQuantity(formatQuantity(quantity)).nanos).toBe(quantity.nanos);
  });
  fc.assert(property, { seed: 1 });
});
