/** Reaches pods from the node, as the kubelet's probes do. */

import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { createConnection, isIPv6 } from "node:net";
import { type Clock, withTimeout } from "#kube/time";
import type { HttpGet, PodNetwork } from "#workload/agent/runtime";
import { checkHealth } from "./grpc-health.ts";

const MOST_REDIRECTS = 10;

function headersOf({ headers }: HttpGet): Record<string, string> {
  const given = new Map<string, string>();
  for (const { name, value } of headers) {
    const key = name.toLowerCase();
    given.set(key, given.has(key) ? `${given.get(key)}, ${value}` : value);
  }
  return { "user-agent": "kube-probe", accept: "*/*", ...Object.fromEntries(given) };
}

async function firstBytes(response: IncomingMessage, keep: number): Promise<Buffer> {
  let body = Buffer.alloc(0);
  for await (const chunk of response as AsyncIterable<Buffer>) {
    body = Buffer.concat([body, chunk]);
    if (body.length >= keep) break;
  }
  return body.subarray(0, keep);
}

async function fetchFromPod(request: HttpGet, signal: AbortSignal): ReturnType<PodNetwork["get"]> {
  const { secure, host, port, path, keep } = request;
  // The path is appended rather than resolved, so that no path can name another host.
  let url = new URL(
    `${secure ? "https" : "http"}://${isIPv6(host) ? `[${host}]` : host}:${port}/${path.replace(/^\//, "")}`,
  );
  const options = { headers: headersOf(request), signal, agent: false, rejectUnauthorized: false };
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const get = url.protocol === "https:" ? httpsGet : httpGet;
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      get(url, options, resolve).on("error", reject),
    );
    const { statusCode: code = 0, headers } = response;
    const next = code >= 300 && code < 400 && headers.location ? new URL(headers.location, url) : undefined;
    if (next?.hostname !== url.hostname) return { code, body: await firstBytes(response, keep) };
    response.destroy();
    url = next;
  }
  throw new Error(`stopped after ${MOST_REDIRECTS} redirects`);
}

export function podNetwork(clock: Clock, stop: AbortSignal): PodNetwork {
  const within = <T>(seconds: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    withTimeout(clock, seconds * 1000, stop, (signal) =>
      work(signal).catch((error: unknown) => {
        throw signal.aborted ? new Error(`no answer within ${seconds} s`) : error;
      }),
    );
  return {
    connect: ({ host, port, seconds }) =>
      within(seconds, async (signal) => {
        const socket = createConnection({ host, port });
        await once(socket, "connect", { signal }).finally(() => socket.destroy());
      }),
    get: (request) => within(request.seconds, (signal) => fetchFromPod(request, signal)),
    health: (request) => within(request.seconds, (signal) => checkHealth(request, signal)),
  };
}
