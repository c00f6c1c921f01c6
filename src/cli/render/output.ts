/** What the commands that only look have in common: two formats, and an exit code for findings. */
import { type Command, Option } from "commander";
import type { Invocation } from "../invocation.ts";
import { printable } from "./printable.ts";

export { counted } from "#kube/lists";

/** The exit code of a command that ran and found something. 1 means that it could not run. */
export const FOUND = 2;

export interface OutputOptions {
  readonly output: "text" | "json";
}

export function withOutput(command: Command): Command {
  return command.addOption(
    new Option("-o, --output <format>", "output format").choices(["text", "json"]).default("text"),
  );
}

export function withFiles(command: Command, need: "required" | "optional" = "required"): Command {
  const files = new Option(
    "-f, --filename <path>",
    "a file, a folder of .yaml, .yml and .json files, or - for standard input; may be repeated",
  ).argParser((path: string, earlier?: readonly string[]) => [...(earlier ?? []), path]);
  return command
    .addOption(files.makeOptionMandatory(need === "required"))
    .option("-R, --recursive", "read folders within folders too");
}

export interface FileOptions {
  readonly filename: readonly string[];
  readonly recursive?: boolean;
}

export function print<Result extends object>(
  { out, err }: Invocation,
  { output }: OutputOptions,
  result: Result & { readonly warnings?: readonly string[] },
  lines: () => readonly string[],
): void {
  if (output === "json") return void out.write(`${JSON.stringify(result, null, 2)}\n`);
  for (const warning of result.warnings ?? []) err.write(`warning: ${printable(warning)}\n`);
  out.write(
    lines()
      .map((line) => `${printable(line)}\n`)
      .join(""),
  );
}
