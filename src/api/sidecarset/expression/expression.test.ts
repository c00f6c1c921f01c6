import fc from "fast-check";
import { expect, test } from "vitest";
import { formatQuantity, parseQuantity } from "#kube/quantity";
import { compile, compute, evaluate } from "./evaluate.ts";
import { ExpressionError, parseExpression } from "./parse.ts";

const result = (text, variable, input) => formatQuantity(evaluate(compile(text, variable), parseQuantity(input)));

test.each([
  ["cpu*35%", "2", "700m"],
  ["cpu/8+15m", "3", "390m"],
  ["20m+cpu*2", "140m", "300m"],
  ["(20m+cpu)*2", "140m", "320m"],
  ["cpu-100m-50m", "900m", "750m"],
  ["cpu/2/4", "6", "750m"],
  ["cpu/7", "1", "142m"],
  ["cpu/3*3", "1", "999m"],
  ["cpu*10%", "7m", "0"],
  ["cpu+0.0009", "350m", "350m"],
  ["cpu+25%", "2", "2250m"],
  ["-cpu+4", "1500m", "2500m"],
  ["cpu--30m", "70m", "100m"],
  ["cpu*2.5e-1", "6", "1500m"],
  ["2/3", "5", "666m"],
  ["MAX(Cpu/4, 120m)", "360m", "120m"],
  ["min(max(cpu*15%,80m),1.5)", "4", "600m"],
  ["min(max(cpu*15%,80m),1.5)", "24", "1500m"],
  ["60m+max(cpu-2,0)/10", "1", "60m"],
  ["60m+max(cpu-2,0)/10", "5500m", "410m"],
  ["max(cpu/5,25m)", "0", "25m"],
  ["cpu*58%", "100m", "58m"],
  ["1.005", "5", "1005m"],
  [" .4 + 4. + 1E+1 ", "0", "14400m"],
  ["1/3*3", "0", "1"],
  ["1-cpu/-3", "1", "1333m"],
])("%s at %s cores is %s", (text, input, wanted) => {
  expect(result(text, "cpu", input)).toBe(wanted);
});

test.each([
  ["memory/4", "3Gi", "768Mi"],
  ["memory*12.5%+48Mi", "1Gi", "176Mi"],
  ["memory/5", "2G", "400M"],
  ["memory+24Mi", "1G", "1025165824"],
  ["memory+24Mi", "1000Mi", "1Gi"],
  ["memory+24Mi", "0", "24Mi"],
  ["memory/8+64", "1Gi", "134217792"],
  ["1.5Gi", "1", "1536Mi"],
  ["96*1024*1024", "1", "100663296"],
  ["max(memory-1Gi,32Mi)", "512Mi", "32Mi"],
  ["max(1024,memory)", "1Ki", "1024"],
  ["memory*30%", "1Gi", "322122548"],
  ["memory-128Mi", "1Gi", "896Mi"],
  ["Memory/2", "1Gi", "512Mi"],
])("%s at %s of memory is %s", (text, input, wanted) => {
  expect(result(text, "memory", input)).toBe(wanted);
});

test.each([
  ["memory/2+64MB", "memory", 'column 10: bad quantity "64MB"'],
  ["2cpu", "cpu", 'column 1: bad quantity "2cpu"'],
  ["cpu*250m", "cpu", "column 4: cannot multiply a quantity by a quantity"],
  ["4/cpu", "cpu", "column 2: division by a quantity"],
  ["memory/1Mi", "memory", "column 7: division by a quantity"],
  ["cpu/(3-3)", "cpu", "column 4: division by zero"],
  ["cpu*64Mi", "memory", 'column 1: unknown variable "cpu"'],
  ["max(cpu,1,2)", "cpu", "column 10: syntax error"],
  ["max(cpu)", "cpu", "column 8: syntax error"],
  ["max()", "cpu", "column 5: syntax error"],
  ["+cpu", "cpu", "column 1: syntax error"],
  ["2 cpu", "cpu", "column 3: syntax error"],
  ["(cpu", "cpu", "column 5: syntax error"],
  ["cpu^2", "cpu", "column 4: syntax error"],
  ["abs(cpu)", "cpu", 'column 1: unknown function "abs"'],
  ...["1e3m", "100mi", "5K", "2E", ".", "1.2.3", "5m%", "1Ei", "3n"].map((text) => [text, "cpu", "bad quantity"]),
  ["1-2", "cpu", "the result is negative: -1"],
  ["1e999", "cpu", "column 1: overflow"],
  ["9Pi", "memory", "overflow"],
  ["1e16", "cpu", "overflow"],
  ["1e40*1e40*1e40", "cpu", "column 10: overflow"],
  [`${"(".repeat(65)}1${")".repeat(65)}`, "cpu", "nested more than 64 deep"],
  [`${"-".repeat(8000)}1`, "cpu", "nested more than 64 deep"],
  [`${"1+".repeat(4096)}1`, "cpu", "longer than 8192 characters"],
])("refused whatever the input: %#", (text, variable, message) => {
  expect(() => compile(text, variable)).toThrow(message);
});

test("a negative result fails only the inputs that give it", () => {
  expect(result("3-cpu", "cpu", "1")).toBe("2");
  expect(() => result("3-cpu", "cpu", "4")).toThrow("the result is negative: -1");
});

test("expressions at both limits are evaluated", () => {
  expect(result(`${"1+".repeat(4095)}10`, "cpu", "0")).toBe("4105");
  expect(result(`${"(".repeat(64)}1${")".repeat(64)}`, "cpu", "0")).toBe("1");
});

test("any text gives a value or an error at a column inside it", () => {
  const words = [
    "cpu",
    "max",
    "min",
    "(",
    ")",
    ",",
    "+",
    "-",
    "*",
    "/",
    "%",
    "1",
    "0",
    ".",
    "e",
    "m",
    "Gi",
    " ",
    "9e9",
  ];
  const texts = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.array(fc.constantFrom(...words), { maxLength: 12 }).map((parts) => parts.join("")),
  );
  const property = fc.property(texts, (text) => {
    try {
      return /^\d+[mkMGTP]?i?$/.test(result(text, "cpu", "1500m"));
    } catch (error) {
      return error instanceof ExpressionError && (error.column ?? 1) >= 1 && (error.column ?? 1) <= text.length + 1;
    }
  });
  fc.assert(property, { seed: 5, numRuns: 10_000 });
});

test("a random tree, printed with only the brackets it needs, has the tree's value", () => {
  const wrap = (node, level) => (node.level < level ? `(${node.text})` : node.text);
  const factor = fc.bigInt({ min: 1n, max: 9n });
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 5 },
      fc.bigInt({ min: 0n, max: 5000n }).map((value) => ({ text: `${value}m`, level: 3, value })),
      fc.constant({ text: "cpu", level: 3, value: 1700n }),
      tie("tree").map((a) => ({ text: `-${wrap(a, 3)}`, level: 3, value: -a.value })),
      fc.tuple(tie("tree"), factor).map(([a, n]) => ({ text: `${wrap(a, 2)}*${n}`, level: 2, value: a.value * n })),
      fc.tuple(tie("tree"), factor).map(([a, n]) => ({ text: `${wrap(a, 2)} / ${n}`, level: 2, value: a.value / n })),
      fc
        .tuple(tie("tree"), tie("tree"))
        .chain(([a, b]) =>
          fc.constantFrom(
            { text: `${a.text}+${wrap(b, 2)}`, level: 1, value: a.value + b.value },
            { text: `${a.text}-${wrap(b, 2)}`, level: 1, value: a.value - b.value },
            { text: `max(${a.text}, ${b.text})`, level: 3, value: a.value > b.value ? a.value : b.value },
            { text: `min(${a.text},${b.text})`, level: 3, value: a.value < b.value ? a.value : b.value },
          ),
        ),
    ),
  }));
  const property = fc.property(tree, ({ text, value }) => {
    expect(compute(parseExpression(text, "cpu"), parseQuantity("1700m")).nanos).toBe(value * 1_000_000n);
  });
  fc.assert(property, { seed: 6, numRuns: 2000 });
});
