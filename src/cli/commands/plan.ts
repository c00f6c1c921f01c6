import { Option } from "commander";
import { MOST_WAVES } from "#inspect/plan/limits";
import { wholeNumber } from "#manager/process/flags";
import { type ClusterOptions, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare } from "../invocation.ts";
import { type FileOptions, FOUND, type OutputOptions, print, withFiles, withOutput } from "../render/output.ts";

interface Options extends ClusterOptions, OutputOptions, FileOptions {
  readonly failOn?: "recreate";
  readonly maxWaves: number;
}

const HELP = `
It needs the rights that kubectl diff needs, and writes nothing.
Exit codes: 0 done; 1 an error, or the server would refuse an object; 2 --fail-on applies.

Examples:
  trimtab plan -f web.yaml
  helm template shop ./chart | trimtab plan -n shop -f - --fail-on recreate`;

export const declare: Declare = (command, invocation) => {
  withOutput(withClusterOptions(withFiles(command)))
    .addOption(new Option("--fail-on <what>", "exit with 2 if any pod would be recreated").choices(["recreate"]))
    .option("--max-waves <count>", "where to cut the forecast off", wholeNumber, MOST_WAVES)
    .addHelpText("after", HELP)
    .action(async (options: Options) => {
      const [{ readManifests }, { forecast }, { schemaErrors }, { planLines }, { isUndecided }] = await Promise.all([
        import("#inspect/manifests/documents"),
        import("#inspect/plan/forecast"),
        import("#inspect/check/check"),
        import("#inspect/plan/text"),
        import("#inspect/plan/report"),
      ]);
      // A misspelt kind would otherwise pass for someone else's, and a misspelt field for no change.
      const manifests = await readManifests(options, invocation.in, schemaErrors);
      const result = await withCluster(options, invocation, ({ client, namespace, workers }) =>
        forecast(client, manifests, namespace, options.maxWaves, workers),
      );
      print(invocation, options, result, () => planLines(result));
      const undecided = result.objects.find(isUndecided);
      if (result.objects.some(({ error }) => error)) process.exitCode = 1;
      else if (options.failOn && result.objects.some(({ method }) => method === options.failOn))
        process.exitCode = FOUND;
      else if (options.failOn && !result.complete)
        throw new Error(
          "--fail-on cannot judge a forecast that was cut off; unless a warning names another limit, raise --max-waves",
        );
      else if (options.failOn && undecided)
        throw new Error(
          `--fail-on cannot judge ${undecided.kind} ${undecided.name}: its template changes, but the update stops before the first pod`,
        );
    });
};
