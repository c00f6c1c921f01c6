/** How a Rollout's hold binds our own workload controllers. They obey it directly; the partition only reflects it. */

import {
  allowanceOf,
  allowsAll,
  type Hold,
  holdOf,
  isRevertingPods,
  leftoversOf,
  toleranceOf,
} from "#api/rollout/hold";
import type { KubeObject } from "#kube/objects";
import type { Context } from "#runtime/context";
import { type Plan, waitReason } from "#runtime/plan";
import type { View } from "#runtime/view";
import { podSource } from "../pod/pod.ts";
import { revisionSource, rolloutSource } from "../sources.ts";
import { ENDS_BY_ITSELF } from "../status/wait-reasons.ts";
import { type History, hashOf, type Revision, revisionWithHash } from "./revisions.ts";

export const RESTORING = waitReason("Restoring", ENDS_BY_ITSELF);

/** A restore creates a workload's pods and revisions a moment before or after the workload itself. */
export const RESTORE_TIME = 5000;

export interface Allowance {
  /** How many pods may be on the update revision. */
  readonly pods: number;
  /** That is all of them, at any size. */
  readonly all: boolean;
  /** Any beyond this many go back. */
  readonly tolerated: number;
  /** The pods that go first, by name. */
  readonly moving: readonly string[];
  /** Whether pods of this revision were rejected before the release began, and go back to the stable one. */
  isLeftover?(this: void, hash: string): boolean;
  /** Blue-green: the new pods are added to a full set of stable ones. Until `granted`, pods of other revisions stay. */
  readonly beside?: { readonly granted: boolean };
}

/** The workload's hold, unless no Rollout is left that would ever lift it. A rollback outlasts its Rollout. */
export function holdInForce(workload: KubeObject, view: View): Hold | undefined {
  const hold = holdOf(workload);
  const { namespace } = workload.metadata;
  if (!hold?.rollout) return undefined;
  if (hold.rejected) return hold;
  return view.isOff?.(rolloutSource) || view.get(rolloutSource, { namespace, name: hold.rollout }) ? hold : undefined;
}

export function allowanceFor(
  workload: KubeObject,
  history: History,
  replicas: number,
  view: View,
): Allowance | undefined {
  const { update, rejected } = history;
  if (rejected) return { pods: replicas, all: true, tolerated: Infinity, moving: [] };
  const alone = holdOf(workload)?.style === "blue-green" && !holdOf(workload)?.rollout;
  const hold = alone ? holdOf(workload) : holdInForce(workload, view);
  if (!hold) return undefined;
  const revision = hashOf(hold.revision ?? "") === update.hash ? hold.revision : update.hash;
  const leftovers = leftoversOf(hold).map(hashOf);
  const stable = leftovers.length > 0 ? stableRevisionOf(workload, history) : undefined;
  return {
    isLeftover: stable && ((hash) => leftovers.includes(hash) && hash !== stable.hash && hash !== update.hash),
    pods: allowanceOf(hold, revision, replicas),
    all: allowsAll(hold, revision),
    tolerated: toleranceOf(hold, revision, replicas),
    moving: hold.moving ?? [],
    beside: hold.style === "blue-green" && !hold.ending ? { granted: hold.revision === revision } : undefined,
  };
}

/** The revision that stays current for the whole release, even while no pod is on it. */
export function stableRevisionOf(workload: KubeObject, history: History): Revision | undefined {
  const { stable, rollout } = holdOf(workload) ?? {};
  return stable && rollout ? revisionWithHash(history, hashOf(stable)) : undefined;
}

/**
 * The history that a rolled-back workload's pods follow. With the stable revision as the one to update to, they return
 * by the same rules as in any update. The status goes on describing the template.
 */
export function revertedHistory(workload: KubeObject, history: History): History | undefined {
  const hold = holdOf(workload);
  const stable = hold && isRevertingPods(hold) ? stableRevisionOf(workload, history) : undefined;
  return stable && stable !== history.update ? { ...history, update: stable, rejected: history.update } : undefined;
}

/** A workload that is younger than its hold comes from a backup. */
export function isRestored(workload: KubeObject): boolean {
  return Date.parse(holdOf(workload)?.since ?? "") < Date.parse(workload.metadata.creationTimestamp);
}

type Reporting = KubeObject & { readonly status?: { readonly observedGeneration?: number } };

/** Whether it was just restored and has no status yet. */
export function isArriving(workload: Reporting): boolean {
  return isRestored(workload) && !workload.status?.observedGeneration;
}

/** The plan while the rest of a backup arrives. */
export function awaitRestore(workload: Reporting, { now, view }: Pick<Context, "now" | "view">): Plan | undefined {
  if (!isRestored(workload)) return undefined;
  const { creationTimestamp, namespace } = workload.metadata;
  const wakeAt = Date.parse(creationTimestamp) + RESTORE_TIME;
  const message = "it was restored in mid-release, and gives its pods and revisions a moment to arrive";
  if (now < wakeAt) return { waits: [{ reason: RESTORING, message }], wakeAt };
  // Relist, or a late watch could hide the restored pods and we would create a second set.
  if (isArriving(workload)) for (const source of [podSource, revisionSource]) view.relist(source, namespace);
  return undefined;
}
