import type { Clock } from "#kube/time";

/** When a key is to be worked on next, in milliseconds from the end of this run. */
export interface Requeue {
  /** Run again after this long, even if nothing adds the key. */
  readonly again?: number;
  /** However often the key is added, let it rest this long. A burst of events then costs one run. */
  readonly rest?: number;
}

interface Slot {
  state: "idle" | "queued" | "busy";
  /** Added while it was running or resting. */
  dirty: boolean;
  cancelTimer?: () => void;
}

/** Runs keys in order of arrival, a few at once, and never one key twice at once. `work` must not reject. */
export class WorkQueue {
  private readonly slots = new Map<string, Slot>();
  private readonly ready = new Set<string>();
  private running = 0;
  private pumping = false;

  constructor(
    private readonly clock: Clock,
    private readonly workers: number,
    private readonly work: (key: string) => Promise<Requeue>,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => {
      for (const slot of this.slots.values()) slot.cancelTimer?.();
    });
  }

  get depth(): number {
    return this.ready.size;
  }

  add(key: string): void {
    if (this.signal.aborted) return;
    const slot = this.slots.get(key) ?? { state: "idle", dirty: false };
    this.slots.set(key, slot);
    if (slot.state === "busy") slot.dirty = true;
    if (slot.state !== "idle") return;
    slot.cancelTimer?.();
    slot.state = "queued";
    this.ready.add(key);
    this.schedule();
  }

  /** Work starts on a fresh turn of the event loop, so a long queue cannot starve admission or the lease. */
  private schedule(): void {
    if (this.pumping || this.ready.size === 0 || this.running >= this.workers) return;
    this.pumping = true;
    this.clock.after(0, () => {
      this.pumping = false;
      for (const key of this.ready) {
        if (this.running >= this.workers || this.signal.aborted) break;
        void this.run(key);
      }
    });
  }

  private async run(key: string): Promise<void> {
    const slot: Slot = { state: "busy", dirty: false };
    this.ready.delete(key);
    this.slots.set(key, slot);
    this.running++;
    const { again, rest = 0 } = await this.work(key);
    this.running--;
    if (this.signal.aborted) return;
    const release = (): void => {
      slot.state = "idle";
      if (slot.dirty || (again !== undefined && again <= rest)) this.add(key);
      else if (again === undefined) this.slots.delete(key);
      else slot.cancelTimer = this.clock.after(again - rest, () => this.add(key));
    };
    if (rest > 0) slot.cancelTimer = this.clock.after(rest, release);
    else release();
    this.schedule();
  }
}
