/** What a controller decides. A plan is plain data: making one changes nothing. */
import type { KubeObject } from "#kube/objects";
import type { Resource } from "#kube/resource";
import type { Action, Failure } from "./actions.ts";
import type { Call, CallOutcome } from "./calls/call.ts";
import type { Context } from "./context.ts";
import type { Effect, Series } from "./telemetry/effects.ts";
import type { Subject } from "./telemetry/events.ts";

/** A reason to wait, declared once as a constant. */
export interface WaitReason {
  /** One word for programs: the reason of the event, and of the cause in `trimtab why`. */
  readonly name: string;
  /** What a person can do about it. `NAME` stands for the object's name and namespace, as kubectl takes them. */
  readonly remedy: string;
  /** It is an effect of pods or other objects that are unwell, so `trimtab why` puts it above their causes. */
  readonly symptom?: true;
  /** The object stands still until someone edits something, so the server is not read again for any of its waits. */
  readonly halts?: true;
  /** In a sound update it ends with nobody's help. */
  readonly passing?: true;
}

export function waitReason(name: string, remedy: string, traits?: Omit<WaitReason, "name" | "remedy">): WaitReason {
  return { name, remedy, ...traits };
}

/** Something that the plan would do but cannot yet. While there is one, the server is read again now and then. */
export interface Wait {
  readonly reason: WaitReason;
  readonly message: string;
  /** The message without the pod's name, for a forecast in which every pod has this wait in turn. */
  readonly forAnyPod?: string;
  /** In place of the reason's remedy, where that depends on the case. */
  readonly remedy?: string;
  /** The object waited for, if there is one. */
  readonly subject?: string;
  /** The object that holds it back, for `trimtab why` to go on from. */
  readonly heldBy?: { readonly resource: Resource; readonly namespace?: string; readonly name: string };
  /** Emit an event of this type when the wait begins. */
  readonly event?: "Normal" | "Warning";
  /** Do not read the server again for it: only a user can end it, or too many keys may have it at once. */
  readonly passive?: true;
}

/** What one step of a controller adds to its plan. */
export interface PlanPart<A extends Action = Action> {
  readonly actions?: readonly A[];
  readonly waits?: readonly Wait[];
  /** They take place once the status is stored. */
  readonly effects?: readonly Effect[];
  /** Plan again at this time, even if nothing changes. */
  readonly wakeAt?: number;
}

export type MergedPart<A extends Action = Action> = PlanPart<A> & Required<Omit<PlanPart<A>, "wakeAt">>;

/** The parts' actions, waits and effects, in the order given, with the earliest time to wake. */
export function mergePlans<A extends Action = Action>(...parts: readonly (PlanPart<A> | undefined)[]): MergedPart<A> {
  return mergeAll(parts);
}

/** `mergePlans` for one part for each pod or node: a long list would overflow the stack as arguments. */
export function mergeAll<A extends Action = Action>(parts: readonly (PlanPart<A> | undefined)[]): MergedPart<A> {
  return {
    actions: parts.flatMap((part) => part?.actions ?? []),
    waits: parts.flatMap((part) => part?.waits ?? []),
    effects: parts.flatMap((part) => part?.effects ?? []),
    wakeAt: earliest(parts.map((part) => part?.wakeAt)),
  };
}

/** Objects that a plan reads live, because no cache has their kind: one by name, or those of a namespace. */
export interface Followed {
  readonly resource: Resource;
  readonly namespace?: string;
  readonly name?: string;
  readonly labelSelector?: string;
}

export interface Plan extends PlanPart {
  /** Plan again when one of these changes. Each is watched until a plan of this key leaves it out. */
  readonly follows?: readonly Followed[];
  /** Made in the background once the status is stored. The key is planned again as each ends. */
  readonly calls?: readonly Call[];
  /** The object that gets the status and the events. */
  readonly owner?: Subject<KubeObject & { readonly status?: object }>;
  /**
   * The owner's whole status. It is written before the actions, and only if it differs; if that write fails, the
   * actions wait. Changes to counters alone may be delayed by a second.
   */
  readonly status?: object;
  /** Plan again at this time, only for the sake of the status. Unlike `wakeAt`, a forecast does not wait for it. */
  readonly reportAt?: number;
  /** Others decide by this status, so not even a change to counters may be delayed. */
  readonly urgent?: boolean;
  /** A series that the key's next plan leaves out is removed. */
  readonly gauges?: readonly (Series & { readonly value: number })[];
}

/** A plan threw. Its object gets an event, so that the fault is not only in the manager's log. */
export class PlanError extends Error {
  constructor(
    readonly owner: Subject,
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

export interface PlanContext extends Context {
  /** What went wrong in the previous pass for this key. Undefined in this process's first pass. */
  readonly failures?: readonly Failure[];
  /** What came of a call that earlier plans for this key asked for. Absent in a program that makes none. */
  outcomeOf?(this: void, id: string): CallOutcome | undefined;
  /** By reason, since when this process's plans for this key have had such a wait. */
  readonly waitingSince?: ReadonlyMap<WaitReason, number>;
}
