import type { Explanation, PodAccount } from "#inspect/why/why";
import { describeRollback } from "#workload/status/gates";
import { existingTarget, parseTarget, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare } from "../invocation.ts";
import { type ListOptions, refuseListOptions, withListOptions } from "../list/options.ts";
import { causeLines } from "../render/causes.ts";
import { gateLines } from "../render/gates.ts";
import { FOUND, print, withOutput } from "../render/output.ts";

const HELP = `
It writes nothing. For a pod it also explains its sidecars, its subset, and whether it can be deleted.
Exit codes: 0 nothing is waited for; 1 an error; 2 something is.

Examples:
  trimtab why -A
  trimtab why cloneset/web -n shop
  trimtab why pod/web-7vbxc -o json`;

function podLines({ sidecars, subset, undeletable }: PodAccount): string[] {
  return [
    ...sidecars.map(({ set, injected, why }) => `It ${injected ? "has" : "lacks"} the sidecars of ${set}: ${why}.`),
    ...(subset ? [`${subset[0]?.toUpperCase()}${subset.slice(1)}.`] : []),
    ...(undeletable ? causeLines(undeletable) : ["No budget or flow control keeps it from being deleted."]),
  ];
}

function lines({ object, causes, pod, rolledBack, gates = [] }: Explanation): string[] {
  return [
    ...(causes.length > 0 ? causes.flatMap(causeLines) : [`${object} is not waiting for anything.`]),
    ...(pod ? podLines(pod) : []),
    ...(rolledBack ? [describeRollback(rolledBack)] : []),
    ...gateLines(gates),
  ];
}

export const declare: Declare = (command, invocation) => {
  withListOptions(withOutput(withClusterOptions(command)))
    .argument(
      "[KIND/NAME...]",
      "any kind that Trimtab serves, a native workload or a pod; with none, all that is stuck",
    )
    .addHelpText("after", HELP)
    .action(async (words: string[], options: ListOptions) => {
      if (words.length === 0) {
        const [{ showList }, { causeList }] = await Promise.all([
          import("../list/list.ts"),
          import("../list/causes.ts"),
        ]);
        const { groups } = await showList(causeList, options, invocation);
        if (groups.length > 0) process.exitCode = FOUND;
        return;
      }
      refuseListOptions(options);
      if (options.watch)
        throw new Error("--watch is for a list; to follow one object, run `trimtab status KIND/NAME --watch`");
      const { why, TARGETS } = await import("#inspect/why/why");
      const asked = parseTarget(words, TARGETS);
      const result = await withCluster(options, invocation, async (cluster) => {
        const { kind } = await existingTarget(cluster, asked);
        return why(cluster.client, kind.resource, { namespace: cluster.namespace, name: asked.name }, cluster.workers);
      });
      print(invocation, options, result, () => lines(result));
      if (result.causes.length > 0) process.exitCode = FOUND;
    });
};
