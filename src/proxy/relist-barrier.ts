/**
 * Keeps an operator from writing to a namespace that it has just gained. Its caches list again one by one, and with
 * owners in one cache but no pods yet in another, it would create every pod a second time.
 */
import type { Clock } from "#kube/time";

/** For the operator to take in its last list, and for writes that it decided on earlier to be refused. */
const SETTLE = 3000;
/** A watch that has not come back by then did not belong to an informer. Go's clients back off for 60 s at most. */
const LIMIT = 90_000;

export class RelistBarrier {
  private readonly gained = new Set<string | undefined>();
  /** How many watches of each query were ended and have not come back. */
  private readonly owed = new Map<string, number>();
  /** When each query's watch last broke off, oldest first. Its client may be backing off, and must still list again. */
  private readonly away = new Map<string, number>();
  private settledAt = 0;
  private deadline = 0;

  constructor(private readonly clock: Pick<Clock, "elapsed">) {}

  begin(namespaces: readonly (string | undefined)[]): void {
    const now = this.clock.elapsed();
    if (!this.isRecent) this.owed.clear();
    if (this.isOver()) this.gained.clear();
    for (const namespace of namespaces) this.gained.add(namespace);
    [this.settledAt, this.deadline] = [now + SETTLE, now + LIMIT];
    for (const [query, since] of this.away) if (now < since + LIMIT) this.watchEnded(query, false);
  }

  /** Whether clients may still come with what they had before the last gain. */
  get isRecent(): boolean {
    return this.clock.elapsed() < this.deadline;
  }

  /** A watch has ended, or failed to start, for another reason than a gain. */
  watchLeft(query: string): void {
    const now = this.clock.elapsed();
    this.away.delete(query);
    for (const [old, since] of this.away) {
      if (now < since + LIMIT) break;
      this.away.delete(old);
    }
    this.away.set(query, now);
  }

  /** Notes a watch that a gain ended. One that had not come back from an earlier gain may be counted already. */
  watchEnded(query: string, wasBack: boolean): void {
    const count = this.owed.get(query) ?? 0;
    if (this.isRecent) this.owed.set(query, wasBack ? count + 1 : Math.max(count, 1));
  }

  /** The client has everything up to the watch's start. */
  watchBack(query: string): void {
    this.away.delete(query);
    const count = this.owed.get(query);
    if (count === undefined) return;
    if (count > 1) this.owed.set(query, count - 1);
    else this.owed.delete(query);
    this.settledAt = this.clock.elapsed() + SETTLE;
  }

  bars(namespace: string | undefined): boolean {
    return this.gained.has(namespace) && !this.isOver();
  }

  private isOver(): boolean {
    return !this.isRecent || (this.owed.size === 0 && this.clock.elapsed() >= this.settledAt);
  }
}
