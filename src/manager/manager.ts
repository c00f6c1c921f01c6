import { enabledGates } from "../api/gates.ts";
import { childController } from "../kube/abort.ts";
import { apply } from "../kube/apply.ts";
import { Client } from "../kube/client.ts";
import { backoff, sleep, systemClock } from "../kube/clock.ts";
import { type Environment, findConnection } from "../kube/connection.ts";
import { discoverServer } from "../kube/discovery.ts";
import { hasCode, messageOf } from "../kube/errors.ts";
import { HttpTransport } from "../kube/http.ts";
import { withRate } from "../kube/limits.ts";
import { VERSION } from "../kube/version.ts";
import { Cache } from "../runtime/cache.ts";
import { expiryOf } from "../runtime/certificates.ts";
import type { ElectionOptions } from "../runtime/election.ts";
import type { Feature } from "../runtime/feature.ts";
import type { Host } from "../runtime/host.ts";
import { type Listening, listen } from "../runtime/listen.ts";
import { jsonLogger } from "../runtime/log.ts";
import { Metrics } from "../runtime/metrics.ts";
import { healthServer, metricsServer } from "../runtime/probes.ts";
import type { Route } from "../runtime/reviews.ts";
import { webhookServer } from "../runtime/webhook-server.ts";
import { keeperFor } from "./keeper.ts";
import type { ManagerOptions } from "./options.ts";
import { protectionLog } from "./protection-log.ts";
import { AGENT_NAMESPACE, namespaceManifest } from "./publish.ts";
import { publication } from "./published.ts";
import { replicaOf, runControllers } from "./replica.ts";
import { managerIdentity, rivalFinder } from "./rivals.ts";
import { leaseAnnotations, withinDivision } from "./shards.ts";
import { Standing } from "./standing.ts";

/**
 * How long readiness waits for admission's caches. On a cold start they may need conversion, and the API server sends
 * that only to a ready replica. A review that comes early waits for what it reads.
 */
const PREPARE_PATIENCE = 5000;

/** One run of the manager as a process: its sockets, its start-up and its shutdown. */
class Manager {
  private readonly metrics = new Metrics();
  /** Outlives `stop`, so that reviews in flight can still read. */
  private readonly serving = childController();
  private readonly probes: Listening[] = [];
  private readonly standing: Standing;
  private webhooks?: Listening;
  private ready = false;

  constructor(
    private readonly features: readonly Feature[],
    private readonly options: ManagerOptions,
    private readonly host: Host,
    private readonly client: Client,
    private readonly stop: AbortSignal,
  ) {
    // Often enough to see every holder of a Lease like ours.
    const period = (options.election?.leaseDuration ?? 15_000) / 3;
    this.standing = new Standing(rivalFinder(client.until(stop), host.clock, options), period, host, this.metrics);
  }

  async run(): Promise<void> {
    const { features, options, host, client, metrics, standing, stop } = this;
    const { gates, flags, namespace, healthAddress, metricsAddress } = options;
    if (healthAddress)
      this.probes.push(
        await listen(
          healthServer(() => this.unready()),
          healthAddress,
        ),
      );
    if (metricsAddress) this.probes.push(await listen(metricsServer(metrics), metricsAddress));
    const server = await this.persist("reach the API server", () => discoverServer(client.until(stop)));
    await this.persist("look for other managers", () => standing.look());
    await standing.untilWebhooksFree(stop);
    for (const manifest of options.install ? [namespaceManifest(namespace), AGENT_NAMESPACE] : [])
      await this.persist("install", () => apply(client.until(stop), manifest));

    const { signal } = this.serving;
    const cache = new Cache(client, host, signal, options.watchNamespace);
    const runtime = { host, client, cache, metrics, settings: { gates, flags, server, namespace } };
    const election = this.election();
    if (options.division.isShard) {
      this.ready = true;
      const run = (until: AbortSignal): Promise<void> => runControllers(features, runtime, election, until);
      return standing.serve({ run, tend: () => Promise.resolve(), tendPeriod: Infinity }, stop);
    }
    const replica = replicaOf(features, runtime, {
      namespace,
      signal,
      journal: protectionLog(runtime.settings.flags, runtime.host.log),
    });
    const tend = await this.serveWebhooks(replica.routes);
    const prepared = replica.prepare(stop);
    await Promise.race([prepared, sleep(host.clock, PREPARE_PATIENCE, signal)]);
    this.ready = true;
    await prepared;

    host.log.info({ webhookPort: this.webhooks?.port, kubernetes: `1.${server.minor}` }, "ready");
    const run = (until: AbortSignal): Promise<void> => replica.run(election, until);
    await standing.serve({ run, tend, tendPeriod: options.certificates.checkPeriod }, stop);
  }

  async close(): Promise<void> {
    this.webhooks?.retire();
    // The API server goes on calling this replica until it has heard that the pod is going.
    if (this.ready && this.stop.aborted) await sleep(this.host.clock, this.options.shutdownDelay);
    await this.webhooks?.close();
    for (const probe of this.probes) await probe.close();
    this.serving.abort();
  }

  private unready(): string | undefined {
    if (this.stop.aborted) return "shutting down";
    return this.ready ? undefined : (this.standing.rival?.reason ?? "starting");
  }

  private election(): ElectionOptions | undefined {
    const { election, division } = this.options;
    if (!election) return undefined;
    const missed = this.metrics
      .counter({
        name: "leader_election_slowpath_total",
        help: "Renewals of the Lease that failed.",
        labelNames: ["name"],
      })
      .labels(election.name);
    missed.inc(0);
    return {
      ...election,
      identity: managerIdentity(),
      annotations: division.isShard ? {} : { ...leaseAnnotations(division), ...publication(this.options) },
      onMissedRenewal: () => missed.inc(),
    };
  }

  /** Resolves, once the API server trusts the listener, with the function that keeps it so. */
  private async serveWebhooks(routes: ReadonlyMap<string, Route>): Promise<() => Promise<void>> {
    const { host, options, metrics } = this;
    const port = (): number => this.webhooks?.port ?? options.webhookAddress.port;
    const keeper = keeperFor(this.features, options, { client: this.client.until(this.stop), clock: host.clock, port });
    const expiry = metrics.gauge({
      name: "trimtab_webhook_certificate_expiry_timestamp_seconds",
      help: "When the certificate that this replica presents ends.",
    });
    let presented = await this.persist("load the webhook certificate", () => keeper.load());
    const server = webhookServer(routes, presented, host, metrics);
    this.webhooks = await listen(server, options.webhookAddress);
    async function tend(): Promise<void> {
      const loaded = await keeper.load();
      if (loaded.cert !== presented.cert) {
        server.setSecureContext(loaded);
        host.log.info({}, "serving a new certificate");
      }
      presented = loaded;
      expiry.set(expiryOf(loaded.cert) / 1000);
      await keeper.publish();
    }
    await this.persist("publish the webhook certificate", tend);
    return tend;
  }

  /** Retries a step of start-up for a while: the API server may be restarting, or the install still under way. */
  private async persist<T>(step: string, work: () => Promise<T>): Promise<T> {
    const { clock, log } = this.host;
    const deadline = clock.elapsed() + this.options.startUpLimit;
    for (let attempt = 0; ; attempt++) {
      try {
        return await work();
      } catch (cause) {
        if (this.stop.aborted || clock.elapsed() > deadline || hasCode(cause, 401))
          throw new Error(`cannot ${step}`, { cause });
        log.warn({ step, error: messageOf(cause) }, "start-up is held up");
        await sleep(clock, backoff(attempt, 100, 5000), this.stop);
      }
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
  const { rateLimit, inertFlags } = options;
  const http = new HttpTransport(
    await findConnection(options.connection, env, clock),
    `kruise-manager/trimtab-${VERSION}`,
  );
  const client = new Client(rateLimit ? withRate(http, clock, rateLimit.perSecond, rateLimit.burst) : http, clock);
  const manager = new Manager(withinDivision(features, options.division), options, host, client, stop);
  log.info({ version: VERSION, gates: enabledGates(options.gates) }, "starting");
  if (inertFlags.length > 0) log.info({ flags: inertFlags }, "these flags have no effect in Trimtab");
  try {
    await manager.run();
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    await manager.close();
    await http.close();
  }
  log.info({}, "stopped");
}
