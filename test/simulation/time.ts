/** Virtual time and seeded chance: with these two, a run is a function of its seed. */
import { setImmediate as microtasksDone } from "node:timers/promises";

const EPOCH = Date.parse("2026-01-01T00:00:00Z");

export class VirtualClock {
  time = 0;
  /** Latest first, so that the next timer is popped from the end. */
  #timers = [];

  now = () => EPOCH + this.time;
  elapsed = () => this.time;

  after = (milliseconds, callback) => {
    const timer = { at: this.time + Math.max(Math.ceil(milliseconds), 0), callback };
    let [low, high] = [0, this.#timers.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#timers[middle].at > timer.at) low = middle + 1;
      else high = middle;
    }
    this.#timers.splice(low, 0, timer);
    return () => {
      timer.callback = undefined;
    };
  };

  sleep = (milliseconds) => new Promise((resolve) => this.after(milliseconds, resolve));

  /** Fires timers in order, letting every promise settle in between, until `done` holds. */
  async run(done) {
    let [instant, firings] = [-1, 0];
    for (await microtasksDone(); !done(); ) {
      const timer = this.#timers.pop();
      if (!timer) throw new Error("nothing is left to happen");
      if (!timer.callback) continue;
      [instant, firings] = [timer.at, timer.at === instant ? firings + 1 : 0];
      if (firings > 20_000) throw new Error("something spins without time passing");
      this.time = timer.at;
      timer.callback();
      await microtasksDone();
    }
  }
}

export function dice(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const random = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  /** A whole number, both ends included. */
  const between = (low, high) => low + Math.floor(random() * (high - low + 1));
  return {
    random,
    between,
    chance: (probability) => random() < probability,
    pick: (items) => items[between(0, items.length - 1)],
  };
}
