import type { KubeObject, Status } from "../kube/types.ts";
import type { Effect } from "./effects.ts";
import type { Context } from "./feature.ts";
import type { Source } from "./source.ts";

export type Refusal = Status & { readonly code: number; readonly message: string };

/** With neither `status` nor `refusal`, the claim is granted for free. */
export interface Ruling<T> {
  /** The object's whole status with the claim recorded in it. */
  readonly status?: object;
  readonly refusal?: Refusal;
  /** The status without this claim, for when a later one is refused. Undefined leaves it as it is. */
  undo?(object: T): object | undefined;
  /** They take place if this refusal is the answer, or if every claim is granted. */
  readonly effects?: readonly Effect[];
}

/** A change to one object's status that must be stored before something may happen. If the object is gone, it may. */
export interface Claim<T extends KubeObject = KubeObject> {
  readonly source: Source<T>;
  readonly address: { readonly namespace?: string; readonly name: string };
  /**
   * Pure, and called again after each conflict. After a lost reply it meets its own record, which must not count twice.
   * The view's live reads are made after the object was read.
   */
  decide(object: T, context: Context): Ruling<T>;
}

export function tooManyRequests(message: string, retryAfterSeconds?: number): Refusal {
  return {
    code: 429,
    reason: "TooManyRequests",
    message,
    ...(retryAfterSeconds && { details: { retryAfterSeconds } }),
  };
}
