import { dirname } from "node:path";
import { enabledGates } from "#api/gates";
import { agentNamespace } from "#features/images/sources";
import { apply } from "#kube/client/apply";
import { Client } from "#kube/client/client";
import { discoverServer } from "#kube/client/discovery";
import { HttpTransport } from "#kube/client/http";
import { withRate } from "#kube/client/limits";
import type { Transport } from "#kube/client/transport";
import { type Environment, findConnection } from "#kube/config/connection";
import { hasCode, messageOf } from "#kube/errors";
import { backoff, childController, sleep, systemClock, untilAborted } from "#kube/time";
import { VERSION } from "#kube/version";
import type { Route } from "#runtime/admission/reviews";
import { webhookServer } from "#runtime/admission/server";
import { Cache } from "#runtime/cache/cache";
import type { Outbound } from "#runtime/calls/call";
import { httpOutbound } from "#runtime/calls/outbound";
import { expiryOf } from "#runtime/certificates/certificates";
import type { Host } from "#runtime/context";
import { type Feature, kindsIn } from "#runtime/feature";
import { type Listening, listen } from "#runtime/http/listen";
import type { ElectionOptions } from "#runtime/leader/election";
import { jsonLogger } from "#runtime/telemetry/log";
import { Metrics, metricSpec } from "#runtime/telemetry/metrics";
import { healthServer, metricsServer } from "#runtime/telemetry/servers";
import { WorkerThreads } from "#runtime/workers";
import { labelNamespace } from "../install/pod-security.ts";
import { AGENT_NAMESPACE, namespaceManifest } from "../install/publish.ts";
import { certRotatorFor } from "./cert-rotator.ts";
import { ConflictGuard } from "./conflict-guard.ts";
import { withOlderVersions } from "./older-versions.ts";
import type { ManagerOptions } from "./options.ts";
import { managerIdentity, otherManagerFinder } from "./other-managers.ts";
import { Denials, outagesOf } from "./outages.ts";
import { protectionLog } from "./protection-log.ts";
import { publication } from "./published.ts";
import { replicaOf, runControllers } from "./replica.ts";
import { leaseAnnotations, withinShard } from "./shards.ts";

/**
 * How long readiness waits for admission's caches. On a cold start they may need conversion, and the API server sends
 * that only to a ready replica. A review that comes early waits for what it reads.
 */
const PREPARE_TIMEOUT = 5000;

const OUTAGES = metricSpec("trimtab_outages", "Missing CRDs and denied permissions that turn a feature off.");

/** The programs that run in threads are beside the executable. */
type ProcessOptions = ManagerOptions & { readonly executable: string; readonly outbound?: Outbound };

/** One run of the manager as a process: its sockets, its start-up and its shutdown. */
class Manager {
  private readonly metrics = new Metrics();
  /** Outlives `stop`, so that reviews in flight can still read. */
  private readonly serving = childController();
  private readonly probes: Listening[] = [];
  private readonly conflictGuard: ConflictGuard;
  private readonly client: Client;
  private readonly cache: Cache;
  private readonly denials: Denials;
  private webhooks?: Listening;
  private ready = false;

  constructor(
    private readonly features: readonly Feature[],
    private readonly options: ProcessOptions,
    private readonly host: Host,
    transport: Transport,
    private readonly stop: AbortSignal,
  ) {
    this.denials = new Denials(host.clock);
    const reaching = options.admissionOnly ? withOlderVersions(transport, kindsIn(features)) : transport;
    this.client = new Client(this.denials.observing(reaching), host.clock);
    this.cache = new Cache(this.client, host, this.serving.signal, options.watchNamespace, options.flags);
    // Often enough to see every holder of a Lease like ours.
    const period = (options.election?.leaseDuration ?? 15_000) / 3;
    this.conflictGuard = new ConflictGuard(
      // With no controller and nothing to publish, it can be in no other manager's way.
      options.admissionOnly
        ? () => Promise.resolve(undefined)
        : otherManagerFinder(this.client.until(stop), host.clock, options),
      period,
      host,
      this.metrics,
    );
  }

  async run(): Promise<void> {
    const { features, options, host, client, cache, metrics, conflictGuard, stop } = this;
    const { gates, flags, namespace, healthAddress, metricsAddress } = options;
    const health = healthServer(
      () => this.unready(),
      undefined,
      () => this.outages(),
    );
    metrics.sampled(OUTAGES, () => this.outages().length);
    if (healthAddress) this.probes.push(await listen(health, healthAddress));
    if (metricsAddress) this.probes.push(await listen(metricsServer(metrics), metricsAddress));
    const server = await this.persist("reach the API server", () => discoverServer(client.until(stop)));
    if (options.labelNamespace) await labelNamespace(client.until(stop), namespace, host.log);
    await this.persist("look for other managers", () => conflictGuard.look());
    await conflictGuard.untilWebhooksFree(stop);
    const agents = { ...AGENT_NAMESPACE, metadata: { name: agentNamespace(options) } };
    for (const manifest of options.install ? [namespaceManifest(namespace), agents] : [])
      await this.persist("install", () => apply(client.until(stop), manifest));

    const { signal } = this.serving;
    const workers = new WorkerThreads(dirname(options.executable), host);
    const settings = { gates, flags, server, namespace, workers, watchNamespace: options.watchNamespace };
    const runtime = { host, client, cache, metrics, settings, outbound: options.outbound };
    const election = this.election();
    if (options.sharding.isShard) {
      this.ready = true;
      const run = (until: AbortSignal): Promise<void> => runControllers(features, runtime, election, until);
      return conflictGuard.serve({ run, rotateCertificate: () => Promise.resolve(), rotationPeriod: Infinity }, stop);
    }
    const replica = replicaOf(features, runtime, {
      namespace,
      signal,
      unscoped: options.admissionOnly,
      journal: protectionLog(runtime.settings.flags, runtime.host.log),
    });
    const rotateCertificate = await this.serveWebhooks(replica.routes);
    const prepared = replica.prepare(stop);
    await Promise.race([prepared, sleep(host.clock, PREPARE_TIMEOUT, signal)]);
    this.ready = true;
    await prepared;

    host.log.info({ webhookPort: this.webhooks?.port, kubernetes: `1.${server.minor}` }, "ready");
    const run = options.admissionOnly ? untilAborted : (until: AbortSignal) => replica.run(election, until);
    await conflictGuard.serve({ run, rotateCertificate, rotationPeriod: options.certificates.checkPeriod }, stop);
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
    return this.ready ? undefined : (this.conflictGuard.otherManager?.reason ?? "starting");
  }

  private outages(): string[] {
    return outagesOf(this.features, this.cache, this.denials);
  }

  private election(): ElectionOptions | undefined {
    const { election, sharding } = this.options;
    if (!election) return undefined;
    const missed = this.metrics
      .counter(metricSpec("leader_election_slowpath_total", "Renewals of the Lease that failed.", ["name"]))
      .labels(election.name);
    missed.inc(0);
    return {
      ...election,
      identity: managerIdentity(),
      annotations: () =>
        sharding.isShard ? {} : { ...leaseAnnotations(sharding), ...publication(this.options, this.outages()) },
      onMissedRenewal: () => missed.inc(),
    };
  }

  /** Resolves, once the API server trusts the listener, with the function that keeps it so. */
  private async serveWebhooks(routes: ReadonlyMap<string, Route>): Promise<() => Promise<void>> {
    const { host, options, metrics } = this;
    const port = (): number => this.webhooks?.port ?? options.webhookAddress.port;
    const rotator = certRotatorFor(this.features, options, {
      client: this.client.until(this.stop),
      clock: host.clock,
      port,
    });
    const expiry = metrics.gauge(
      metricSpec(
        "trimtab_webhook_certificate_expiry_timestamp_seconds",
        "When the certificate that this replica presents ends.",
      ),
    );
    let presented = await this.persist("load the webhook certificate", () => rotator.load());
    const server = webhookServer(routes, presented, host, metrics);
    this.webhooks = await listen(server, options.webhookAddress);
    async function rotateCertificate(): Promise<void> {
      const loaded = await rotator.load();
      if (loaded.cert !== presented.cert) {
        server.setSecureContext(loaded);
        host.log.info({}, "serving a new certificate");
      }
      presented = loaded;
      expiry.set(expiryOf(loaded.cert) / 1000);
      await rotator.publish();
    }
    await this.persist("publish the webhook certificate", rotateCertificate);
    return rotateCertificate;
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
  options: ProcessOptions,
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
  const transport = rateLimit ? withRate(http, clock, rateLimit.perSecond, rateLimit.burst) : http;
  const connected = { ...options, outbound: httpOutbound(env) };
  const manager = new Manager(withinShard(features, options.sharding), connected, host, transport, stop);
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
