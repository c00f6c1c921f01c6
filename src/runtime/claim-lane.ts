import { childController } from "../kube/abort.ts";
import type { Client } from "../kube/client.ts";
import { backoff, sleep } from "../kube/clock.ts";
import { hasCode, messageOf } from "../kube/errors.ts";
import { keyOf, versionOf } from "../kube/meta.ts";
import { mergeDiff } from "../kube/patch.ts";
import type { Resource } from "../kube/resource.ts";
import type { KubeObject } from "../kube/types.ts";
import { type Claim, type Ruling, reversal, tooManyRequests } from "./claim.ts";
import type { Context } from "./feature.ts";
import type { Runtime } from "./runner.ts";
import { CacheView, Missing } from "./view.ts";

/** How long a request may wait for its claims to be stored. */
export const CLAIM_PATIENCE = 5000;
const UNDO_PATIENCE = 20_000;
const MOST_IN_ONE_WRITE = 128;
const LONG_GAP_CHANCE = 1 / 6;
const LONGEST_REST = 500;

export type Ledgers = Pick<Runtime, "host" | "client" | "cache" | "settings">;
type Ledger = KubeObject & { readonly status?: object };

interface Waiter {
  readonly claim: Claim;
  /** False to learn the ruling and store nothing. */
  readonly record: boolean;
  /** Its ruling in the last write that was sent, which may have been stored. */
  sent?: Ruling<KubeObject>;
  settle(ruling: Ruling<KubeObject>): void;
}

/** A claim that throws is refused alone, and the others in its write go on. */
export function rule(claim: Claim, object: KubeObject, context: Context): Ruling<KubeObject> {
  try {
    return claim.decide(object, context);
  } catch (error) {
    if (error instanceof Missing) throw error;
    const message = `cannot consult ${claim.source.resource.kind} ${claim.address.name}: ${messageOf(error)}`;
    return { refusal: { code: 500, reason: "InternalError", message } };
  }
}

/** The claims that wait for one object. Those that arrive during a write share the next one. */
export class Lane {
  private readonly waiting = new Set<Waiter>();
  private running = false;
  /** Ends a rest that began with nobody waiting. */
  private arrival?: AbortController;
  /** The reply to our last write, which the watch may not have delivered. */
  private written?: Ledger;
  private trouble = "others keep changing it";

  constructor(
    private readonly target: Pick<Claim, "source" | "address">,
    private readonly around: Ledgers,
    private readonly onIdle: () => void,
  ) {}

  submit(claim: Claim, record: boolean, deadline: number): Promise<Ruling<KubeObject>> {
    const { clock } = this.around.host;
    return new Promise((resolve) => {
      const settle = (ruling: Ruling<KubeObject>): void => {
        cancel();
        this.waiting.delete(waiter);
        resolve(ruling);
      };
      const waiter: Waiter = { claim, record, settle };
      const cancel = clock.after(deadline - clock.elapsed(), () => {
        const message = `cannot record this in ${claim.source.resource.kind} ${claim.address.name} in time: ${this.trouble}`;
        settle({ refusal: tooManyRequests(message, 1) });
        if (claim.solitary && waiter.sent)
          void this.submit(reversal(claim, waiter.sent), true, clock.elapsed() + UNDO_PATIENCE);
      });
      this.waiting.add(waiter);
      this.arrival?.abort();
      if (!this.running) void this.drain();
    });
  }

  private async drain(): Promise<void> {
    const { clock, random } = this.around.host;
    this.running = true;
    for (let failures = 0; this.waiting.size > 0; ) {
      const started = clock.elapsed();
      const limit = childController();
      const cancel = clock.after(CLAIM_PATIENCE, () => limit.abort());
      let rest = 0;
      try {
        await this.round(this.around.client.until(limit.signal), failures > 0);
        failures = 0;
        // Another replica must read before it can write, and we never hear that it keeps losing. So leave it gaps.
        rest = (clock.elapsed() - started) * (random() < LONG_GAP_CHANCE ? 3 : random() / 2);
      } catch (error) {
        const conflict = hasCode(error, 409);
        if (!conflict) this.trouble = messageOf(error);
        // Whoever has only just begun to lose gives way; whoever keeps losing does not.
        const givingWay = failures === 0 ? clock.elapsed() - started : 0;
        rest = random() * (conflict ? givingWay : backoff(failures, 20, 500));
        failures++;
      }
      cancel();
      // An empty lane is a gap already. A client that sends in waves, as a ReplicaSet does, need not sit out the rest.
      this.arrival = this.waiting.size === 0 ? childController() : undefined;
      await sleep(clock, Math.min(rest, LONGEST_REST), this.arrival?.signal);
    }
    this.onIdle();
  }

  private async round(client: Client, mustRead: boolean): Promise<void> {
    const { source, address } = this.target;
    const cached = this.around.cache.mirror(source).store.get(keyOf(address));
    const known = this.written && (!cached || versionOf(this.written) > versionOf(cached)) ? this.written : cached;
    // A write proves that the copy was current. Without one, only a read does.
    if (!mustRead && known && (await this.attempt(client, this.batch(), known, false))) return;
    const batch = this.batch();
    const live = await client.get(source.resource as Resource<Ledger>, address);
    if (live) await this.attempt(client, batch, live, true);
    else for (const waiter of batch) waiter.settle({});
  }

  private batch(): Waiter[] {
    return [...this.waiting].slice(0, MOST_IN_ONE_WRITE);
  }

  private async attempt(client: Client, batch: readonly Waiter[], base: Ledger, isLive: boolean): Promise<boolean> {
    const { host, cache, settings } = this.around;
    const view = new CacheView(cache, client);
    const { status, rulings } = await view.decide(() => {
      const context = { ...settings, view, now: host.clock.now(), random: host.random };
      view.ask(batch.flatMap(({ claim }) => claim.reads ?? []));
      let object = base;
      const decided = batch.map((waiter) => {
        // One that ran out of time during the reads has been refused, and must spend nothing.
        const ruling = this.waiting.has(waiter) ? rule(waiter.claim, object, context) : {};
        if (waiter.record && ruling.status && !ruling.refusal) object = { ...object, status: ruling.status };
        return ruling;
      });
      return { status: object.status, rulings: decided };
    });
    const change = mergeDiff(base.status, status);
    if (!change && !isLive) return false;
    if (change) {
      const { uid, resourceVersion } = base.metadata;
      const body = { metadata: { uid, resourceVersion }, status: change };
      const resource = this.target.source.resource as Resource<Ledger>;
      for (const [i, waiter] of batch.entries()) if (waiter.record && rulings[i]?.undo) waiter.sent = rulings[i];
      this.written = await client.patch(resource, this.target.address, body, { subresource: "status" });
    }
    for (const [i, ruling] of rulings.entries()) batch[i]?.settle(ruling);
    return true;
  }
}
