import type { ApiRequest } from "../../../kube/client/transport.ts";
import type { KubeObject, Status } from "../../../kube/objects.ts";
import type { Resource } from "../../../kube/resource.ts";
import type { Context } from "../../context.ts";
import type { Effect } from "../../telemetry/effects.ts";
import type { Source } from "../../view.ts";

export type Refusal = Status & { readonly code: number; readonly message: string };

/** With neither `status` nor `refusal`, the reservation is granted for free. */
export interface ReservationResult<T = KubeObject> {
  /** The object's whole status with the reservation recorded in it. */
  readonly status?: object;
  readonly refusal?: Refusal;
  /** What was granted, if the reservation is for one of several things. */
  readonly award?: string;
  /** The status without this reservation, for when a later one is refused. Undefined leaves it as it is. */
  undo?(object: T): object | undefined;
  /** They take place if this refusal is the answer, or if every reservation is granted. */
  readonly effects?: readonly Effect[];
}

/** A change to one object's status that must be stored before something may happen. If the object is gone, it may. */
export interface Reservation<T extends KubeObject = KubeObject> {
  readonly source: Source<T>;
  readonly address: { readonly namespace?: string; readonly name: string };
  /** Bookkeeping: if it is refused or cannot be stored, the request goes on without it. */
  readonly optional?: true;
  /** No other request can come to rely on its record, so one that is stored too late for this request is undone. */
  readonly solitary?: true;
  /** The award that the rule went by. If another is made, the rules run again, and find it in `awards` under this name. */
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
