/** A simulated Prometheus. The sandbox's pods serve no requests, so it makes up the figures of a healthy service. */
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { untilAborted } from "#kube/time";
import { listen } from "#runtime/http/listen";

export const WINDOW_SECONDS = 3;
const REQUESTS_PER_POD = 400 * WINDOW_SECONDS;

export const QUERIES = {
  errors: 'http_requests_total{$pods, code=~"5.."}',
  requests: "http_requests_total{$pods}",
  latency: "histogram_quantile(0.99, sum by (le) (rate(http_request_seconds_bucket{$pods}[$window])))",
};

function around(middle: number, spread: number): number {
  return middle * (1 + spread * (2 * Math.random() - 1));
}

/** It knows only the queries above. */
function answer(query: string, seconds: number): number {
  if (query.includes("histogram_quantile")) return around(0.27 + 0.06 * Math.sin(seconds / 8), 0.1);
  const pods = /pod=~"([^"]*)"/.exec(query)?.[1]?.split("|").length ?? 0;
  const requests = pods * REQUESTS_PER_POD;
  return Math.round(query.includes("code=~") ? around(requests * 0.005, 0.06) : around(requests, 0.02));
}

/** Serves on loopback until the signal aborts, and resolves with its URL. */
export async function serveSimulatedMetrics(signal: AbortSignal): Promise<string> {
  const server = createServer((request, response) => {
    const reply = (body: string): void => {
      const form = new URLSearchParams(body);
      const time = Number(form.get("time"));
      const result = [{ metric: {}, value: [time, String(answer(form.get("query") ?? "", time))] }];
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ status: "success", data: { resultType: "vector", result } }));
    };
    text(request).then(reply, () => response.destroy());
  });
  const listening = await listen(server, { host: "127.0.0.1", port: 0 });
  void untilAborted(signal).then(() => listening.close());
  return `http://127.0.0.1:${listening.port}`;
}
