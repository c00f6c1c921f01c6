import { createInterface } from "node:readline/promises";
import { Option } from "commander";
import type { IntOrPercent } from "#kube/int-or-percent";
import { duration, wholeNumber } from "#manager/process/flags";
import { MIGRATING_KINDS, type MigrationPreview, migrate, previewMigration } from "#verbs/migrate/migrate";
import type { Session } from "#verbs/poll";
import { hint, type Target, titleOf, wordFor } from "#verbs/target";
import { type ClusterOptions, kindsCalled, parseTarget, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare, Invocation } from "../invocation.ts";
import { counted } from "../render/output.ts";
import { objectsOf, suggesting } from "../suggestions.ts";
import type { Printing, Writing } from "../workloads.ts";
import { dryRunNote, podsOrPercent, printData, sessionOf, tell, withDryRun } from "../workloads.ts";

interface Options extends ClusterOptions, Printing, Writing {
  readonly to: string;
  readonly replicas?: number;
  readonly maxSurge?: IntOrPercent;
  readonly timeout: number;
  readonly yes?: boolean;
}

function kindWord({ type }: Pick<Target, "type">): string {
  return type.title.toLowerCase();
}

function referenceLines({ references: { objects, unlisted } }: MigrationPreview, from: Target, to: Target): string[] {
  return [
    ...objects.map(
      (each) => `${each} names ${titleOf(from)}, and does not follow its pods; make one for ${titleOf(to)}.`,
    ),
    ...(unlisted.length > 0
      ? [`You may not list ${unlisted.join(", ")}, so check yourself whether one names it.`]
      : []),
  ];
}

async function isConfirmed(invocation: Invocation): Promise<boolean> {
  const { in: input, err: output, signal } = invocation;
  if (!input.isTTY || !output.isTTY) return true;
  // Not in raw mode, so that Ctrl-C stays a signal.
  const prompt = createInterface({ input, output, terminal: false });
  output.write("Go on? [y/N] ");
  signal.addEventListener("abort", () => prompt.close(), { once: true });
  const { value } = (await prompt[Symbol.asyncIterator]().next()) as IteratorResult<string, undefined>;
  prompt.close();
  return /^y(es)?$/i.test(value?.trim() ?? "");
}

/** Standard output gets the manifest alone, so that it can be saved. */
async function run(
  session: Session,
  [from, to]: readonly [Target, Target],
  options: Options,
  invocation: Invocation,
): Promise<void> {
  const { progress } = session;
  const settings = { ...options, to: to.type };
  const preview = await previewMigration(session, from, settings);
  const { state, total, surge, obstacles } = preview;
  const references = referenceLines(preview, from, to);
  const [onward, back] = [
    hint(session, "migrate", from, ` --to ${kindWord(to)}`),
    hint(session, "migrate", to, ` --to ${kindWord(from)}`),
  ];
  if (obstacles.length > 0) {
    references.forEach(progress);
    throw new Error(
      `${titleOf(from)} cannot move, and nothing was changed:\n${obstacles.map((each) => `- ${each}`).join("\n")}`,
    );
  }
  let { manifest } = preview;
  if (state !== "finished") {
    progress(
      `${titleOf(to)} ${state === "new" ? "is to take" : "goes on taking"} over from ${titleOf(from)}: ${counted(total, "pod")}, with at most ${surge} more meanwhile.${dryRunNote(session)}`,
    );
    references.forEach(progress);
    if (session.dryRun) return printData(invocation, options.output, manifest);
    if (!options.yes && !(await isConfirmed(invocation))) throw new Error("nothing was changed");
    manifest = await migrate(session, from, settings).catch((error: unknown) => {
      progress(`Both workloads stay as they are. To go on, run ${onward}. To go back, run ${back}.`);
      throw error;
    });
  }
  printData(invocation, options.output, manifest);
  progress(`${titleOf(to)} has all the pods. Commit its manifest in place of that of ${titleOf(from)}.`);
  references.forEach(progress);
  progress(`To go back, run ${back}. Otherwise, run \`kubectl delete ${wordFor(from)} -n ${session.namespace}\`.`);
}

export const declare: Declare = (command, invocation) => {
  const kinds = MIGRATING_KINDS.map((type) => kindWord({ type }));
  withDryRun(withClusterOptions(command))
    .argument("<KIND/NAME...>", "the Deployment or, for the way back, the CloneSet")
    .addOption(
      // The choices are for help and completion. A kind may be spelled in any of kubectl's ways.
      new Option("--to <kind>", "the kind that gets the pods").choices(kinds).argParser(String).makeOptionMandatory(),
    )
    .option(
      "--max-surge <pods>",
      "how many extra pods may run, such as 2 or 25% (default: the workload's)",
      podsOrPercent,
    )
    .option("--replicas <number>", "the size in the end (default: the workload's at the start)", wholeNumber)
    .addOption(
      new Option("--timeout <duration>", "how long each wait may last; 0 is for ever")
        .argParser(duration)
        .default(600_000, "10m"),
    )
    .option("-y, --yes", "do not ask first; without a terminal it never does")
    .addOption(new Option("-o, --output <format>", "the manifest's format").choices(["yaml", "json"]).default("yaml"))
    .addHelpText("after", "\nExample:\n  trimtab migrate deployment/web --to cloneset -n shop > web.yaml")
    .action((words: string[], options: Options) => {
      const { target: type, name } = parseTarget(words, MIGRATING_KINDS);
      const [other] = kindsCalled(options.to, MIGRATING_KINDS);
      if (!other) throw new Error(`--to must be ${kinds.join(" or ")}, not "${options.to}"`);
      return withCluster(options, invocation, (cluster) => {
        const session = sessionOf(cluster, options, (line) => tell(invocation, line));
        return run(
          session,
          [
            { type, name },
            { type: other, name },
          ],
          options,
          invocation,
        );
      });
    });
  suggesting(command, objectsOf(invocation, MIGRATING_KINDS));
};
