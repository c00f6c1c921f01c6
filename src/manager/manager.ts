import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { enabledGates } from "../api/gates.ts";
import { childController } from "../kube/abort.ts";
import { Client } from "../kube/client.ts";
import { backoff, sleep, systemClock } from "../kube/clock.ts";
import { type Environment, findConnection } from "../kube/connection.ts";
import { discoverServer } from "../kube/discovery.ts";
import { hasCode, messageOf } from "../kube/errors.ts";
import { HttpTransport } from "../kube/http.ts";
import { withRate } from "../kube/limits.ts";
import { VERSION } from "../kube/version.ts";
import { Cache } from "../runtime/cache.ts";
import { certificateInFolder } from "../runtime/certificates.ts";
import type { Feature } from "../runtime/feature.ts";
import type { Host } from "../runtime/host.ts";
import { type Listening, listen } from "../runtime/listen.ts";
import { jsonLogger } from "../runtime/log.ts";
import { Metrics } from "../runtime/metrics.ts";
import { healthServer, metricsServer } from "../runtime/probes.ts";
import { webhookServer } from "../runtime/webhook-server.ts";
import { NAMES } from "./names.ts";
import { bareHost, type ManagerOptions } from "./options.ts";
import { install, publish } from "./publish.ts";
import { replicaOf } from "./replica.ts";
import type { Endpoint } from "./webhook-manifests.ts";

const START_UP_LIMIT = 60_000;

/** Retries a step of start-up for a while: the API server may be restarting, or the install still under way. */
async function persist<T>(step: string, work: () => Promise<T>, { clock, log }: Host, signal: AbortSignal): Promise<T> {
  const deadline = clock.elapsed() + START_UP_LIMIT;
  for (let attempt = 0; ; attempt++) {
    try {
      return await work();
    } catch (cause) {
      if (signal.aborted || clock.elapsed() > deadline || hasCode(cause, 401))
        throw new Error(`cannot ${step}`, { cause });
      log.warn({ step, error: messageOf(cause) }, "start-up is held up");
      await sleep(clock, backoff(attempt, 100, 5000), signal);
    }
  }
}

/** Runs one replica of the manager until the signal aborts, then shuts down cleanly. */
export async function runManager(
  features: readonly Feature[],
  options: ManagerOptions,
  env: Environment,
  stop: AbortSignal,
): Promise<void> {
  const host: Host = { clock: systemClock, random: Math.random, log: jsonLogger(options.logLevel) };
  const { clock, log } = host;
  const { gates, flags, namespace, webhookUrl, rateLimit } = options;
  const http = new HttpTransport(
    await findConnection(options.connection, env, clock),
    `kruise-manager/trimtab-${VERSION}`,
  );
  const client = new Client(rateLimit ? withRate(http, clock, rateLimit.perSecond, rateLimit.burst) : http, clock);
  const metrics = new Metrics();
  // Outlives `stop`, so that reviews in flight can still read.
  const serving = childController();
  const listeners: Listening[] = [];
  let unready: string | undefined = "starting";
  log.info({ version: VERSION, gates: enabledGates(gates) }, "starting");
  try {
    if (options.healthAddress)
      listeners.push(
        await listen(
          healthServer(() => unready),
          options.healthAddress,
        ),
      );
    if (options.metricsAddress) listeners.push(await listen(metricsServer(metrics), options.metricsAddress));
    const starting = client.until(stop);
    const server = await persist("reach the API server", () => discoverServer(starting), host, stop);
    const cache = new Cache(client, host, serving.signal, options.watchNamespace);
    const runtime = { host, client, cache, metrics, settings: { gates, flags, server } };
    const replica = replicaOf(features, runtime, { namespace, signal: serving.signal });

    const hosts = webhookUrl ? [bareHost(webhookUrl)] : [`${NAMES.service}.${namespace}.svc`];
    const certificate = await certificateInFolder(options.certificateFolder, hosts, clock.now());
    const webhooks = await listen(
      webhookServer(replica.routes, certificate.serving, host, metrics),
      options.webhookAddress,
    );
    listeners.unshift(webhooks);
    const ca = certificate.authority.cert;
    const endpoint: Endpoint = webhookUrl
      ? { url: `https://${webhookUrl.hostname}:${webhookUrl.port || webhooks.port}`, ca }
      : { namespace, ca };
    if (options.install) await persist("install", () => install(starting, features, namespace, endpoint), host, stop);
    await persist("publish the webhook certificate", () => publish(starting, features, endpoint), host, stop);
    await replica.prepare(stop);

    unready = undefined;
    log.info({ webhookPort: webhooks.port, kubernetes: `1.${server.minor}` }, "ready");
    const election = options.election && { ...options.election, identity: `${hostname()}_${randomUUID()}` };
    await replica.run(election, stop);
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    unready = "shutting down";
    for (const listener of listeners) await listener.close();
    serving.abort();
    await http.close();
  }
  log.info({}, "stopped");
}
