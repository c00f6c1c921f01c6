/** The flags of the commands that are about many objects. */
import type { Command } from "commander";
import type { LabelSelector } from "#kube/objects";
import { parseSelector } from "#kube/selector";
import { parsed } from "#manager/process/flags";
import type { ClusterOptions } from "../cluster.ts";
import type { OutputOptions } from "../render/output.ts";

export interface ListOptions extends ClusterOptions, OutputOptions {
  readonly allNamespaces?: boolean;
  readonly selector?: LabelSelector;
  readonly watch?: boolean;
}

export function withListOptions(command: Command): Command {
  return command
    .option("-A, --all-namespaces", "every namespace")
    .option(
      "-l, --selector <labels>",
      "only what has these labels; a release also has its workload's",
      parsed(parseSelector, "a label selector such as app=web or 'tier in (a,b)'"),
    )
    .option("-w, --watch", "keep showing changes until Ctrl-C");
}

export function refuseListOptions({ allNamespaces, selector }: ListOptions): void {
  if (allNamespaces || selector) throw new Error(`${allNamespaces ? "-A" : "-l"} is for a list, so leave out the name`);
}
