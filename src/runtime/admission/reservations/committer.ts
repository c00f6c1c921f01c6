import { keyOf } from "#kube/objects";
import { pathOf } from "#kube/resource";
import { CacheView, contextOf } from "../../cache/cache-view.ts";
import { type BatcherOptions, decideReservation, RESERVATION_TIMEOUT, ReservationBatcher } from "./batcher.ts";
import { type Reservation, type ReservationResult, reversal } from "./reservation.ts";

export interface CommitResult extends Pick<ReservationResult, "refusal" | "effects"> {
  /** Set if some reservation was awarded something else than it assumed. */
  readonly awards?: Readonly<Record<string, string>>;
  /** Takes the granted reservations back. */
  withdraw?(): Promise<unknown>;
}

interface Granted {
  readonly reservation: Reservation;
  readonly result: ReservationResult;
}

export function surprises(granted: readonly Granted[]): CommitResult["awards"] {
  const awards = granted.flatMap(({ reservation: { assumes }, result: { award } }) =>
    assumes && award !== undefined && award !== assumes.award ? [[assumes.name, award] as const] : [],
  );
  return awards.length > 0 ? Object.fromEntries(awards) : undefined;
}

/** Stores reservations. Every write is conditional on the version that was judged, so any number of replicas can run one. */
export class Committer {
  private readonly batchers = new Map<string, ReservationBatcher>();

  constructor(private readonly options: BatcherOptions) {}

  /** Grants all of the reservations or none. They are written in order; of several refusals, the last one answers. */
  async commit(reservations: readonly Reservation[], dryRun = false): Promise<CommitResult> {
    const deadline = this.options.host.clock.elapsed() + RESERVATION_TIMEOUT;
    const binding = reservations.filter(({ optional }) => !optional);
    if (dryRun || (binding.length > 1 && !(await this.looksGrantable(binding)))) {
      const judged = await Promise.all(
        binding.map(async (reservation) => ({ reservation, result: await this.submit(reservation, false, deadline) })),
      );
      const refused = judged.findLast(({ result }) => result.refusal);
      if (refused || dryRun) return refused?.result ?? { awards: surprises(judged) };
    }
    const granted: Granted[] = [];
    const withdraw = (): Promise<unknown> =>
      Promise.all(granted.map((each) => this.undo(each.reservation, each.result)));
    for (const reservation of reservations) {
      const result = await this.submit(reservation, true, deadline);
      if (!result.refusal) granted.push({ reservation, result });
      else if (!reservation.optional) {
        await withdraw();
        return result;
      }
    }
    return { effects: granted.flatMap(({ result }) => result.effects ?? []), awards: surprises(granted), withdraw };
  }

  private looksGrantable(reservations: readonly Reservation[]): Promise<boolean> {
    const { cache, client } = this.options;
    const view = new CacheView(cache, client);
    const context = contextOf(this.options, view);
    return view.decide(() =>
      reservations.every((reservation) => {
        const object = cache.informer(reservation.source).store.get(keyOf(reservation.address));
        return object && !decideReservation(reservation, object, context).refusal;
      }),
    );
  }

  /** If the undo fails too, the record stays until its controller sees that the request never took effect. */
  private async undo(reservation: Reservation, result: ReservationResult): Promise<void> {
    if (!result.undo) return;
    await this.submit(reversal(reservation, result), true, this.options.host.clock.elapsed() + RESERVATION_TIMEOUT / 2);
  }

  private submit(reservation: Reservation, record: boolean, deadline: number): Promise<ReservationResult> {
    const key = pathOf(reservation.source.resource, reservation.address);
    const batcher =
      this.batchers.get(key) ?? new ReservationBatcher(reservation, this.options, () => this.batchers.delete(key));
    this.batchers.set(key, batcher);
    return batcher.submit(reservation, record, deadline);
  }
}
