/** A connection can die in silence, as when a VPN drops. Its watches then look like those of a quiet cluster. */
import { childController } from "../time.ts";
import type { ApiRequest, ApiResponse, Transport } from "./transport.ts";

type Pool = Transport & { close(): Promise<void> };

export class ReconnectingTransport implements Transport {
  private pool: Pool;
  private readonly retired: Pool[] = [];
  private readonly streams = new Set<AbortController>();

  constructor(private readonly newPool: () => Pool) {
    this.pool = newPool();
  }

  send(request: ApiRequest, signal?: AbortSignal): Promise<ApiResponse> {
    return this.pool.send(request, signal);
  }

  async stream(request: ApiRequest, onLine: (line: unknown) => void, signal: AbortSignal): Promise<void> {
    const own = childController(signal);
    this.streams.add(own);
    try {
      await this.pool.stream(request, onLine, own.signal);
    } finally {
      this.streams.delete(own);
      own.abort();
    }
  }

  /** Fails every watch, so that it resumes on a new socket. Other requests that are in flight go on. */
  reconnect(): void {
    this.retired.push(this.pool);
    this.pool = this.newPool();
    for (const stream of this.streams) stream.abort(new Error("the watches are reconnecting"));
  }

  async close(): Promise<void> {
    await Promise.all([this.pool, ...this.retired].map((pool) => pool.close()));
  }
}
