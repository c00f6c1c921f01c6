import { ANNOTATION, LABEL } from "#api/keys";
import { LIFECYCLE_STATE, type LifecycleState } from "#api/metadata/pod";
import { read } from "#api/metadata/reader";
import type { Hook, Lifecycle } from "#api/workload";
import { type DraftMeta, type StringMap, timestamp } from "#kube/objects";
import { combinePatches } from "#kube/patch";
import { PODS } from "#kube/resource";
import { remove, type Write } from "#runtime/actions";
import { type Pod, patchPod } from "../pod/pod.ts";
import { changeHolders, type Holder } from "../pod/readiness-gates.ts";

export type { LifecycleState };

export const UPDATE_HOLDER: Holder = { userAgent: "Lifecycle", key: "preUpdateHook" };
export const DELETE_HOLDER: Holder = { userAgent: "Lifecycle", key: "preDeleteHook" };

export function stateOf(pod: Pod): LifecycleState | undefined {
  return read(LIFECYCLE_STATE, pod.metadata);
}

export function stateMetadata(state: LifecycleState, now: number): { labels: StringMap; annotations: StringMap } {
  return {
    labels: { [LABEL.lifecycleState]: state },
    annotations: { [ANNOTATION.lifecycleTimestamp]: timestamp(now) },
  };
}

/** The part of a patch that moves the pod to a state, or undefined if it is there already. */
export function enterState(pod: Pod, state: LifecycleState, now: number): object | undefined {
  return stateOf(pod) === state ? undefined : { metadata: stateMetadata(state, now) };
}

/** The hook's tokens, written as `key=value` or a finalizer's name, split by whether the pod bears them. */
export function tokens(
  pod: { readonly metadata: DraftMeta },
  hook: Hook | undefined,
): { borne: string[]; missing: string[] } {
  const found = { borne: [] as string[], missing: [] as string[] };
  const { labels, finalizers } = pod.metadata;
  for (const [key, value] of Object.entries(hook?.labelsHandler ?? {})) {
    (labels?.[key] === value ? found.borne : found.missing).push(`${key}=${value}`);
  }
  for (const name of hook?.finalizersHandler ?? [])
    (finalizers?.includes(name) ? found.borne : found.missing).push(name);
  return found;
}

export function bearsAny(pod: Pod, hook: Hook | undefined): boolean {
  return hook !== undefined && tokens(pod, hook).borne.length > 0;
}

export function bearsAll(pod: { readonly metadata: DraftMeta }, hook: Hook | undefined): boolean {
  return hook === undefined || tokens(pod, hook).missing.length === 0;
}

/** Puts the pod in a waiting state and, if the hook asks for it, out of its Services, in one write. */
function waitAtHook(pod: Pod, state: LifecycleState, hook: Hook | undefined, holder: Holder, now: number): Write {
  const hold = hook?.markPodNotReady ? changeHolders(pod, { add: holder }, now) : undefined;
  return patchPod(pod, combinePatches(enterState(pod, state, now), hold), "version", hold && "status");
}

/**
 * What stands between a pod that is picked for an in-place update and the update itself: the writes that bring it to
 * the hook, none while it waits there, or undefined when the way is clear.
 */
export function beforeInPlaceUpdate(pod: Pod, lifecycle: Lifecycle | undefined, now: number): Write[] | undefined {
  const hook = lifecycle?.inPlaceUpdate;
  const state = stateOf(pod);
  if (state === "Updating" || !hook) return undefined;
  if (state === "Updated" && !bearsAll(pod, hook)) {
    // The hook's controller removed its tokens for the last update. Put them back, so that it sees this update too.
    const restore = { metadata: { labels: hook.labelsHandler, finalizers: hook.finalizersHandler } };
    const entered = patchPod(pod, combinePatches(enterState(pod, "PreparingUpdate", now), restore), "version");
    const hold = hook.markPodNotReady ? changeHolders(pod, { add: UPDATE_HOLDER }, now) : undefined;
    return hold ? [entered, patchPod(pod, hold, "version", "status")] : [entered];
  }
  if (!bearsAny(pod, hook)) return undefined;
  return state === "PreparingUpdate" ? [] : [waitAtHook(pod, "PreparingUpdate", hook, UPDATE_HOLDER, now)];
}

/** The next step for a pod that its workload wants gone: the deletion, bringing it to the hook, or none while it waits there. */
export function retire(pod: Pod, lifecycle: Lifecycle | undefined, now: number): Write | undefined {
  const hook = lifecycle?.preDelete;
  if (!bearsAny(pod, hook)) return remove(PODS, pod);
  return stateOf(pod) === "PreparingDelete" ? undefined : waitAtHook(pod, "PreparingDelete", hook, DELETE_HOLDER, now);
}

/** Any value counts, even `false`. */
export function isSpecifiedForDeletion(pod: Pod): boolean {
  return pod.metadata.labels?.[LABEL.specifiedDelete] !== undefined;
}
