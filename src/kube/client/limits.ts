import { type Clock, sleep } from "../time.ts";
import type { Transport } from "./transport.ts";

/** Runs `work` on the items, at most `limit` at once, in order. */
export async function forEachLimited<T>(
  items: readonly T[],
  limit: number,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const remaining = items.values();
  async function worker(): Promise<void> {
    for (const item of remaining) await work(item);
  }
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, worker));
}

/** At most `limit` requests in flight. Watches are not counted. */
export function withConcurrency(inner: Transport, limit: number): Transport {
  const waiting: (() => void)[] = [];
  let free = limit;
  return {
    stream: (request, onLine, signal) => inner.stream(request, onLine, signal),
    async send(request, signal) {
      if (free > 0) free--;
      else await new Promise<void>((resolve) => waiting.push(resolve));
      try {
        return await inner.send(request, signal);
      } finally {
        const next = waiting.shift();
        if (next) next();
        else free++;
      }
    },
  };
}

export class TokenBucket {
  private tokens: number;
  private filledAt: number;

  constructor(
    private readonly clock: Clock,
    private readonly perSecond: number,
    private readonly burst: number,
  ) {
    this.tokens = burst;
    this.filledAt = clock.elapsed();
  }

  /** The milliseconds until there is a token. */
  wait(): number {
    const now = this.clock.elapsed();
    this.tokens = Math.min(this.burst, this.tokens + ((now - this.filledAt) * this.perSecond) / 1000);
    this.filledAt = now;
    return this.tokens < 1 ? Math.ceil(((1 - this.tokens) * 1000) / this.perSecond) : 0;
  }

  /** Takes a token and returns 0, or returns the wait. */
  take(): number {
    const wait = this.wait();
    if (wait === 0) this.tokens--;
    return wait;
  }
}

export function withRate(inner: Transport, clock: Clock, perSecond: number, burst: number): Transport {
  const bucket = new TokenBucket(clock, perSecond, burst);
  return {
    stream: (request, onLine, signal) => inner.stream(request, onLine, signal),
    async send(request, signal) {
      for (let wait = bucket.take(); wait > 0 && !signal?.aborted; wait = bucket.take())
        await sleep(clock, wait, signal);
      return inner.send(request, signal);
    },
  };
}
