import type { Client } from "#kube/client/client";
import { hasCode, messageOf } from "#kube/errors";
import { type KubeObject, keyOf, versionOf } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import type { Resource } from "#kube/resource";
import { backoff, childController, sleep } from "#kube/time";
import { CacheView, contextOf, type Runtime } from "../../cache/cache-view.ts";
import type { Context } from "../../context.ts";
import { Missing } from "../../view.ts";
import { type Reservation, type ReservationResult, reversal, tooManyRequests } from "./reservation.ts";

/** How long a request may wait for its reservations to be stored. */
export const RESERVATION_TIMEOUT = 5000;
const UNDO_TIMEOUT = 20_000;
const MOST_IN_ONE_WRITE = 128;
const LONG_GAP_CHANCE = 1 / 6;
const LONGEST_REST = 500;
/** For how long, and how often, a reservation with a tentative result is decided again. */
const PATIENCE = { longest: 2000, every: 40 };
const SLOW_SERVER = "the API server is slow to answer";

export type BatcherOptions = Pick<Runtime, "host" | "client" | "cache" | "settings">;
type WithStatus = KubeObject & { readonly status?: object };

interface Waiter {
  readonly reservation: Reservation;
  /** False to learn the result and store nothing. */
  readonly record: boolean;
  readonly patientUntil: number;
  /** Its last result was tentative, and was set aside. */
  deferred?: boolean;
  /** Its result in the last write that was sent, which may have been stored. */
  sent?: ReservationResult;
  settle(result: ReservationResult): void;
}

/** A reservation that throws is refused alone, and the others in its write go on. */
export function decideReservation(reservation: Reservation, object: KubeObject, context: Context): ReservationResult {
  try {
    return reservation.decide(object, context);
  } catch (error) {
    if (error instanceof Missing) throw error;
    const message = `cannot consult ${reservation.source.resource.kind} ${reservation.address.name}: ${messageOf(error)}`;
    return { refusal: { code: 500, reason: "InternalError", message } };
  }
}

/** The reservations that wait for one object. Those that arrive during a write share the next one. */
export class ReservationBatcher {
  private readonly waiting = new Set<Waiter>();
  private running = false;
  /** Aborted when a reservation arrives, to end a pause that began with none waiting. */
  private arrival?: AbortController;
  /** The reply to our last write, which the watch may not have delivered. */
  private written?: WithStatus;
  /** Why the last round failed, if it did. */
  private trouble?: string;
  private roundStartedAt?: number;

  constructor(
    private readonly target: Pick<Reservation, "source" | "address">,
    private readonly options: BatcherOptions,
    private readonly onIdle: () => void,
  ) {}

  submit(reservation: Reservation, record: boolean, deadline: number): Promise<ReservationResult> {
    const { clock } = this.options.host;
    return new Promise((resolve) => {
      const settle = (result: ReservationResult): void => {
        cancel();
        this.waiting.delete(waiter);
        resolve(result);
      };
      const waiter: Waiter = { reservation, record, patientUntil: clock.elapsed() + PATIENCE.longest, settle };
      const allowed = deadline - clock.elapsed();
      const cancel = clock.after(allowed, () => {
        const message = `cannot record this in ${reservation.source.resource.kind} ${reservation.address.name} in time: ${this.causeOfTimeout(allowed)}`;
        settle({ refusal: tooManyRequests(message, 1) });
        if (reservation.solitary && waiter.sent)
          void this.submit(reversal(reservation, waiter.sent), true, clock.elapsed() + UNDO_TIMEOUT);
      });
      this.waiting.add(waiter);
      this.arrival?.abort();
      if (!this.running) void this.drain();
    });
  }

  /** A round that is still unanswered and took most of the wait is to blame, whatever failed before it. */
  private causeOfTimeout(waited: number): string {
    const now = this.options.host.clock.elapsed();
    const unanswered = now - (this.roundStartedAt ?? now);
    return unanswered > waited / 2 ? SLOW_SERVER : (this.trouble ?? SLOW_SERVER);
  }

  private async drain(): Promise<void> {
    const { clock, random } = this.options.host;
    this.running = true;
    for (let failures = 0; this.waiting.size > 0; ) {
      const started = clock.elapsed();
      const limit = childController();
      const cancel = clock.after(RESERVATION_TIMEOUT, () => limit.abort());
      let rest = 0;
      this.roundStartedAt = started;
      try {
        await this.round(this.options.client.until(limit.signal), failures > 0);
        failures = 0;
        this.trouble = undefined;
        // Pause between writes, or another replica, which must read before each write, could lose every conflict.
        rest = (clock.elapsed() - started) * (random() < LONG_GAP_CHANCE ? 3 : random() / 2);
      } catch (error) {
        const conflict = hasCode(error, 409);
        if (conflict) this.trouble = "others keep changing it";
        else this.trouble = limit.signal.aborted ? SLOW_SERVER : messageOf(error);
        // After a first conflict, let the other writer go on. After repeated ones, retry at once so as not to starve.
        const givingWay = failures === 0 ? clock.elapsed() - started : 0;
        rest = random() * (conflict ? givingWay : backoff(failures, 20, 500));
        failures++;
      }
      cancel();
      this.roundStartedAt = undefined;
      // With none waiting, other replicas have their turn anyway, so a new arrival may cut the pause short.
      this.arrival = this.waiting.size === 0 ? childController() : undefined;
      if (this.waiting.size > 0 && [...this.waiting].every(({ deferred }) => deferred))
        rest = Math.max(rest, PATIENCE.every);
      await sleep(clock, Math.min(rest, LONGEST_REST), this.arrival?.signal);
    }
    this.onIdle();
  }

  private async round(client: Client, mustRead: boolean): Promise<void> {
    const { source, address } = this.target;
    const cached = this.options.cache.informer(source).store.get(keyOf(address));
    const known = this.written && (!cached || versionOf(this.written) > versionOf(cached)) ? this.written : cached;
    // Try the cached copy first. A successful write proves that it was current; a refusal needs a live read.
    if (!mustRead && known && (await this.attempt(client, this.batch(), known, false))) return;
    const batch = this.batch();
    const live = await client.get(source.resource as Resource<WithStatus>, address);
    if (live) await this.attempt(client, batch, live, true);
    else for (const waiter of batch) waiter.settle({});
  }

  private batch(): Waiter[] {
    return [...this.waiting].slice(0, MOST_IN_ONE_WRITE);
  }

  private async attempt(client: Client, batch: readonly Waiter[], base: WithStatus, isLive: boolean): Promise<boolean> {
    const view = new CacheView(this.options.cache, client);
    const { status, results } = await view.decide(() => {
      const context = contextOf(this.options, view);
      view.ask(batch.flatMap(({ reservation }) => reservation.reads ?? []));
      let object = base;
      const decided = batch.map((waiter) => {
        // One that ran out of time during the reads has been refused, and must spend nothing.
        const result = this.waiting.has(waiter) ? decideReservation(waiter.reservation, object, context) : {};
        waiter.deferred = waiter.record && result.tentative && this.options.host.clock.elapsed() < waiter.patientUntil;
        if (waiter.deferred) return undefined;
        if (waiter.record && result.status && !result.refusal) object = { ...object, status: result.status };
        return result;
      });
      return { status: object.status, results: decided };
    });
    const change = mergeDiff(base.status, status);
    if (!change && !isLive) return false;
    if (change) {
      const { uid, resourceVersion } = base.metadata;
      const body = { metadata: { uid, resourceVersion }, status: change };
      const resource = this.target.source.resource as Resource<WithStatus>;
      for (const [i, waiter] of batch.entries()) if (waiter.record && results[i]?.undo) waiter.sent = results[i];
      this.written = await client.patch(resource, this.target.address, body, { subresource: "status" });
    }
    for (const [i, waiter] of batch.entries()) {
      const result = results[i];
      if (result) waiter.settle(result);
      // To the back of the line, so that it holds up no other.
      else if (this.waiting.delete(waiter)) this.waiting.add(waiter);
    }
    return true;
  }
}
