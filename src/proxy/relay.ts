/** Replies to the proxy's clients. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import type { ApiError } from "#kube/errors";
import { endToEnd } from "./upstream.ts";

/** Passes a reply on as it is, at the client's pace. If either side breaks off, so does the other. */
export async function relay(message: IncomingMessage, response: ServerResponse): Promise<void> {
  response.writeHead(message.statusCode ?? 502, endToEnd(message.headers));
  if (message.headers["content-length"] === undefined) response.flushHeaders();
  await pipeline(message, response).catch(() => message.destroy());
}

export function sendStatus(response: ServerResponse, { code, status }: ApiError): void {
  if (response.headersSent) return void response.destroy();
  const wait = status.details?.retryAfterSeconds;
  response.writeHead(code, { "content-type": "application/json", ...(wait && { "retry-after": String(wait) }) });
  response.end(JSON.stringify(status));
}
