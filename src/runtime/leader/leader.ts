import { Client } from "#kube/client/client";
import { withConcurrency } from "#kube/client/limits";
import { messageOf } from "#kube/errors";
import { backoff, sleep } from "#kube/time";
import type { Runtime } from "../cache/cache-view.ts";
import { startController } from "../controller/runner.ts";
import type { Controller } from "../feature.ts";
import { EventRecorder } from "../telemetry/events.ts";
import { fenced, type Term } from "./election.ts";

const REQUESTS_AT_ONCE = 48;

/** Runs controllers for one term of leadership, and resolves once all of them have started. */
export async function lead(
  controllers: readonly Controller[],
  shared: Omit<Runtime, "events">,
  term: Term,
): Promise<void> {
  const { host, cache } = shared;
  const { signal } = term;
  // The fence is inside the limiter, so a request that waited for its turn is checked when it is really sent.
  const client = new Client(
    withConcurrency(fenced(shared.client.transport, term), REQUESTS_AT_ONCE),
    host.clock,
    signal,
  );
  // A watch that began earlier may not have delivered the previous leader's last writes.
  for (let attempt = 0; !signal.aborted; attempt++) {
    try {
      const refreshes = cache.running().map((informer) =>
        informer.refresh().catch((error: unknown) => {
          // One that has never listed holds nothing stale, and its next list begins within this term.
          if (informer.synced) throw error;
        }),
      );
      await Promise.all(refreshes);
      break;
    } catch (error) {
      host.log.warn({ error: messageOf(error) }, "cannot refresh the cache before leading");
      await sleep(host.clock, backoff(attempt, 100, 5000), signal);
    }
  }
  const runtime = { ...shared, client, events: new EventRecorder(client, host, signal) };
  await Promise.all(controllers.map((controller) => startController(controller, runtime, signal)));
}
