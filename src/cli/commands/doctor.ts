import { type ClusterOptions, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare } from "../invocation.ts";
import { FOUND, type OutputOptions, print, withOutput } from "../render/output.ts";

const HELP = `
Where OpenKruise runs, it lists what Trimtab would not serve. It writes nothing.
Exit codes: 0 no problem, though perhaps warnings; 1 an error; 2 a problem was found.

Examples:
  trimtab doctor
  trimtab doctor --context production -o json`;

export const declare: Declare = (command, invocation) => {
  withOutput(withClusterOptions(command))
    .addHelpText("after", HELP)
    .action(async (options: ClusterOptions & OutputOptions) => {
      const { diagnose } = await import("#inspect/doctor/doctor");
      const result = await withCluster(options, invocation, ({ client, namespace }) => diagnose(client, namespace));
      print(invocation, options, result, () => [
        ...(result.installed === "OpenKruise" ? ["OpenKruise runs this cluster."] : []),
        ...result.findings.map(({ status, area, message }) => `${status.padEnd(8)} ${area.padEnd(13)} ${message}`),
      ]);
      if (result.findings.some(({ status }) => status === "problem")) process.exitCode = FOUND;
    });
};
