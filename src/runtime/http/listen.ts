import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";

export interface ListenAddress {
  /** Every interface when absent. */
  readonly host?: string;
  readonly port: number;
}

const DRAIN_LIMIT = 5000;

/** Reads `:8080`, `127.0.0.1:8080` or `[::1]:8080`. */
export function parseListenAddress(text: string): ListenAddress | undefined {
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([^:]*)):(\d{1,5})$/.exec(text) ?? [];
  return port !== undefined && Number(port) < 65_536
    ? { host: bracketed ?? (plain || undefined), port: Number(port) }
    : undefined;
}

export interface Listening {
  readonly port: number;
  /** Keeps serving, but ends each connection with its next reply, so that clients move to another replica. */
  retire(): void;
  /** Lets requests in flight finish, for a few seconds at most. */
  close(): Promise<void>;
}

export async function listen(server: Server, { host, port }: ListenAddress): Promise<Listening> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    throw new Error(`cannot listen on ${host ?? ""}:${port}`, { cause });
  }
  return {
    port: (server.address() as AddressInfo).port,
    retire() {
      server.prependListener("request", (_, response) => response.setHeader("connection", "close"));
    },
    async close() {
      const idle = setInterval(() => server.closeIdleConnections(), 50);
      const limit = setTimeout(() => server.closeAllConnections(), DRAIN_LIMIT);
      await new Promise((resolve) => server.close(resolve));
      clearInterval(idle);
      clearTimeout(limit);
    },
  };
}
