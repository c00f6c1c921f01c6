/** The writes that a plan asks for, and the actions that group them and give them a reason. */
import { type DraftMeta, isTerminating, type KubeObject } from "#kube/objects";
import type { PatchType } from "#kube/patch";
import type { Resource } from "#kube/resource";
import type { Reservation } from "./admission/reservations/reservation.ts";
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
  /** What it does, to be read before the subject: `create pod`, `set the phase of pod`. */
  readonly what: string;
  /** The past tense of its first word, for the event of a success, where adding -ed does not give it. */
  readonly past?: string;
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

/** An action of the previous pass that did not succeed. */
export interface Failure extends Pick<Action, "type" | "what" | "subject"> {
  readonly message: string;
  /** The server said no, so the write certainly did not happen. */
  readonly refused: boolean;
}

export function describeSuccess({ type, what, subject, reason }: Action): string {
  return `${what.replace(/^\w+/, (verb) => type.past ?? verb.replace(/e?$/, "ed"))} ${subject}: ${reason}`;
}

export function describeFailure({ what, subject, message }: Failure): string {
  return `failed to ${what} ${subject}: ${message}`;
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
