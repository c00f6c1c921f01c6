import { CLONESETS, type CloneSet } from "#api/cloneset/schema";
import { ANNOTATION, LABEL } from "#api/keys";
import { count } from "#kube/lists";
import type { PlanContext } from "#runtime/plan";
import type { View } from "#runtime/view";
import { isSpecifiedForDeletion, stateOf } from "#workload/lifecycle/hooks";
import { claimPods, type Ownership, orphansFor } from "#workload/owners/adoption";
import { isActive, isAvailable, type Pod } from "#workload/pod/pod";
import { allowanceFor, isRestored, stableRevisionOf } from "#workload/revisions/allowance";
import type { History, Revision } from "#workload/revisions/revisions";
import { hashOf, planHistory, revisionHashOf, revisionWithHash } from "#workload/revisions/revisions";
import { hashClaimTemplates } from "#workload/templates/claim-templates";
import { type CloneSetPolicy, policyOf } from "./policy.ts";

/** An active pod of the set, with the facts that decisions turn on. */
export interface CloneSetPod {
  readonly pod: Pod;
  readonly name: string;
  /** Of its revision. */
  readonly hash: string;
  /** On the update revision. */
  readonly updated: boolean;
  readonly available: boolean;
  /** Someone asked for its deletion, by label or in `podsToDelete`. */
  readonly specified: boolean;
  /** It waits at the preDelete hook. */
  readonly leaving: boolean;
  /** Its deletion was asked for, and it has not reached the preDelete hook yet. */
  readonly marked: boolean;
}

/** Everything that one pass knows about a set. */
export interface Snapshot {
  readonly set: CloneSet;
  readonly policy: CloneSetPolicy;
  readonly context: PlanContext;
  readonly ownership: Ownership;
  readonly members: readonly CloneSetPod[];
  readonly history: History;
  /** The last revision that every pod was on. */
  readonly current: Revision;
  /** A Rollout's allowance has set the partition. */
  readonly held: boolean;
}

/** A CloneSet adopts only its own pods, after a restore in mid-release. New pods beside them would exceed the step. */
function restoredPods(set: CloneSet, view: View): Pod[] {
  const isOwn = ({ metadata }: Pod): boolean => metadata.labels?.[LABEL.instanceId] !== undefined;
  return isRestored(set) ? orphansFor(view, set).filter(isActive).filter(isOwn) : [];
}

export function takeSnapshot(set: CloneSet, context: PlanContext): Snapshot {
  const annotations = { [ANNOTATION.claimTemplatesHash]: hashClaimTemplates(set.spec.volumeClaimTemplates ?? []) };
  const history = planHistory(context.view, CLONESETS, set, { annotations });
  const written = policyOf(set, context.flags);
  const allowance = allowanceFor(set, history, written.replicas, context.view);
  const policy = allowance ? { ...written, partition: written.replicas - allowance.pods } : written;
  const ownership = claimPods(context.view, CLONESETS, set, restoredPods(set, context.view));
  const listed = new Set(set.spec.scaleStrategy?.podsToDelete);
  const members = ownership.pods.filter(isActive).map((pod): CloneSetPod => {
    const { name } = pod.metadata;
    const hash = revisionHashOf(pod);
    const specified = isSpecifiedForDeletion(pod) || listed.has(name);
    const leaving = stateOf(pod) === "PreparingDelete";
    const available = isAvailable(pod, policy.minReadySeconds, context.now);
    return {
      pod,
      name,
      hash,
      updated: hash === history.update.hash,
      available,
      specified,
      leaving,
      marked: specified && !leaving,
    };
  });
  const converged = members.length === policy.replicas && members.every(({ updated }) => updated);
  const previous = converged ? undefined : revisionWithHash(history, hashOf(set.status?.currentRevision ?? ""));
  const current = stableRevisionOf(set, history) ?? previous ?? history.update;
  return { set, policy, context, ownership, members, history, current, held: allowance !== undefined };
}

export interface Backlog {
  readonly count: number;
  /** The pods move back to the current revision, because the partition was raised. */
  readonly rollback: boolean;
}

/** How many pods should change revision: only while one revision has more than its share and the other fewer. */
export function backlogOf(snapshot: Snapshot, isUpdated: (member: CloneSetPod) => boolean): Backlog {
  const { members, policy, context, current, history } = snapshot;
  if (policy.method === "OnDelete") return { count: 0, rollback: false };
  const staying = members.filter(({ leaving }) => !leaving);
  const updated = count(staying, isUpdated);
  const oldOver = staying.length - updated - policy.partition;
  const newOver = updated - (policy.replicas - policy.partition);
  const mayRollBack = context.gates.CloneSetPartitionRollback && !snapshot.held && current.hash !== history.update.hash;
  const back = mayRollBack ? Math.min(-oldOver, newOver) : 0;
  return back > 0
    ? { count: back, rollback: true }
    : { count: Math.max(0, Math.min(oldOver, -newOver)), rollback: false };
}

/** How many available pods may be taken down now. Surplus pods widen it; missing and unavailable ones narrow it. */
export function disruptionBudget({ members, policy }: Snapshot): number {
  return count(members, ({ available }) => available) - (policy.replicas - policy.maxUnavailable);
}
