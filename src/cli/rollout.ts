import type { Command } from "commander";
import { ROLLOUTS, rolloutKind } from "../api/rollout/kind.ts";
import { type Outcome, type ReleaseOverview, rolloutViewer } from "../features/rollout/overview.ts";
import { systemClock } from "../kube/clock.ts";
import { duration } from "../manager/flags.ts";
import { type Cluster, type ClusterOptions, nameIn, withCluster, withClusterOptions } from "./cluster.ts";
import type { Declare, Invocation } from "./invocation.ts";
import { showLive } from "./live.ts";
import { approve, setPaused, undo } from "./rollout-actions.ts";
import { repair } from "./rollout-repair.ts";

interface StatusOptions {
  readonly timeout?: number;
  readonly untilApproval?: boolean;
  readonly watch: boolean;
}

async function follow(cluster: Cluster, name: string, options: StatusOptions, invocation: Invocation): Promise<void> {
  const deadline = systemClock.elapsed() + (options.timeout || Number.POSITIVE_INFINITY);
  const isFinal = (outcome: Outcome): boolean =>
    outcome !== "running" && (outcome !== "awaiting approval" || !!options.untilApproval);
  const until = ({ outcome }: ReleaseOverview): boolean =>
    !options.watch || isFinal(outcome) || systemClock.elapsed() > deadline;
  const { outcome, verdict } = await showLive(cluster, { viewer: rolloutViewer, name, until }, invocation);
  cluster.signal.throwIfAborted();
  if (outcome === "failed" || outcome === "unmanaged") throw new Error(`${ROLLOUTS.kind} ${name}: ${verdict.text}`);
  if (options.watch && !isFinal(outcome))
    throw new Error(`timed out waiting for ${ROLLOUTS.kind} ${name}: ${verdict.text}`);
}

export const declare: Declare = (command, invocation) => {
  function verb<Options>(
    name: string,
    description: string,
    run: (cluster: Cluster, name: string, options: Options) => Promise<string | void>,
  ): Command {
    return withClusterOptions(command.command(name).description(description))
      .argument("<NAME...>", "the Rollout")
      .action(async (words: string[], options: Options & ClusterOptions) => {
        const said = await withCluster(options, invocation, (cluster) =>
          run(cluster, nameIn(words, rolloutKind), options),
        );
        if (said) invocation.out.write(`${said}\n`);
      });
  }

  verb<StatusOptions>(
    "status",
    "follow a release to its end; exit 1 if it fails or times out",
    (cluster, name, options) => follow(cluster, name, options, invocation),
  )
    .option("--timeout <duration>", "give up after this long, such as 10m (default: never)", duration)
    .option("--until-approval", "also succeed when a step waits for approval")
    .option("--no-watch", "show the present state and return");
  verb("approve", "let a step that waits for approval go on", approve);
  verb("pause", "advance no further step", (cluster, name) => setPaused(cluster, name, true));
  verb("resume", "undo a pause; this approves nothing", (cluster, name) => setPaused(cluster, name, false));
  verb("undo", "put the stable template back; after a release, the one before it", undo);

  withClusterOptions(
    command.command("repair").description("hand a Deployment back with its own settings, while the manager is down"),
  )
    .argument("<DEPLOYMENT...>", "such as web or deployment/web")
    .option("--undo", "also put the stable template back; otherwise Kubernetes finishes the update")
    .action((words: string[], options: ClusterOptions & { undo?: boolean }) =>
      withCluster(options, invocation, (cluster) =>
        repair(cluster, words, options.undo ?? false, (line) => invocation.out.write(`${line}\n`)),
      ),
    );
  command.addHelpText(
    "after",
    "\nExample:\n  kubectl set image deployment/web app=nginx:1.27\n  trimtab rollout status web --until-approval\n  trimtab rollout approve web",
  );
};
