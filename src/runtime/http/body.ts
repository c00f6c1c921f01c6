import type { IncomingMessage } from "node:http";

/**
 * The whole body, or undefined as soon as it is known to be over the limit. The rest is discarded until the server's
 * `requestTimeout`. A refusal must not close the connection: unread bytes reset it, and the client can lose the reply.
 */
export function bodyWithin(message: IncomingMessage, limit: number): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    if (message.destroyed) return reject(new Error("the connection closed before the body was read"));
    if (Number(message.headers["content-length"]) > limit) return resolve(undefined);
    const chunks: Buffer[] = [];
    let size = 0;
    message.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) chunks.push(chunk);
      else {
        chunks.length = 0;
        resolve(undefined);
      }
    });
    message.on("end", () => resolve(Buffer.concat(chunks))).on("error", reject);
  });
}
