/** One run of the proxy as a process: its sockets, its start-up and its shutdown. */

import { Client } from "#kube/client/client";
import { HttpTransport } from "#kube/client/http";
import { type ConnectionOptions, type Environment, findConnection } from "#kube/config/connection";
import { messageOf } from "#kube/errors";
import { childController, sleep, systemClock } from "#kube/time";
import { VERSION } from "#kube/version";
import type { Host } from "#runtime/context";
import { type ListenAddress, type Listening, listen } from "#runtime/http/listen";
import { jsonLogger } from "#runtime/telemetry/log";
import { Metrics } from "#runtime/telemetry/metrics";
import { healthServer } from "#runtime/telemetry/servers";
import { gateway } from "./gateway.ts";
import { type Folders, Identity } from "./identity.ts";
import { Link } from "./link.ts";
import { Counters } from "./metrics.ts";
import { Shaper } from "./shaping.ts";
import { Upstream } from "./upstream.ts";
import { operatorCertificate, ReviewRouter } from "./webhook.ts";

/** How often the operator's certificate and the real token are read again. */
const CHECK_PERIOD = 1000;

export interface ProxyOptions extends Folders, ConnectionOptions {
  readonly virtualApp: string;
  readonly podUid: string;
  readonly certDir?: string;
  readonly shareToken?: boolean;
  readonly port: number;
  readonly webhookAddr: ListenAddress;
  readonly healthAddr: ListenAddress;
}

export async function runProxy(options: ProxyOptions, env: Environment, stop: AbortSignal): Promise<void> {
  const host: Host = { clock: systemClock, random: Math.random, log: jsonLogger("info") };
  const { clock, log } = host;
  const connection = await findConnection(options, env, clock);
  const home = { app: options.virtualApp, namespace: connection.namespace };
  const http = new HttpTransport(connection, `ctrlmesh-proxy/trimtab-${VERSION}`);
  const [upstream, shaper, metrics] = [new Upstream(connection), new Shaper(clock), new Metrics()];
  const counters = new Counters(metrics);
  const running = childController(stop);
  const listeners: Listening[] = [];
  let router: ReviewRouter | undefined;
  let unready: string | undefined = `the routes of VirtualApp ${home.app} do not list this pod yet`;
  try {
    listeners.push(
      await listen(
        healthServer(() => unready, metrics),
        options.healthAddr,
      ),
    );
    const identity = await Identity.load(options, clock.now());
    const link = new Link(
      new Client(http, clock),
      host,
      {
        ...home,
        podUid: options.podUid,
        restarted: identity.restarted,
        onTable: ({ policies }, subset) => shaper.configure(policies, subset),
      },
      running.signal,
    );
    const shard = await link.join();
    const around = { host, home, shard, shaper, upstream, identity, counters };
    const api = await listen(gateway(around), { host: "127.0.0.1", port: options.port });
    listeners.push(api);
    router = options.certDir ? new ReviewRouter(around) : undefined;
    const reviews = router && (await listen(router.server, options.webhookAddr));
    if (reviews) listeners.push(reviews);
    await identity.publish(home.namespace);
    async function reloadCredentials(): Promise<void> {
      counters.applied(shard.state.applied);
      if (options.shareToken) await identity.giveRealToken(connection);
      // An operator may write its certificate only after it has started, so readiness cannot wait for it.
      const keys = options.certDir ? await operatorCertificate(options.certDir) : undefined;
      if (keys) router?.present(keys);
      if (reviews && router?.fingerprint) link.offerWebhook({ port: reviews.port, fingerprint: router.fingerprint });
    }
    await reloadCredentials();
    unready = undefined;
    log.info(
      { subset: shard.subset, port: api.port, webhookPort: reviews?.port, healthPort: listeners[0]?.port },
      "ready",
    );
    while (!stop.aborted) {
      await sleep(clock, CHECK_PERIOD, stop);
      await reloadCredentials().catch((error: unknown) =>
        log.warn({ error: messageOf(error) }, "cannot read credentials"),
      );
    }
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    unready = "shutting down";
    await Promise.all(listeners.map((listener) => listener.close()));
    running.abort();
    upstream.close();
    await Promise.all([http.close(), router?.close()]);
  }
}
