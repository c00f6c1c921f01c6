import type { Declare } from "../invocation.ts";
import type { FileOptions, OutputOptions } from "../render/output.ts";
import { counted, FOUND, print, withFiles, withOutput } from "../render/output.ts";

const HELP = `
It needs no cluster. Kinds of other projects pass untouched.
Exit codes: 0 no error; 1 the input cannot be opened; 2 errors were found.

Examples:
  trimtab check -f deploy/
  helm template shop ./chart | trimtab check -f - -o json`;

const LIMIT = "Pod templates are checked for their schema only, and rules that read the cluster are left out.";

export const declare: Declare = (command, invocation) => {
  withOutput(withFiles(command))
    .option("--feature-gates <gates>", "the manager's gates (default: every optional feature on)")
    .addHelpText("after", HELP)
    .action(async (options: OutputOptions & FileOptions & { readonly featureGates?: string }) => {
      const [{ readDocuments, describeRemark }, { checkDocument }, { assumedSettings }] = await Promise.all([
        import("#inspect/manifests/documents"),
        import("#inspect/check/check"),
        import("#inspect/cluster/installation"),
      ]);
      const settings = assumedSettings(options.featureGates);
      const { documents, remarks } = await readDocuments(options, invocation.in);
      const checked = documents
        .map((document) => checkDocument(document, settings))
        .filter((each) => each !== undefined);
      const problems = [...remarks, ...checked.flat()].sort(
        (a, b) => a.file.localeCompare(b.file) || a.line - b.line || a.column - b.column,
      );
      const errors = problems.filter(({ severity }) => severity === "error").length;
      const result = { problems, checked: checked.length, skipped: documents.length - checked.length, note: LIMIT };
      const others = result.skipped > 0 ? ` and passed over ${counted(result.skipped, "other")}` : "";
      print(invocation, options, result, () => [
        ...problems.map((problem) => describeRemark(problem)),
        `Checked ${counted(result.checked, "object")}${others}: ${counted(errors, "error")}, ${counted(problems.length - errors, "warning")}.`,
        ...(result.checked > 0 ? [LIMIT] : []),
      ]);
      if (errors > 0) process.exitCode = FOUND;
    });
};
