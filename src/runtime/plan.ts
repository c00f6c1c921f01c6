/** What a controller decides. A plan is plain data: making one changes nothing. */
import type { PatchType } from "../kube/patch.ts";
import type { Resource } from "../kube/resource.ts";
import type { DraftMeta, KubeObject } from "../kube/types.ts";
import type { Reservation } from "./admission/reservations/reservation.ts";
import type { Effect, Series } from "./effects.ts";

export interface Create {
  readonly verb: "create";
  readonly resource: Resource;
  readonly object: { readonly metadata: DraftMeta & { readonly name: string } };
}

export interface Patch {
  readonly verb: "patch";
  readonly resource: Resource;
  readonly target: KubeObject;
  readonly patch: object;
  readonly type: Extract<PatchType, "merge" | "strategic">;
  readonly subresource?: string;
  /** `version` fails if the target changed at all since the plan saw it; `uid` only if it was replaced. */
  readonly guard: "version" | "uid";
  /** For a write that admission has to recognise. */
  readonly fieldManager?: string;
}

export interface Delete {
  readonly verb: "delete";
  readonly resource: Resource;
  readonly target: KubeObject;
  readonly gracePeriodSeconds?: number;
  /** `uid` unless given. */
  readonly guard?: Patch["guard"];
}

export type Write = Create | Patch | Delete;

export function create<Draft extends Create["object"]>(resource: Resource, object: Draft): Create {
  return { verb: "create", resource, object };
}

/** A merge patch guarded by version, unless the options say otherwise. */
export function patch(
  resource: Resource,
  target: KubeObject,
  body: object,
  options: Partial<Pick<Patch, "type" | "subresource" | "guard">> = {},
): Patch {
  return { verb: "patch", resource, target, patch: body, type: "merge", guard: "version", ...options };
}

export function remove(resource: Resource, target: KubeObject, gracePeriodSeconds?: number): Delete {
  return { verb: "delete", resource, target, gracePeriodSeconds };
}

/** One thing to do. Its writes go in order and stop at the first failure. Different actions run side by side. */
export interface Action {
  /** What it does, to be read before the subject: `create pod`, `update pod in place`. */
  readonly what: string;
  /** The name of the object that it is about. */
  readonly subject: string;
  /** Why, for people. */
  readonly reason: string;
  /** Stored before the first write. If one is refused, the action is dropped and the plan is made again. */
  readonly reservations?: readonly Reservation[];
  readonly writes: readonly Write[];
  /** Reasons of the events to put on the plan's owner, or `on` another object. */
  readonly events?: { readonly done?: string; readonly failed?: string; readonly on?: Plan["owner"] };
  /** Such actions go in waves of 1, 2, 4, … and a failure cancels the later waves: if one is refused, all may be. */
  readonly slowStart?: boolean;
}

/** Something that the plan would do but cannot yet. While there is one, the server is read again now and then. */
export interface Wait {
  /** One word for programs, and the reason of the event. */
  readonly reason: string;
  readonly message: string;
  /** What would end it, where that depends on more than the reason. */
  readonly remedy?: string;
  /** The object waited for, if there is one. */
  readonly subject?: string;
  /** The policy that holds it back, for `trimtab why` to go on from. */
  readonly heldBy?: { readonly kind: string; readonly namespace?: string; readonly name: string };
  /** Emit an event of this type when the wait begins. */
  readonly event?: "Normal" | "Warning";
  /** Do not read the server again for it: only a user can end it, or too many keys may have it at once. */
  readonly passive?: true;
}

/** An action of the previous pass that did not succeed. */
export interface Failure {
  readonly what: string;
  readonly subject: string;
  readonly message: string;
  /** The server said no, so the write certainly did not happen. */
  readonly refused: boolean;
}

export interface Plan {
  /** The object that gets the status and the events. */
  readonly owner?: { readonly resource: Resource; readonly object: KubeObject & { readonly status?: object } };
  /**
   * The owner's whole status. It is written before the actions, and only if it differs; if the owner has changed
   * meanwhile, the actions are dropped. Changes to counters alone may be delayed by a second.
   */
  readonly status?: object;
  /** Others decide by this status, so not even a change to counters may be delayed. */
  readonly urgent?: boolean;
  /** They take place once the status is stored. */
  readonly effects?: readonly Effect[];
  /** A series that the key's next plan leaves out is removed. */
  readonly gauges?: readonly (Series & { readonly value: number })[];
  readonly actions?: readonly Action[];
  readonly waits?: readonly Wait[];
  /** Plan again at this time, even if nothing changes. */
  readonly wakeAt?: number;
}

/** A plan threw. Its object gets an event, so that the fault is not only in the manager's log. */
export class PlanError extends Error {
  constructor(
    readonly owner: NonNullable<Plan["owner"]>,
    cause: unknown,
  ) {
    super("cannot decide what to do", { cause });
  }
}

/** The first of some times, any of which may be absent. */
export function earliest(times: readonly (number | undefined)[]): number | undefined {
  return times.reduce(
    (first, time) => (time !== undefined && (first === undefined || time < first) ? time : first),
    undefined,
  );
}

export function describeFailure({ what, subject, message }: Failure): string {
  return `failed to ${what} ${subject}: ${message}`;
}
