/** The node agent as a process: its sockets, its health and its shutdown. */
import { createServer, type Server } from "node:http";
import { enabledGates, type Gates } from "#api/gates";
import { Client } from "#kube/client/client";
import { HttpTransport } from "#kube/client/http";
import { withConcurrency, withRate } from "#kube/client/limits";
import { type ConnectionOptions, type Environment, findConnection } from "#kube/config/connection";
import { childController, sleep, systemClock } from "#kube/time";
import { VERSION } from "#kube/version";
import { Cache } from "#runtime/cache/cache";
import type { Host } from "#runtime/context";
import { type ListenAddress, listen } from "#runtime/http/listen";
import { EventRecorder } from "#runtime/telemetry/events";
import { jsonLogger, type LogLevel } from "#runtime/telemetry/log";
import { Metrics, metricSpec } from "#runtime/telemetry/metrics";
import { metricsServer } from "#runtime/telemetry/servers";
import { CriRuntime } from "./cri/runtime.ts";
import { Sockets } from "./cri/sockets.ts";
import { podNetwork } from "./network.ts";
import { nodeLogins, type PluginOptions } from "./node-logins.ts";
import { sourcesFor, startAgent } from "./parts.ts";

const CHECK_PERIOD = 2000;
const REQUESTS_AT_ONCE = 8;

export interface DaemonOptions extends ConnectionOptions, PluginOptions {
  readonly node: string;
  readonly gates: Gates;
  /** Where the runtime may be, in order of preference. */
  readonly sockets: readonly string[];
  readonly address?: ListenAddress;
  readonly pullsAtOnce?: number;
  readonly secretsNamespace?: string;
  readonly rateLimit?: { readonly perSecond: number; readonly burst: number };
  readonly logLevel: LogLevel;
}

/** Restarting the agent does not bring a runtime back, so liveness has a path of its own. */
function statusServer(metrics: Metrics, trouble: () => string | undefined): Server {
  const scrapes = metricsServer(metrics);
  return createServer((request, response) => {
    const path = request.url?.split("?")[0];
    if (path !== "/healthz" && path !== "/livez") return void scrapes.emit("request", request, response);
    const reason = path === "/healthz" ? trouble() : undefined;
    response.writeHead(reason ? 500 : 200, { "content-type": "text/plain" }).end(reason ?? "ok");
  });
}

async function watchRuntime(
  sockets: Sockets,
  { clock, log }: Host,
  metrics: Metrics,
  stop: AbortSignal,
): Promise<void> {
  const up = metrics.gauge(metricSpec("trimtab_daemon_runtime_up", "1 while the container runtime answers."));
  for (let wasUp = true; !stop.aborted; await sockets.check()) {
    const error = sockets.trouble();
    if (error && wasUp) log.error({ error }, "the container runtime is unreachable");
    if (!error && !wasUp) log.info({}, "the container runtime is back");
    wasUp = !error;
    up.set(Number(wasUp));
    await sleep(clock, CHECK_PERIOD, stop);
    if (stop.aborted) return;
  }
}

export async function runDaemon(options: DaemonOptions, env: Environment, stop: AbortSignal): Promise<void> {
  const host: Host = { clock: systemClock, random: Math.random, log: jsonLogger(options.logLevel) };
  const { clock, log } = host;
  const { node, gates, pullsAtOnce, secretsNamespace, rateLimit, address } = options;
  const life = childController(stop);
  const { signal } = life;
  const sockets = await Sockets.find(options.sockets, clock);
  const closers: { close(): Promise<void> | void }[] = [sockets];
  try {
    const http = new HttpTransport(await findConnection(options, env, clock), `kruise-daemon/trimtab-${VERSION}`);
    closers.push(http);
    const limited = rateLimit ? withRate(http, clock, rateLimit.perSecond, rateLimit.burst) : http;
    const client = new Client(withConcurrency(limited, REQUESTS_AT_ONCE), clock, signal);
    const metrics = new Metrics();
    let synced = false;
    const trouble = (): string | undefined => sockets.trouble() ?? (synced ? undefined : "the watches have not synced");
    if (address) closers.push(await listen(statusServer(metrics, trouble), address));
    log.info({ version: VERSION, node, gates: enabledGates(gates) }, "starting");
    const started = startAgent({
      ...{ node, gates, pullsAtOnce, secretsNamespace, host, client, metrics, signal },
      cache: new Cache(client, host, signal),
      sources: sourcesFor(node),
      events: new EventRecorder(client, host, signal),
      runtime: new CriRuntime(sockets),
      network: podNetwork(clock, signal),
      nodeLogins: await nodeLogins(options, env, host),
    });
    await Promise.all([started.then(() => (synced = true)), watchRuntime(sockets, host, metrics, signal)]);
  } finally {
    life.abort();
    for (const each of closers) await each.close();
  }
  log.info({}, "stopped");
}
