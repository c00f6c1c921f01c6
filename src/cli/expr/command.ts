import { writeFile } from "node:fs/promises";
import { dirname, extname, join } from "node:path";
import { type Command, Option } from "commander";
import { compile, evaluate, ZERO } from "#api/sidecarset/expression/evaluate";
import { ExpressionError } from "#api/sidecarset/expression/parse";
import { messageOf } from "#kube/errors";
import { formatQuantity, parseQuantity, type Quantity } from "#kube/quantity";
import type { Declare, Invocation } from "../invocation.ts";
import { printable } from "../render/printable.ts";
import { painter } from "../render/terminal.ts";
import { curveOf } from "./curve.ts";
import { fit, type Point, readPoints, verify } from "./fit.ts";
import { pngOf, svgOf } from "./picture.ts";
import { terminalChart } from "./terminal-chart.ts";

const BAD_INPUT = { exitCode: 2 };

function amount(flag: string, text: string): Quantity {
  const quantity = parseQuantity(text);
  if (quantity && quantity.nanos >= 0n) return quantity;
  throw new Error(`${flag}: ${JSON.stringify(text)} is not an amount such as 2, 500m or 1Gi`);
}

/** Adds the expression to its error, with a mark under the column. */
function pointing<T>(text: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof ExpressionError) || error.column === undefined) throw error;
    const start = Math.max(0, error.column - 60);
    const excerpt = printable(text.slice(start, start + 76));
    throw new Error(`${error.message}\n  ${excerpt}\n  ${"^".padStart(error.column - start)}`);
  }
}

function variableIn(text: string): string {
  return /\bmemory\b/i.test(text) ? "memory" : "cpu";
}

function declareFit(command: Command, { out }: Invocation): void {
  command
    .description("print the expression for a line through points")
    .argument("<POINTS>", "JSON such as [[0,0.5],[2,1],[4,3]]; a coordinate may be a quantity in quotes")
    .option("-v, --var <name>", "the variable: cpu or memory for a SidecarSet", "x")
    .option("--no-verify", "do not check the expression at the points")
    .action((json: string, options: { var: string; verify: boolean }) => {
      let points: Point[];
      try {
        if (!/^[A-Za-z]\w*$/.test(options.var)) throw new Error("--var: a name is a letter, then letters, digits or _");
        points = readPoints(json);
      } catch (error) {
        return command.error(`error: ${messageOf(error)}`, BAD_INPUT);
      }
      const text = fit(points, options.var);
      try {
        if (options.verify) verify(text, points, options.var);
      } catch (cause) {
        throw new Error("the expression for these points cannot be used", { cause });
      }
      out.write(`${text}\n`);
    });
}

function declareEval(command: Command, { out }: Invocation): void {
  command
    .description("print what a sidecar would get")
    .argument("<EXPR>", "such as 'max(cpu*20%,50m)'")
    .addOption(new Option("--cpu <amount>", "the targets' CPU").conflicts("memory"))
    .option("--memory <amount>", "the targets' memory")
    .action((text: string, { cpu, memory }: { cpu?: string; memory?: string }) => {
      const given = cpu ?? memory;
      const variable = given === undefined ? variableIn(text) : cpu === undefined ? "memory" : "cpu";
      const result = pointing(text, () => {
        const expression = compile(text, variable);
        if (given === undefined && !expression.constant) throw new Error(`give --${variable}: the expression uses it`);
        return evaluate(expression, given === undefined ? ZERO : amount(`--${variable}`, given));
      });
      out.write(`${formatQuantity(result)}\n`);
    });
}

interface PlotOptions {
  readonly var?: string;
  readonly min: string;
  readonly max?: string;
  readonly output?: string;
  readonly validate?: boolean;
}

async function plot(text: string, options: PlotOptions, invocation: Invocation): Promise<void> {
  const { var: variable = variableIn(text), max: most = variable === "memory" ? "16Gi" : "16", output } = options;
  const [min, max] = [amount("--min", options.min), amount("--max", most)];
  const format = extname(output ?? "").toLowerCase();
  if (min.nanos >= max.nanos) throw new Error("--max must be greater than --min");
  if (output !== undefined && format !== ".png" && format !== ".svg")
    throw new Error("--output: the file's name must end in .png or .svg");
  const curve = pointing(text, () => curveOf(text.trim().replace(/\s+/g, " "), compile(text, variable), min, max));
  const { out, executable } = invocation;
  if (options.validate) out.write(`Valid for ${variable} from ${formatQuantity(min)} to ${formatQuantity(max)}.\n`);
  else if (output === undefined)
    out.write(`${terminalChart(curve, out.columns || 80, painter(invocation)).join("\n")}\n`);
  else {
    await writeFile(output, format === ".svg" ? svgOf(curve) : await pngOf(curve, join(dirname(executable), "plot")));
    out.write(`Wrote ${output}\n`);
  }
}

function declarePlot(command: Command, invocation: Invocation): void {
  command
    .description("check an expression over a range, and draw it")
    .argument("<EXPR>", "such as 'max(cpu*20%,50m)'")
    .addOption(new Option("-v, --var <name>", "the variable (default: the one it uses)").choices(["cpu", "memory"]))
    .option("--min <amount>", "the smallest input", "0")
    .option("--max <amount>", "the largest input (default: 16, or 16Gi of memory)")
    .option("-o, --output <file>", "write a .png or .svg instead of drawing in the terminal")
    .option("--validate", "only check")
    .action((text: string, options: PlotOptions) => plot(text, options, invocation));
}

export const declare: Declare = (command, invocation) => {
  declareFit(command.command("fit"), invocation);
  // An expression may start with a minus. A mistyped flag is still refused, as one argument too many.
  declareEval(command.command("eval").allowUnknownOption(), invocation);
  declarePlot(command.command("plot").allowUnknownOption(), invocation);
};
