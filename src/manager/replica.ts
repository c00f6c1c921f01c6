import { untilAborted } from "../kube/abort.ts";
import { Election, type ElectionOptions, type Term } from "../runtime/election.ts";
import type { Feature } from "../runtime/feature.ts";
import { lead } from "../runtime/leader.ts";
import type { Runtime } from "../runtime/runner.ts";

/**
 * Runs the features' controllers whenever this replica is the leader, until the signal aborts. It opens no socket and
 * reads no file, so the same code runs in a simulation.
 */
export async function runControllers(
  features: readonly Feature[],
  runtime: Omit<Runtime, "events">,
  election: ElectionOptions | undefined,
  signal: AbortSignal,
): Promise<void> {
  const controllers = features.flatMap((feature) => feature.controllers ?? []);
  const isLeader = runtime.metrics.gauge({
    name: "kruise_manager_is_leader",
    help: "1 on the replica that runs the controllers.",
  });
  function onTerm(term: Term): void {
    isLeader.set(1);
    term.signal.addEventListener("abort", () => isLeader.set(0));
    void lead(controllers, runtime, term);
  }
  if (election) return new Election(runtime.client, runtime.host, election).run(onTerm, signal);
  onTerm({ signal, holds: () => !signal.aborted });
  await untilAborted(signal);
}
