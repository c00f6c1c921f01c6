/** What the native kinds that own their pods have in common: pods take turns within the budget, and an excess goes back. */
import { toleranceOf } from "../../../api/rollout/hold.ts";
import { PODS } from "../../../kube/resource.ts";
import { type Action, type ActionType, act, remove } from "../../../runtime/actions.ts";
import { isReady, type Pod } from "../../../workload/pod/pod.ts";
import { hashOf, type Revision, readRevision, storedRevisions } from "../../../workload/revisions/revisions.ts";
import { releasePatch } from "../markers.ts";
import type { HoldSnapshot } from "./style.ts";

const DELETE_POD: ActionType = { what: "delete pod", done: "PodDeleted", failed: "FailedDelete" };

/** It bounds the record's size. */
export const MOST_TURNS = 250;

/** The longest run of `places` that takes no more than `spare` available pods. */
export function withinBudget<T>(places: readonly T[], isAvailable: (place: T) => boolean, spare: number): T[] {
  let left = spare;
  const end = places.findIndex((place) => isAvailable(place) && --left < 0);
  return places.slice(0, end < 0 ? undefined : end);
}

/** Each deletion rests on the hold, so it first proves that the hold is as it was seen and that our webhooks answer. */
export function deletePods({ kind, workload }: HoldSnapshot, pods: readonly Pod[], reason: string): Action[] {
  return pods.map((pod) =>
    act(DELETE_POD, pod.metadata.name, reason, releasePatch(kind.resource, workload), {
      ...remove(PODS, pod),
      guard: isReady(pod) ? "uid" : "version",
    }),
  );
}

export function stableRevisionOf({ workload, hold, context }: HoldSnapshot): Revision | undefined {
  const stored = storedRevisions(context.view, workload).find(
    ({ metadata }) => hashOf(metadata.name) === hashOf(hold.stable ?? ""),
  );
  return stored && readRevision(stored);
}

/** Deletes new pods beyond the step, of those that would come back stable. Only a Rollout's guards see to that. */
export function takeBack(subject: HoldSnapshot, returning: readonly Pod[], spare: number): Action[] {
  const { hold, observed } = subject;
  const { updated, available, revision, replicas } = observed;
  const excess = updated.length - toleranceOf(hold, revision, replicas);
  if (excess <= 0 || !hold.rollout || hold.stable === revision || !stableRevisionOf(subject)) return [];
  const downFirst = returning.toSorted((a, b) => Number(available.has(a)) - Number(available.has(b))).slice(0, excess);
  const pods = withinBudget(downFirst, (pod) => available.has(pod), spare);
  return deletePods(subject, pods, "more pods are new than the release allows");
}
