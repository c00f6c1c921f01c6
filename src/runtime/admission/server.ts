import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import { messageOf } from "#kube/errors";
import { isObject, nestsDeeperThan, parseJson } from "#kube/json";
import type { KeyPair } from "../certificates/certificates.ts";
import type { Host } from "../context.ts";
import { bodyWithin } from "../http/body.ts";
import { type Metrics, metricSpec } from "../telemetry/metrics.ts";
import { CONVERSION_PATH, type Route, routeAt } from "./reviews.ts";

const MIB = 1024 * 1024;
/** An admission review holds two objects of at most 3 MiB. A conversion review can hold a whole list. */
const SIZE_LIMIT = { admission: 8 * MIB, conversion: 128 * MIB };
/** Conversion allows far more: one stored object past its limit would fail the list of its whole kind. */
const NESTING_LIMIT = { admission: 100, conversion: 1000 };

interface Reply {
  readonly code: number;
  readonly body: object;
}

function failure(code: number, message: string): Reply {
  return { code, body: { kind: "Status", apiVersion: "v1", status: "Failure", code, message } };
}

async function answer(request: IncomingMessage, path: string, route: Route): Promise<Reply> {
  if (request.method !== "POST") return failure(405, "a review must be sent with POST");
  const purpose = path === CONVERSION_PATH ? "conversion" : "admission";
  const [limit, deepest] = [SIZE_LIMIT[purpose], NESTING_LIMIT[purpose]];
  const body = await bodyWithin(request, limit);
  if (!body) return failure(413, `the review is larger than ${limit / MIB} MiB`);
  if (nestsDeeperThan(body, deepest)) return failure(400, `the review is nested more than ${deepest} levels deep`);
  const review = parseJson(body.toString());
  if (!isObject(review) || !isObject(review.request) || typeof review.request.uid !== "string") {
    return failure(400, "the body is not a JSON review with a request.uid");
  }
  const response = await route({ ...review.request, uid: review.request.uid });
  return { code: 200, body: { apiVersion: review.apiVersion, kind: review.kind, response } };
}

/** An HTTPS server for admission and conversion, not yet listening. */
export function webhookServer(
  routes: ReadonlyMap<string, Route>,
  keys: KeyPair,
  { clock, log }: Host,
  metrics: Metrics,
): Server {
  const requests = metrics.counter(
    metricSpec("controller_runtime_webhook_requests_total", "Reviews, by path and HTTP status.", ["webhook", "code"]),
  );
  const latency = metrics.histogram(
    metricSpec("controller_runtime_webhook_latency_seconds", "Time taken to answer a review.", ["webhook"]),
  );

  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const started = clock.elapsed();
    const { name: webhook, route } = routeAt(routes, request.url?.split("?")[0] ?? "");
    const { code, body } = route
      ? await answer(request, webhook, route).catch((error: unknown) => {
          log.warn({ webhook, error: messageOf(error) }, "review failed");
          return failure(400, messageOf(error));
        })
      : failure(404, "there is no webhook at this path");
    response.statusCode = code;
    response.setHeader("content-type", "application/json").end(JSON.stringify(body));
    if (!route) return;
    requests.inc({ webhook, code });
    latency.observe({ webhook }, (clock.elapsed() - started) / 1000);
  }

  // The API server keeps idle connections for 90 s. Closing one first would race with its next request.
  const options = { ...keys, keepAliveTimeout: 120_000, requestTimeout: 30_000, headersTimeout: 10_000, noDelay: true };
  return createServer(options, (request, response) => void handle(request, response));
}
