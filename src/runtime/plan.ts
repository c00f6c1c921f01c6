/** What a controller decides. A plan is plain data: making one changes nothing. */
import { type DraftMeta, isTerminating, type KubeObject } from "../kube/objects.ts";
import type { PatchType } from "../kube/patch.ts";
import type { Resource } from "../kube/resource.ts";
import type { Reservation } from "./admission/reservations/reservation.ts";
import type { Context } from "./context.ts";
import type { Effect, Series } from "./telemetry/effects.ts";
import type { Subject } from "./telemetry/events.ts";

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

/** A deletion that fails if the target has changed at all since the plan saw it. */
export function removeUnchanged(resource: Resource, target: KubeObject): Delete {
  return { ...remove(resource, target), guard: "version" };
}

/** A sort of action, declared once as a constant. Code tells actions apart by comparing these constants. */
export interface ActionType {
  /** What it does, to be read before the subject: `create pod`, `update pod in place`. */
  readonly what: string;
  /** Reasons of the events for success and for failure. Without one, there is no event. */
  readonly done?: string;
  readonly failed?: string;
  /** Such actions go in waves of 1, 2, 4, … and a failure cancels the later waves: if one is refused, all may be. */
  readonly slowStart?: true;
}

/** One thing to do. Its writes go in order and stop at the first failure. Different actions run side by side. */
export interface Action {
  readonly type: ActionType;
  /** Only displayed. It is the type's, or a more exact form of that. */
  readonly what: string;
  /** The name of the object that it is about. */
  readonly subject: string;
  /** Why, for people. */
  readonly reason: string;
  /** Stored before the first write. If one is refused, the action is dropped and the plan is made again. */
  readonly reservations?: readonly Reservation[];
  readonly writes: readonly Write[];
  /** The object that gets its events, if that is not the plan's owner. */
  readonly eventsOn?: Subject;
}

export function act(type: ActionType, subject: string, reason: string, ...writes: readonly Write[]): Action {
  return { type, what: type.what, subject, reason, writes };
}

/** For a type whose `what` is a bare verb, such as `delete`. The write supplies the kind and the subject. */
export function actOn(type: ActionType, reason: string, write: Write, kind = write.resource.kind): Action {
  const { name } = (write.verb === "create" ? write.object : write.target).metadata;
  return { ...act(type, name, reason, write), what: `${type.what} ${kind}` };
}

/** A reason to wait, declared once as a constant. */
export interface WaitReason {
  /** One word for programs: the reason of the event, and of the cause in `trimtab why`. */
  readonly name: string;
  /** What a person can do about it. `NAME` stands for the object's name and namespace, as kubectl takes them. */
  readonly remedy: string;
  /** It is an effect of pods or other objects that are unwell, so `trimtab why` puts it above their causes. */
  readonly symptom?: true;
}

export function waitReason(name: string, remedy: string, traits?: Pick<WaitReason, "symptom">): WaitReason {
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

/** An action of the previous pass that did not succeed. */
export interface Failure extends Pick<Action, "type" | "what" | "subject"> {
  readonly message: string;
  /** The server said no, so the write certainly did not happen. */
  readonly refused: boolean;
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

export interface Plan extends PlanPart {
  /** The object that gets the status and the events. */
  readonly owner?: Subject<KubeObject & { readonly status?: object }>;
  /**
   * The owner's whole status. It is written before the actions, and only if it differs; if the owner has changed
   * meanwhile, the actions are dropped. Changes to counters alone may be delayed by a second.
   */
  readonly status?: object;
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

export function describeFailure({ what, subject, message }: Failure): string {
  return `failed to ${what} ${subject}: ${message}`;
}

export interface PlanContext extends Context {
  /** What went wrong in the previous pass for this key. Undefined in this process's first pass. */
  readonly failures?: readonly Failure[];
  /** By reason, since when this process's plans for this key have had such a wait. */
  readonly waitingSince?: ReadonlyMap<WaitReason, number>;
}

const ADD_FINALIZER: ActionType = { what: "add a finalizer to" };
const REMOVE_FINALIZER: ActionType = { what: "remove the finalizer of" };

/** The action that adds or removes a finalizer, if one is needed. None can be added to an object that is being deleted. */
export function keepFinalizer(resource: Resource, object: KubeObject, finalizer: string, wanted: boolean): Action[] {
  const { name, finalizers: present = [] } = object.metadata;
  if (present.includes(finalizer) === wanted || (wanted && isTerminating(object))) return [];
  const finalizers = wanted ? [...present, finalizer] : present.filter((each) => each !== finalizer);
  const write = patch(resource, object, { metadata: { finalizers } });
  return [
    wanted
      ? act(ADD_FINALIZER, name, "it will need cleaning up", write)
      : act(REMOVE_FINALIZER, name, "its clean-up is done", write),
  ];
}
