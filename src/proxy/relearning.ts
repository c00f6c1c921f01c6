/**
 * Keeps an operator from writing to a namespace that it has just gained. Its caches list again one by one, and with
 * owners in one cache but no pods yet in another, it would create every pod a second time.
 */
import type { Clock } from "../kube/clock.ts";

/** For the operator to take in its last list, and for writes that it decided on earlier to be refused. */
const SETTLE = 3000;
/** A watch that is not back by then was no cache's. Go's clients back off for 60 s at most. */
const LIMIT = 90_000;

export class Relearning {
  private readonly gained = new Set<string | undefined>();
  /** How many watches of each query were ended and have not come back. */
  private readonly owed = new Map<string, number>();
  private settledAt = 0;
  private deadline = 0;

  constructor(private readonly clock: Pick<Clock, "elapsed">) {}

  begin(namespaces: readonly (string | undefined)[]): void {
    const now = this.clock.elapsed();
    if (now >= this.deadline) this.owed.clear();
    if (this.isOver()) this.gained.clear();
    for (const namespace of namespaces) this.gained.add(namespace);
    [this.settledAt, this.deadline] = [now + SETTLE, now + LIMIT];
  }

  /** One that was not back yet may be owed already. */
  watchEnded(query: string, wasBack: boolean): void {
    const count = this.owed.get(query) ?? 0;
    if (this.clock.elapsed() < this.deadline) this.owed.set(query, wasBack ? count + 1 : Math.max(count, 1));
  }

  /** The client has everything up to the watch's start. */
  watchBack(query: string): void {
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
    const now = this.clock.elapsed();
    return now >= this.deadline || (this.owed.size === 0 && now >= this.settledAt);
  }
}
