import { truth } from "#manager/process/flags";
import type { Declare } from "../invocation.ts";
import type { FileOptions, OutputOptions } from "../render/output.ts";
import { counted, FOUND, print, withFiles, withOutput } from "../render/output.ts";

interface Options extends OutputOptions, FileOptions {
  readonly featureGates?: string;
  readonly allowPrivileged: boolean;
  readonly strict?: boolean;
}

const HELP = `
It needs no cluster. In other projects' kinds it looks only for Trimtab's labels and annotations.
Exit codes: 0 no error; 1 the input cannot be opened; 2 errors were found or, with --strict, warnings.

Examples:
  trimtab check -f deploy/
  helm template shop ./chart | trimtab check -f - --strict -o json`;

const LIMIT = "Pod templates are checked for their schema only, and rules that read the cluster are left out.";

export const declare: Declare = (command, invocation) => {
  withOutput(withFiles(command))
    .option("--feature-gates <gates>", "the manager's gates (default: every optional feature on)")
    .option("--allow-privileged <true|false>", "the manager's flag of this name", truth, true)
    .option("--strict", "fail on warnings too")
    .addHelpText("after", HELP)
    .action(async (options: Options) => {
      const [{ readDocuments, describeRemark }, { checkInput }, { assumedSettings }] = await Promise.all([
        import("#inspect/manifests/documents"),
        import("#inspect/check/check"),
        import("#inspect/cluster/installation"),
      ]);
      const settings = assumedSettings(options.featureGates, { "allow-privileged": options.allowPrivileged });
      const result = { ...checkInput(await readDocuments(options, invocation.in), settings), note: LIMIT };
      const { problems } = result;
      const errors = problems.filter(({ severity }) => severity === "error").length;
      const others = result.skipped > 0 ? ` and passed over ${counted(result.skipped, "other")}` : "";
      print(invocation, options, result, () => [
        ...problems.map((problem) => describeRemark(problem)),
        `Checked ${counted(result.checked, "object")}${others}: ${counted(errors, "error")}, ${counted(problems.length - errors, "warning")}.`,
        ...(result.checked > 0 ? [LIMIT] : []),
      ]);
      if ((options.strict ? problems.length : errors) > 0) process.exitCode = FOUND;
    });
};
