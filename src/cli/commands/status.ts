import { existingTarget, parseTarget, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare } from "../invocation.ts";
import { type ListOptions, refuseListOptions, withListOptions } from "../list/options.ts";
import { showLive, takePicture } from "../render/live.ts";
import { withOutput } from "../render/output.ts";
import { draw } from "../render/overview.ts";
import { painter } from "../render/terminal.ts";

export const declare: Declare = (command, invocation) => {
  withListOptions(withOutput(withClusterOptions(command)))
    .argument("[KIND/NAME...]", "the object to show, such as cloneset/web; with none, every workload and release")
    .addHelpText("after", "\nExamples:\n  trimtab status -A\n  trimtab status cloneset/web -n shop --watch")
    .action(async (words: string[], options: ListOptions) => {
      if (words.length === 0) {
        const [{ showList }, { workloadList }] = await Promise.all([
          import("../list/list.ts"),
          import("../list/rows.ts"),
        ]);
        await showList(workloadList, options, invocation);
        return;
      }
      refuseListOptions(options);
      if (options.output === "json")
        throw new Error(
          "-o json is for a list; for one object, run `trimtab rollout status KIND/NAME -o json --no-watch`",
        );
      const { INSPECTORS } = await import("#inspect/catalog");
      const asked = parseTarget(
        words,
        INSPECTORS.flatMap((each) => each.viewer ?? []),
      );
      // An object that has no namespace has pods in all of them, unless -n picks one.
      const namespace = options.namespace ?? (asked.target.kind.resource.namespaced ? undefined : "");
      await withCluster({ ...options, namespace }, invocation, async (cluster) => {
        const [viewer, name] = [await existingTarget(cluster, asked), asked.name];
        if (options.watch) {
          await showLive(cluster, { viewer, name }, invocation);
          return;
        }
        const frame = draw(await takePicture(cluster, viewer, name), painter(invocation));
        invocation.out.write(`${frame.lines(Infinity).join("\n")}\n`);
      });
    });
};
