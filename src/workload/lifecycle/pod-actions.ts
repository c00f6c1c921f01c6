/** The two things that a workload does to a running pod: update it in place, or retire it. */

import type { Lifecycle } from "#api/workload";
import { type ActionType, act } from "#runtime/actions";
import type { Context } from "#runtime/context";
import type { PodAction } from "../budget/spend.ts";
import type { TriedAction } from "../in-place/dry-run.ts";
import { sidecarObstacleFor } from "../in-place/native-sidecars.ts";
import { whyRefused } from "../in-place/refusal.ts";
import { whyNotResizable } from "../in-place/resize-limits.ts";
import { resizeObstacle, restartsContainers, startUpdate, type Update, workFor } from "../in-place/update.ts";
import { type InPlaceVerdict, templateChanges } from "../in-place/verdict.ts";
import { nativeSidecars } from "../pod/containers.ts";
import type { Pod } from "../pod/pod.ts";
import { type History, hashOf, type Revision, revisionHashOf, revisionWithHash } from "../revisions/revisions.ts";
import { beforeInPlaceUpdate, retire } from "./hooks.ts";

export const DELETE_POD: ActionType = { what: "delete pod", done: "SuccessfulDelete", failed: "FailedDelete" };
const PREPARE_DELETE: ActionType = { what: "prepare to delete pod", failed: "FailedDelete" };
export const KEEP_POD: ActionType = { what: "keep pod" };
export const UPDATE_IN_PLACE: ActionType = {
  what: "start an in-place update of pod",
  done: "SuccessfulUpdatePodInPlace",
  failed: "FailedUpdatePodInPlace",
};
export const PREPARE_UPDATE: ActionType = { what: "prepare to update pod", failed: "FailedUpdatePodInPlace" };

/**
 * Whether each pod can reach the target in place. Each pair of templates is compared once, and a resize is then judged
 * from the pod as it was admitted. `objection` may give a reason of the workload's own against it.
 */
export function inPlaceJudge(
  history: History,
  target: Revision,
  context: Context,
  objection?: (from: Revision) => string | undefined,
): (pod: Pod) => InPlaceVerdict {
  const known = new Map<string, InPlaceVerdict>();
  const hasSidecars = nativeSidecars(target.template.spec).length > 0;
  function decide(hash: string, noResize: string | undefined, noSidecars: string | undefined): InPlaceVerdict {
    const from = revisionWithHash(history, hash);
    if (!from) return { inPlace: false, why: "the pod's revision no longer exists" };
    const why = objection?.(from);
    return why ? { inPlace: false, why } : templateChanges(from.template, target.template, noResize, noSidecars);
  }
  return (pod) => {
    const [hash, noResize] = [revisionHashOf(pod), resizeObstacle(context, pod)];
    const noSidecars = hasSidecars ? sidecarObstacleFor(pod, context) : undefined;
    const key = `${hash} ${noResize} ${noSidecars}`;
    const verdict = known.get(key) ?? decide(hash, noResize, noSidecars);
    known.set(key, verdict);
    if (!verdict.inPlace) return verdict;
    const resources = verdict.changes.resources && workFor(pod, verdict.changes).resources;
    const why = (resources && whyNotResizable(pod, resources, context.server)) ?? whyRefused(pod, target.hash);
    return why ? { inPlace: false, why } : verdict;
  };
}

/**
 * The next step of a pod's update in place: bringing it to the hook, none while it waits there, or the update itself.
 * It has to pass through `afterDryRuns`.
 */
export function updateInPlace(
  pod: Pod,
  update: Update,
  lifecycle: Lifecycle | undefined,
  context: Context,
): (PodAction & TriedAction)[] {
  const [subject, reason] = [pod.metadata.name, `it is due for revision ${update.revision}`];
  const toHook = beforeInPlaceUpdate(pod, lifecycle, context.now);
  if (toHook?.length === 0) return [];
  const trial = { pod, revision: hashOf(update.revision), changes: workFor(pod, update.changes) };
  if (toHook)
    return [{ ...act(PREPARE_UPDATE, subject, reason, ...toHook), disrupts: { pod, operation: "UPDATE" }, trial }];
  // New labels and annotations alone disturb nothing, and ask nothing of the pod's budget.
  const operation = restartsContainers(pod, update.changes) ? "UPDATE" : update.changes.resources && "RESIZE";
  const action = act(UPDATE_IN_PLACE, subject, reason, ...startUpdate(pod, update, context));
  return [{ ...action, disrupts: operation && { pod, operation }, trial }];
}

export interface PodRemoval {
  readonly reason: string;
  readonly lifecycle: Lifecycle | undefined;
  /** The pod is down, so deleting it costs no budget. The deletion is then guarded, in case the pod has recovered. */
  readonly down: boolean;
}

/** The next step of a pod's deletion: bringing it to the hook, none while it waits there, or `DELETE_POD`. */
export function retirePod(pod: Pod, { reason, lifecycle, down }: PodRemoval, now: number): PodAction[] {
  const write = retire(pod, lifecycle, now);
  if (!write) return [];
  const { name } = pod.metadata;
  const disrupts = { pod, operation: "DELETE" } as const;
  if (write.verb === "delete")
    return [{ ...act(DELETE_POD, name, reason, { ...write, guard: down ? "version" : "uid" }), disrupts }];
  // A pod that waits at the hook while it still serves traffic is not disrupted yet.
  const harmless = write.verb === "patch" && write.subresource !== "status";
  return [{ ...act(PREPARE_DELETE, name, reason, write), disrupts: harmless ? undefined : disrupts }];
}
