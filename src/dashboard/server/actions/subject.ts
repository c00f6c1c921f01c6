/** The objects that an action is about, from the watches or from the API server, and the digest that stands for them. */
import { holdOf } from "#api/rollout/hold";
import { ROLLOUT_ANNOTATION } from "#api/rollout/keys";
import { progressOf, ROLLOUTS, type Rollout } from "#api/rollout/schema";
import { APPROVAL, type HistoryEntry, historyOf, type Objection, type Release } from "#features/rollout/commands";
import type { ReleaseTarget } from "#features/rollout/kinds/kind";
import { undoDestination } from "#features/rollout/undo";
import type { Access } from "#kube/client/change";
import { digest } from "#kube/hash";
import { isTerminating, type KubeObject } from "#kube/objects";
import { byNamespace, type View } from "#runtime/view";
import { releaseKindOf, resourceOf, VERB_KINDS } from "#verbs/kinds";
import { ownDestination, ownHistory } from "#verbs/revisions";
import { type Target as Named, refersTo, releaseAmong, releaseOf, wordFor } from "#verbs/target";
import { rolloutSource } from "#workload/sources";
import { listedSourceOf } from "#workload/status/listing";
import type { Target } from "../../protocol.ts";
import { Refusal } from "../failure.ts";

export const ROLLOUT = "rollout";

export interface Workload {
  readonly target: Named;
  readonly object: KubeObject;
}

/** It has a Rollout, a workload or both. With a workload, `release` is there if `rollout` is. */
export interface Subject {
  readonly rollout?: Rollout;
  readonly workload?: Workload;
  readonly release?: Release;
  /** How often this dashboard has restarted the workload. */
  readonly restarts?: number;
}

/** Undefined for a kind that is no workload. */
export function workloadNamed({ kind, name }: Target): Named | undefined {
  return VERB_KINDS.map((type) => ({ type, name })).find((each) => wordFor(each) === `${kind}/${name}`);
}

function workloadOf({ spec: { workloadRef } }: Rollout): Named | undefined {
  const all = VERB_KINDS.filter(releaseKindOf).map((type) => ({ type, name: workloadRef?.name }));
  return all.find((each) => each.name && refersTo(workloadRef, each));
}

function ofRollout(rollout: Rollout, target: Named | undefined, object: KubeObject | undefined): Subject {
  const kind = target && releaseKindOf(target.type);
  if (!target || !kind || !object) return { rollout };
  return { rollout, workload: { target, object }, release: { rollout, kind, workload: object as ReleaseTarget } };
}

/** Undefined if the object does not exist. */
export function cachedSubject(asked: Target, view: View): Subject | undefined {
  const { namespace = "", name } = asked;
  const cached = (target?: Named): KubeObject | undefined =>
    target && view.get(listedSourceOf(resourceOf(target.type)), { namespace, name: target.name });
  if (asked.kind === ROLLOUT) {
    const rollout = view.get(rolloutSource, { namespace, name });
    return rollout && ofRollout(rollout, workloadOf(rollout), cached(workloadOf(rollout)));
  }
  const target = workloadNamed(asked);
  const object = cached(target);
  if (!target || !object) return undefined;
  const rollouts = view.isOff?.(rolloutSource) ? [] : view.find(rolloutSource, byNamespace, namespace);
  const release = releaseAmong(rollouts, target, object);
  return { rollout: release?.rollout, workload: { target, object }, release };
}

export async function liveSubject(access: Access, asked: Target): Promise<Subject> {
  const { client, namespace } = access;
  const live = async (target?: Named): Promise<KubeObject | undefined> =>
    target && client.get(resourceOf(target.type), { namespace, name: target.name });
  const gone = new Refusal("NotFound", `${asked.kind}/${asked.name} was not found in namespace ${namespace}`);
  if (asked.kind === ROLLOUT) {
    const rollout = await client.get(ROLLOUTS, { namespace, name: asked.name });
    if (!rollout) throw gone;
    return ofRollout(rollout, workloadOf(rollout), await live(workloadOf(rollout)));
  }
  const target = workloadNamed(asked);
  const object = await live(target);
  if (!target || !object) throw gone;
  const release = await releaseOf(access, target, object);
  return { rollout: release?.rollout, workload: { target, object }, release };
}

export async function historyFor(access: Access, { workload, release }: Subject): Promise<HistoryEntry[]> {
  if (release) return historyOf(access, release);
  return workload ? ownHistory(access, workload.target, workload.object) : [];
}

/** Where an undo would go, given the workload's revisions. */
export function destinationOf(
  { workload, release }: Subject,
  all: readonly HistoryEntry[],
): HistoryEntry | Objection | undefined {
  if (release) return undoDestination(release, all);
  return workload && ownDestination(workload.target, workload.object, all);
}

function rolloutState(rollout: Rollout, rolledBack: boolean): unknown {
  const { metadata, spec, status } = rollout;
  const { holdID, canaryRevision, currentStepIndex, currentStepState, nextStepIndex, promoteFull, abort } =
    progressOf(status) ?? {};
  // A step's other states follow one another as its pods become ready, and so does the end of a rollback.
  const stop = ["StepPaused", APPROVAL.currentStepState].find((state) => state === currentStepState);
  const step = !rolledBack && { currentStepIndex, nextStepIndex, stop, promoteFull, abort };
  const asks = [ROLLOUT_ANNOTATION.retry, ROLLOUT_ANNOTATION.override].map((key) => metadata.annotations?.[key]);
  return { uid: metadata.uid, deleted: isTerminating(rollout), spec, holdID, canaryRevision, step, asks };
}

function workloadState(object: KubeObject & { readonly spec?: Readonly<Record<string, unknown>> }): unknown {
  const { template, paused, strategy, updateStrategy } = object.spec ?? {};
  const hold = holdOf(object);
  // A hold derives these fields from the number of replicas.
  const pace = hold
    ? { id: hold.id, ending: hold.ending, returning: hold.returning, rejected: hold.rejected?.from }
    : { paused, strategy, updateStrategy };
  return { uid: object.metadata.uid, deleted: isTerminating(object), template, pace };
}

/** Changes with all that decides what an action does, and not with the number or the health of pods. */
export function stateOf({ rollout, workload, restarts }: Subject): string {
  const rolledBack = workload !== undefined && holdOf(workload.object)?.rejected !== undefined;
  return digest({
    rollout: rollout && rolloutState(rollout, rolledBack),
    workload: workload && workloadState(workload.object),
    restarts,
  });
}

/** The state and, after a dot, where an undo would go. Someone who may not read revisions has no second part. */
export function seenOf(subject: Subject, all: readonly HistoryEntry[] | undefined): string {
  const to = all && destinationOf(subject, all);
  return `${stateOf(subject)}.${to && "label" in to ? digest(to.label) : ""}`;
}
