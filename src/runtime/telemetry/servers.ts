import { createServer, type RequestListener, type Server } from "node:http";
import { collectDefaultMetrics } from "prom-client";
import type { Metrics } from "./metrics.ts";

function metricsListener({ registry }: Metrics): RequestListener {
  // The default of sampling the event loop every 10 ms would be most of an idle manager's work.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 500 });
  return (request, response) => {
    if (request.url?.split("?")[0] !== "/metrics") return void response.writeHead(404).end();
    registry.metrics().then(
      (text) => response.writeHead(200, { "content-type": registry.contentType }).end(text),
      () => response.writeHead(500).end(),
    );
  };
}

/**
 * `/healthz` answers while the process lives. `/readyz` fails, with the reason, while `unready` gives one.
 * Otherwise it lists the `outages`, which leave the process ready. With `metrics`, it serves those too.
 */
export function healthServer(
  unready: () => string | undefined,
  metrics?: Metrics,
  outages?: () => readonly string[],
): Server {
  const other: RequestListener = metrics ? metricsListener(metrics) : (_, response) => response.writeHead(404).end();
  return createServer((request, response) => {
    const path = request.url?.split("?")[0];
    const reason = path === "/readyz" ? unready() : undefined;
    const healthy = ["ok", ...((path === "/readyz" && outages?.()) || [])].join("\n");
    if (path !== "/healthz" && path !== "/readyz") other(request, response);
    else response.writeHead(reason ? 503 : 200, { "content-type": "text/plain" }).end(reason ?? healthy);
  });
}

export function metricsServer(metrics: Metrics): Server {
  return createServer(metricsListener(metrics));
}
