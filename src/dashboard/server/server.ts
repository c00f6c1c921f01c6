import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { sleep, systemClock, untilAborted, withTimeout } from "#kube/time";
import { Guards, LOOPBACK } from "./guards.ts";
import { routes, type Settings } from "./routes.ts";
import { type Connection, Watches } from "./watches.ts";

/** On a larger cluster, the page opens in its loading state. */
const LONGEST_FIRST_READ = 15_000;
const IDLE_CHECK = 10_000;

export interface Addresses {
  readonly address: string;
  singleUseAddress(): string;
}

/** Serves until the connection's signal aborts. With port 0, the system picks one. */
export async function serveDashboard(
  connection: Connection,
  settings: Settings & { readonly port: number },
  onReady: (addresses: Addresses) => void,
): Promise<void> {
  const { signal } = connection;
  const [watches, guards] = [new Watches(connection), new Guards()];
  const listener = getRequestListener((await routes(watches, guards, settings)).fetch, {
    overrideGlobalObjects: false,
    // It would close the connection half a second after a refusal, and a browser that is still sending loses the reply.
    autoCleanupIncoming: false,
  });
  const server = createServer((request, response) => {
    // Node.js discards a body that nobody has read, but not one that was left half read.
    response.once("finish", () => request.removeAllListeners("data").resume());
    void listener(request, response);
  });
  try {
    await once(server.listen(settings.port, LOOPBACK), "listening").catch((error: NodeJS.ErrnoException) => {
      throw error.code === "EADDRINUSE"
        ? new Error(`port ${settings.port} is in use; choose another with --port`)
        : error;
    });
    guards.port = (server.address() as AddressInfo).port;
    const firstRead = Promise.allSettled([watches.board.refresh(), watches.heartbeat.beat()]);
    await withTimeout(systemClock, LONGEST_FIRST_READ, signal, (limit) =>
      Promise.race([firstRead, untilAborted(limit)]),
    );
    if (!signal.aborted) onReady(guards);
    for (; !signal.aborted; await sleep(systemClock, IDLE_CHECK, signal)) {
      // So that an outage is dated even if no page was open when it began.
      watches.heartbeat.staleness();
      // So that a page that is opened after hours does not wait for all that has changed.
      await watches.board.refresh().catch(() => undefined);
    }
  } finally {
    server.close();
    server.closeAllConnections();
  }
}
