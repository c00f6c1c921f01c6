import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { childController } from "#kube/time";
import { Layout } from "#sandbox/layout";
import { sandboxDown } from "#sandbox/sandbox";
import { withCluster } from "../cluster.ts";
import { startDashboard } from "../commands/dashboard.ts";
import { exportLines, type StartOptions, startSandbox } from "../commands/sandbox.ts";
import type { Invocation } from "../invocation.ts";
import { isInteractive, painter } from "../render/terminal.ts";
import { inPlaceRollout } from "./cloneset.ts";
import { automaticRollback } from "./gate.ts";
import { stagedRelease } from "./rollout.ts";
import { startShowcase } from "./showcase/showcase.ts";
import { TourStage } from "./stage.ts";

function offer(layout: Layout, address: string, invocation: Invocation): string {
  const lines = [
    "",
    "The sandbox is still up, and a small shop is starting in it: a release that waits for your approval, one that rolls,",
    "one that rolls back, and a workload that is stuck. Its metrics are simulated, like the nodes. See it on the dashboard:",
    "",
    `  ${painter(invocation)("bold", address)}`,
    "",
    "Or in another terminal:",
    "",
    `${exportLines(layout)}node ${relative(".", invocation.executable)} status -A --watch`,
    "",
    "Ctrl-C stops it.",
  ];
  return `${lines.join("\n")}\n`;
}

/** Serves the dashboard until the tour is interrupted, which is its ordinary end. */
async function stayUp(layout: Layout, invocation: Invocation): Promise<void> {
  const options = { kubeconfig: layout.kubeconfig };
  // If either part fails, the other must stop too.
  const session = childController(invocation.signal);
  const both: Invocation = { ...invocation, signal: session.signal };
  try {
    await Promise.all([
      startDashboard({ ...options, port: 0 }, both, (address) =>
        invocation.out.write(offer(layout, address, invocation)),
      ),
      startShowcase(options, both),
    ]);
  } catch (error) {
    if (!invocation.signal.aborted) throw error;
  } finally {
    session.abort();
  }
}

/** The sandbox's folder is removed afterwards, unless something failed: then its logs are worth keeping. */
export async function playTour(options: Omit<StartOptions, "nodes">, invocation: Invocation): Promise<void> {
  const layout = new Layout(await mkdtemp(join(tmpdir(), "trimtab-tour-")));
  let played = false;
  try {
    await startSandbox(layout, { ...options, nodes: 3 }, invocation);
    await withCluster({ kubeconfig: layout.kubeconfig }, invocation, async (cluster) => {
      const stage = new TourStage(cluster, invocation);
      await inPlaceRollout(stage);
      await stagedRelease(stage);
      await automaticRollback(stage);
    });
    played = true;
    if (isInteractive(invocation)) await stayUp(layout, invocation);
  } finally {
    await sandboxDown(layout);
    if (played || invocation.signal.aborted || !layout.used) await rm(layout.dir, { recursive: true, force: true });
  }
  invocation.err.write("\nThe sandbox has stopped.\n");
}
