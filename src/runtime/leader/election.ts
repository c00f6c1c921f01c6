import type { Client } from "#kube/client/client";
import type { Transport } from "#kube/client/transport";
import { hasCode, messageOf } from "#kube/errors";
import type { Lease, StringMap } from "#kube/objects";
import { LEASES } from "#kube/resource";
import { childController, sleep, withTimeout } from "#kube/time";
import type { Host } from "../context.ts";

/** Times are in milliseconds, with `retryPeriod` < `renewDeadline` < `leaseDuration`. */
export interface ElectionOptions {
  readonly namespace: string;
  readonly name: string;
  readonly identity: string;
  readonly leaseDuration: number;
  readonly renewDeadline: number;
  readonly retryPeriod: number;
  /** What the leader says of itself, on the Lease. */
  annotations?(this: void): StringMap;
  /** Called when the leader fails to renew. */
  onMissedRenewal?(this: void): void;
}

/** One unbroken stretch of leadership. */
export interface Term {
  readonly signal: AbortSignal;
  /** Checked against the clock, because a process that was frozen resumes before its timers have fired. */
  holds(): boolean;
  /** Milliseconds until another replica could take the lease, if it is not renewed. Absent with no election. */
  leaseLeft?(): number;
}

/** Refuses to send a write once the term is over, and has the server give up on one that a slow webhook holds too long. */
export function fenced(inner: Transport, term: Term): Transport {
  return {
    stream: (request, onLine, signal) => inner.stream(request, onLine, signal),
    send(request, signal) {
      if (request.method === "GET") return inner.send(request, signal);
      if (!term.holds()) return Promise.reject(new Error("this replica is no longer the leader"));
      const timeout = term.leaseLeft && `${Math.ceil(term.leaseLeft())}ms`;
      return inner.send({ ...request, query: { ...request.query, timeout } }, signal);
    },
  };
}

/** Lease times have microseconds. */
export function microTime(milliseconds: number): string {
  return new Date(milliseconds).toISOString().replace("Z", "000Z");
}

/** Contends for a Lease by the rules that every Kubernetes client follows. It never compares two machines' clocks. */
export class Election {
  /** The lease as last read or written, and when by our own clock it was first seen so. */
  private seen?: { readonly lease: Lease; readonly at: number };
  private term?: { readonly controller: AbortController; until: number; cancelExpiry?: () => void };

  constructor(
    private readonly client: Client,
    private readonly host: Host,
    private readonly options: ElectionOptions,
  ) {}

  /** Calls `onTerm` each time this replica becomes the leader. Resolves after the signal, with the lease released. */
  async run(onTerm: (term: Term) => void, signal: AbortSignal): Promise<void> {
    const { clock, log } = this.host;
    while (!signal.aborted) {
      const started = clock.elapsed();
      try {
        if (await withTimeout(clock, this.options.renewDeadline / 2, signal, (timed) => this.acquireOrRenew(timed)))
          this.extend(started, onTerm, signal);
        else this.endTerm();
      } catch (error) {
        if (this.term && !signal.aborted) this.options.onMissedRenewal?.();
        if (!hasCode(error, 409) && !signal.aborted) log.warn({ error: messageOf(error) }, "cannot reach the lease");
      }
      await sleep(clock, this.options.retryPeriod, signal);
    }
    const led = this.term !== undefined;
    this.endTerm();
    if (led) await this.release();
  }

  /** Takes or renews the lease. False if someone else holds it. */
  private async acquireOrRenew(signal: AbortSignal): Promise<boolean> {
    const client = this.client.until(signal);
    const { namespace, name, identity, leaseDuration } = this.options;
    const annotations = this.options.annotations?.();
    const { clock } = this.host;
    const lease = await client.get(LEASES, { namespace, name });
    if (lease && lease.metadata.resourceVersion !== this.seen?.lease.metadata.resourceVersion)
      this.seen = { lease, at: clock.elapsed() };
    // Go by the last Lease seen: if it was deleted, its holder may still be acting as the leader.
    const last = this.seen?.lease.spec;
    const ours = last?.holderIdentity === identity;
    const expired =
      clock.elapsed() >= (this.seen?.at ?? 0) + (last?.leaseDurationSeconds ?? leaseDuration / 1000) * 1000;
    if (last?.holderIdentity && !ours && !expired) return false;
    const now = microTime(clock.now());
    const spec = {
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(leaseDuration / 1000),
      renewTime: now,
      ...(!ours && { acquireTime: now, leaseTransitions: (last?.leaseTransitions ?? -1) + 1 }),
    };
    const written = lease
      ? await client.patch(LEASES, lease.metadata, {
          metadata: { resourceVersion: lease.metadata.resourceVersion, annotations },
          spec,
        })
      : await client.create(LEASES, { metadata: { namespace, name, annotations }, spec });
    this.seen = { lease: written, at: clock.elapsed() };
    return true;
  }

  /** `renewedAt` is from before the request was sent, so the term ends before anyone else may take the lease. */
  private extend(renewedAt: number, onTerm: (term: Term) => void, signal: AbortSignal): void {
    const { clock, log } = this.host;
    const until = renewedAt + this.options.renewDeadline;
    if (this.term && clock.elapsed() >= this.term.until) this.endTerm();
    if (clock.elapsed() >= until) return;
    const begins = !this.term;
    const term = this.term ?? { controller: childController(signal), until };
    this.term = term;
    term.until = until;
    term.cancelExpiry?.();
    term.cancelExpiry = clock.after(until - clock.elapsed(), () => this.endTerm());
    if (!begins) return;
    log.info({ identity: this.options.identity }, "became the leader");
    onTerm({
      signal: term.controller.signal,
      holds: () => !term.controller.signal.aborted && clock.elapsed() < term.until,
      leaseLeft: () => term.until - this.options.renewDeadline + this.options.leaseDuration - clock.elapsed(),
    });
  }

  private endTerm(): void {
    if (!this.term) return;
    this.term.cancelExpiry?.();
    this.term.controller.abort();
    this.term = undefined;
    this.host.log.info({ identity: this.options.identity }, "stopped leading");
  }

  /** Lets the next leader start at once instead of waiting the lease out. */
  private async release(): Promise<void> {
    const { namespace, name, identity, retryPeriod } = this.options;
    await withTimeout(this.host.clock, retryPeriod, undefined, async (signal) => {
      const client = this.client.until(signal);
      const lease = await client.get(LEASES, { namespace, name });
      if (lease?.spec?.holderIdentity !== identity) return;
      const { resourceVersion } = lease.metadata;
      await client.patch(LEASES, lease.metadata, { metadata: { resourceVersion }, spec: { holderIdentity: "" } });
    }).catch((error: unknown) => this.host.log.warn({ error: messageOf(error) }, "cannot release the lease"));
  }
}
