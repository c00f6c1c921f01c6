import type { Client } from "#kube/client/client";
import { TokenBucket } from "#kube/client/limits";
import { messageOf } from "#kube/errors";
import { randomSuffix } from "#kube/hash";
import { type KubeObject, timestamp } from "#kube/objects";
import { apiVersionOf, EVENTS, type Resource } from "#kube/resource";
import type { Host } from "../context.ts";

/** An object with its kind. */
export interface Subject<T extends KubeObject = KubeObject> {
  readonly resource: Resource;
  readonly object: T;
}

const BURST = 25;
const REFILL_PER_SECOND = 1 / 30;
/** Events beyond the burst are summed up after this much quiet, and at the latest after `LONGEST_HOLD`. */
const QUIET = 2000;
const LONGEST_HOLD = 30_000;
const MOST_OBJECTS = 4096;
const MOST_UNSENT = 2048;
const SENDERS = 2;

export interface EventNote {
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
}

interface Limiter {
  readonly bucket: TokenBucket;
  readonly held: Map<string, { readonly component: string; readonly last: EventNote; readonly count: number }>;
  heldSince: number;
  cancelFlush?: () => void;
}

/** Writes Kubernetes events in the background. Losing one is acceptable; slowing a controller for one is not. */
export class EventRecorder {
  private readonly limiters = new Map<string, Limiter>();
  private readonly unsent: { readonly metadata: { readonly name: string; readonly namespace: string } }[] = [];
  private senders = 0;
  private sequence = 0;

  constructor(
    private readonly client: Client,
    private readonly host: Host,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => {
      for (const limiter of this.limiters.values()) limiter.cancelFlush?.();
    });
  }

  emit(component: string, subject: Subject, notice: EventNote): void {
    if (this.signal.aborted) return;
    const { clock } = this.host;
    const limiter = this.limiterOf(subject.object.metadata.uid);
    if (limiter.bucket.take() === 0) return this.enqueue(component, subject, notice, 1);
    if (limiter.held.size === 0) limiter.heldSince = clock.elapsed();
    limiter.held.set(notice.reason, {
      component,
      last: notice,
      count: (limiter.held.get(notice.reason)?.count ?? 0) + 1,
    });
    limiter.cancelFlush?.();
    limiter.cancelFlush = clock.after(Math.min(QUIET, limiter.heldSince + LONGEST_HOLD - clock.elapsed()), () => {
      for (const { component: from, last, count } of limiter.held.values()) {
        const message = count > 1 ? `(the last of ${count} similar events) ${last.message}` : last.message;
        this.enqueue(from, subject, { ...last, message }, count);
      }
      limiter.held.clear();
    });
  }

  private limiterOf(uid: string): Limiter {
    const limiter = this.limiters.get(uid) ?? {
      bucket: new TokenBucket(this.host.clock, REFILL_PER_SECOND, BURST),
      held: new Map(),
      heldSince: 0,
    };
    // Reinserting keeps the map in order of last use.
    this.limiters.delete(uid);
    this.limiters.set(uid, limiter);
    const [oldest] = this.limiters.keys();
    if (this.limiters.size > MOST_OBJECTS && oldest !== undefined) this.limiters.delete(oldest);
    return limiter;
  }

  private enqueue(component: string, { resource, object }: Subject, notice: EventNote, count: number): void {
    const { name, namespace, uid } = object.metadata;
    const now = this.host.clock.now();
    // Names sort in the order of emission, which is how kubectl lists events of one second.
    const serial = Math.floor(now).toString(16) + (this.sequence++ % 4096).toString(16).padStart(3, "0");
    const stem = name.slice(0, 200).replace(/[^a-z0-9]+$/, "");
    const event = {
      ...notice,
      metadata: { name: `${stem}.${serial}${randomSuffix(this.host.random, 3)}`, namespace: namespace ?? "default" },
      involvedObject: { apiVersion: apiVersionOf(resource), kind: resource.kind, name, namespace, uid },
      message: notice.message.slice(0, 1024),
      source: { component },
      firstTimestamp: timestamp(now),
      lastTimestamp: timestamp(now),
      count,
    };
    if (this.unsent.length < MOST_UNSENT || (notice.type === "Warning" && this.unsent.shift())) this.unsent.push(event);
    if (this.senders < SENDERS) void this.drain();
  }

  private async drain(): Promise<void> {
    this.senders++;
    for (let event = this.unsent.shift(); event && !this.signal.aborted; event = this.unsent.shift()) {
      await this.client
        .create(EVENTS, event)
        .catch((error: unknown) => this.host.log.debug({ error: messageOf(error) }, "event dropped"));
    }
    this.senders--;
  }
}
