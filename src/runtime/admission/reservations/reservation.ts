import type { ApiRequest } from "#kube/client/transport";
import type { KubeObject, Status } from "#kube/objects";
import type { Resource } from "#kube/resource";
import type { Context } from "../../context.ts";
import type { Effect } from "../../telemetry/effects.ts";
import type { Source } from "../../view.ts";

export type Refusal = Status & { readonly code: number; readonly message: string };

/** With neither `status` nor `refusal`, the reservation is granted for free. */
export interface ReservationResult<T = KubeObject> {
  /** The object's whole status with the reservation recorded in it. */
  readonly status?: object;
  readonly refusal?: Refusal;
  /** Which one was granted, if the reservation may get any of several things, such as a place in some subset. */
  readonly award?: string;
  /** Writes under way may soon change the answer, so the reservation is decided again for up to 2 s before it counts. */
  readonly tentative?: boolean;
  /** The status without this reservation, for when a later one is refused. Undefined leaves it as it is. */
  undo?(object: T): object | undefined;
  /** They take place if this refusal is the answer, or if every reservation is granted. */
  readonly effects?: readonly Effect[];
}

/** A change to one object's status that must be stored before something may happen. If the object is gone, it may. */
export interface Reservation<T extends KubeObject = KubeObject> {
  readonly source: Source<T>;
  readonly address: { readonly namespace?: string; readonly name: string };
  /** Only for bookkeeping: if it is refused or cannot be stored, the request goes on without it. */
  readonly optional?: true;
  /** No other request shares its record, so if it is stored after this request has timed out, it is undone. */
  readonly solitary?: true;
  /** The award that the rule expected. If it gets another, the rules run again and find that in `awards[name]`. */
  readonly assumes?: { readonly name: string; readonly award: string };
  /** Live reads that `decide` will make. Those of reservations that share a write are sent together. */
  readonly reads?: readonly ApiRequest[];
  /**
   * Pure, and called again after each conflict. After a lost reply it meets its own record, which must not count twice.
   * The view's live reads are made after the object was read.
   */
  decide(object: T, context: Context): ReservationResult<T>;
}

export function reversal(reservation: Reservation, result: ReservationResult): Reservation {
  return { ...reservation, decide: (object) => ({ status: result.undo?.(object) }) };
}

export function tooManyRequests(message: string, retryAfterSeconds?: number): Refusal {
  return {
    code: 429,
    reason: "TooManyRequests",
    message,
    ...(retryAfterSeconds && { details: { retryAfterSeconds } }),
  };
}

/** Names the policy that refuses, for programs such as `trimtab why`. The API server passes `details` on. */
export function refusedBy({ group, kind }: Resource, name: string, refusal: Refusal): Refusal {
  return { ...refusal, details: { ...refusal.details, group, kind, name } };
}
