import { type ClusterOptions, existingTarget, parseTarget, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare } from "../invocation.ts";
import { showLive, takePicture } from "../render/live.ts";
import { draw } from "../render/overview.ts";
import { painter } from "../render/terminal.ts";

export const declare: Declare = (command, invocation) => {
  withClusterOptions(command)
    .argument("<KIND/NAME...>", "the object to show, such as cloneset/web")
    .option("-w, --watch", "keep showing changes until Ctrl-C")
    .addHelpText("after", "\nExample:\n  trimtab status cloneset/web -n shop --watch")
    .action(async (words: string[], options: ClusterOptions & { watch?: boolean }) => {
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
