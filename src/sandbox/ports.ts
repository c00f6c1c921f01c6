import { randomInt } from "node:crypto";
import { createServer } from "node:http";
import { listen } from "../runtime/http/listen.ts";

/** A free loopback port from below the ephemeral range, where no outgoing connection can take it before it is used. */
export async function freePort(taken: readonly number[] = []): Promise<number> {
  for (let tries = 0; tries < 200; tries++) {
    const port = randomInt(12_000, 30_000);
    const probe = taken.includes(port)
      ? undefined
      : await listen(createServer(), { host: "127.0.0.1", port }).catch(() => undefined);
    if (!probe) continue;
    await probe.close();
    return port;
  }
  throw new Error("cannot find a free port on 127.0.0.1");
}
