/** Stops every replica of the manager, wherever it runs, by taking its Lease under a name that it stands down for. */

import type { Client } from "#kube/client/client";
import { hasCode } from "#kube/errors";
import { keyOf } from "#kube/objects";
import { LEASES } from "#kube/resource";
import { type Clock, childController, sleep } from "#kube/time";
import { microTime } from "#runtime/leader/election";
import { NAMES } from "../names.ts";
import { isAbandoned, isOurs } from "../process/other-managers.ts";

export interface LeaseAddress {
  readonly namespace: string;
  readonly name: string;
}

export interface SeizedLease {
  /** Aborts if the Lease is lost. */
  readonly signal: AbortSignal;
  /** Lets the manager carry on. */
  giveBack(): Promise<void>;
  /** Stops renewing. Until the Lease runs out, a replica that has not noticed yet still will. */
  letExpire(): Promise<void>;
}

interface SeizeOptions {
  readonly client: Client;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  progress(this: void, line: string): void;
}

/** Resolves with the Lease's duration, and whether a manager held it. Undefined if there has never been a manager. */
async function take(
  { client, clock }: SeizeOptions,
  target: LeaseAddress,
): Promise<{ duration: number; led: boolean } | undefined> {
  for (;;) {
    const lease = await client.get(LEASES, target);
    const holder = lease?.spec?.holderIdentity ?? "";
    if (lease && !isAbandoned(lease, clock.now()) && !isOurs(holder) && holder !== NAMES.uninstaller)
      throw new Error(`nothing was removed, because ${holder} holds the Lease ${keyOf(target)} and is not Trimtab`);
    const leaseDurationSeconds = lease?.spec?.leaseDurationSeconds ?? 15;
    const spec = { holderIdentity: NAMES.uninstaller, renewTime: microTime(clock.now()), leaseDurationSeconds };
    try {
      if (!lease) await client.create(LEASES, { metadata: target, spec });
      else await client.patch(LEASES, target, { metadata: { resourceVersion: lease.metadata.resourceVersion }, spec });
      return { duration: leaseDurationSeconds * 1000, led: holder !== "" };
    } catch (error) {
      if (!lease && hasCode(error, 404)) return undefined;
      if (!hasCode(error, 409)) throw error;
    }
  }
}

/** Resolves once the last leader's term has run out, even if it never noticed. */
export async function seizeLease(surroundings: SeizeOptions, target: LeaseAddress): Promise<SeizedLease> {
  const { client, clock, progress } = surroundings;
  const taken = await take(surroundings, target);
  const holding = childController(surroundings.signal);
  const set = (field: string, value: string): Promise<unknown> => {
    const ours = { op: "test", path: "/spec/holderIdentity", value: NAMES.uninstaller };
    return client.patch(LEASES, target, [ours, { op: "add", path: `/spec/${field}`, value }], { type: "json" });
  };
  async function renew(duration: number): Promise<void> {
    for (;;) {
      await sleep(clock, duration / 5, holding.signal);
      if (holding.signal.aborted) return;
      await set("renewTime", microTime(clock.now())).catch((cause: unknown) =>
        holding.abort(new Error(`cannot keep the Lease ${keyOf(target)}`, { cause })),
      );
    }
  }
  const renewing = taken && renew(taken.duration);
  if (taken?.led) {
    progress(`Waiting ${taken.duration / 1000} s for the manager to stand down`);
    await sleep(clock, taken.duration, holding.signal);
  }
  async function letExpire(): Promise<void> {
    holding.abort();
    await renewing;
  }
  return {
    signal: holding.signal,
    letExpire,
    async giveBack() {
      await letExpire();
      // If this fails, the Lease runs out by itself.
      if (taken) await set("holderIdentity", "").catch(() => undefined);
    },
  };
}
