import { forget } from "#features/persistent-pod-state/forget";
import { type ClusterOptions, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare } from "../invocation.ts";
import { printable } from "../render/printable.ts";

const HELP = `
It drops the pod's record from its PersistentPodState, and deletes the pod only if that is pinned and has no node.
The next pod of that name goes wherever it fits, without any data that is kept where it ran.

Example:
  trimtab forget pod/db-0 -n shop`;

export const declare: Declare = (command, invocation) => {
  withClusterOptions(command)
    .argument("<POD>", "the pod, which need not exist")
    .option("--dry-run", "only say what would happen")
    .addHelpText("after", HELP)
    .action((pod: string, options: ClusterOptions & { readonly dryRun?: boolean }) =>
      withCluster(options, invocation, async ({ client, namespace }) => {
        const name = pod.replace(/^(pods?|po)\//, "");
        const { records, deleted } = await forget(client, { namespace, name }, options.dryRun);
        const lines = [
          ...records.map(
            ({ state, node = "its node" }) => `persistentpodstate/${state} forgot that ${name} ran on ${node}`,
          ),
          ...(deleted ? [`pod/${name} deleted, as it had no node`] : []),
        ];
        for (const line of lines) invocation.out.write(`${printable(line)}${options.dryRun ? " (dry run)" : ""}\n`);
      }),
    );
};
