import { CLONESETS, type CloneSet } from "#api/cloneset/schema";
import { ANNOTATION } from "#api/keys";
import { read } from "#api/metadata/reader";
import { shareOf } from "#api/rollout/hold";
import { INFLATED } from "#api/rollout/keys";
import { BLUE_GREEN_STRATEGY } from "#api/rollout/records";
import { count } from "#kube/lists";
import type { PlanContext } from "#runtime/plan";
import { isSpecifiedForDeletion, stateOf } from "#workload/lifecycle/hooks";
import type { Ownership } from "#workload/owners/adoption";
import { isActive, isAvailable, type Pod } from "#workload/pod/pod";
import { type Allowance, allowanceFor, stableRevisionOf } from "#workload/revisions/allowance";
import { trackedClaims } from "#workload/revisions/claims";
import type { History, Revision } from "#workload/revisions/revisions";
import { hashOf, planHistory, revisionHashOf, revisionWithHash } from "#workload/revisions/revisions";
import { hashClaimTemplates } from "#workload/templates/claim-templates";
import { ownershipOf } from "./adoption.ts";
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
  /** Of a blue-green release that stands still. It is left as it is, and counts towards no size. */
  readonly aside: boolean;
  /** Its revision was rolled back before the present release began. */
  readonly leftover: boolean;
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

/** In blue-green the set is larger by its new pods, and the partition keeps a full set of stable ones. */
function policyUnder(
  { pods, tolerated, beside }: Allowance,
  written: CloneSetPolicy,
  active: readonly Pod[],
  { update }: History,
  stable: Revision | undefined,
): CloneSetPolicy {
  const { replicas } = written;
  if (!beside || stable?.hash === update.hash) return { ...written, partition: replicas - pods };
  const updated = count(active, (pod) => revisionHashOf(pod) === update.hash);
  const added = beside.granted ? Math.max(pods, Math.min(updated, tolerated, replicas)) : 0;
  return { ...written, replicas: replicas + added, partition: replicas };
}

/**
 * Kruise Rollouts holds a blue-green release by `maxSurge` and an endless `minReadySeconds`. Until its Rollout has
 * recorded that as a hold, the stable pods would all count as unavailable, and be replaced at once.
 */
function unrecordedAllowance(
  set: CloneSet,
  { replicas, partition, minReadySeconds }: CloneSetPolicy,
): Allowance | undefined {
  if (minReadySeconds < INFLATED.minReadySeconds || !read(BLUE_GREEN_STRATEGY, set.metadata)) return undefined;
  const granted = partition < replicas;
  const pods = granted ? shareOf(set.spec.updateStrategy?.rollingUpdate?.maxSurge, replicas) : 0;
  return { pods, all: false, tolerated: Infinity, moving: [], beside: { granted } };
}

export function takeSnapshot(set: CloneSet, context: PlanContext, reverted?: History): Snapshot {
  const annotations = { [ANNOTATION.claimTemplatesHash]: hashClaimTemplates(set.spec.volumeClaimTemplates ?? []) };
  const history = reverted ?? planHistory(context.view, CLONESETS, set, { annotations, tracked: trackedClaims(set) });
  const written = policyOf(set, context.flags);
  const unrecorded = unrecordedAllowance(set, written);
  const allowance = unrecorded ?? allowanceFor(set, history, written.replicas, context.view);
  const ownership = ownershipOf(set, written, context.view);
  const active = ownership.pods.filter(isActive);
  const stable = unrecorded
    ? revisionWithHash(history, hashOf(set.status?.currentRevision ?? ""))
    : stableRevisionOf(set, history);
  const policy = allowance ? policyUnder(allowance, written, active, history, stable) : written;
  const listed = new Set(set.spec.scaleStrategy?.podsToDelete);
  // With no budget a leftover needs a surge pod, which a deletion gets. That must not cost claims that an update keeps.
  const keepsClaims = policy.method !== "ReCreate" && !!set.spec.volumeClaimTemplates?.length;
  const surgesLeftovers = policy.maxUnavailable === 0 && !keepsClaims;
  const members = active.map((pod): CloneSetPod => {
    const { name } = pod.metadata;
    const hash = revisionHashOf(pod);
    const other = allowance?.beside !== undefined && stable !== undefined && hash !== stable.hash;
    const granted = allowance?.beside?.granted ?? false;
    const leftover = allowance?.isLeftover?.(hash) ?? false;
    const superseded = (other && granted && hash !== history.update.hash) || (leftover && surgesLeftovers);
    const specified = isSpecifiedForDeletion(pod) || listed.has(name) || superseded;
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
      aside: other && !granted,
      leftover,
    };
  });
  const converged = members.length === policy.replicas && members.every(({ updated }) => updated);
  // A set that has just adopted its pods has no status, and a partition must go on keeping their revision.
  const last = set.status?.currentRevision ?? members.find(({ updated }) => !updated)?.hash ?? "";
  const previous = converged ? undefined : revisionWithHash(history, hashOf(last));
  const current = stable ?? previous ?? history.update;
  return { set, policy, context, ownership, members, history, current, held: allowance !== undefined };
}

/** In a release, a Service may be pinned to the stable pods, so those of a superseded template go before them. */
export function mayBePinned({ held, current }: Snapshot, { available, hash }: CloneSetPod): boolean {
  return held && available && hash === current.hash;
}

/** Those of the group that a scale-in takes last, because it has pods of a superseded template too. */
export function pinnedAmong(snapshot: Snapshot, group: readonly CloneSetPod[]): ReadonlySet<CloneSetPod> {
  const mixed = group.some(({ hash }) => hash !== snapshot.current.hash);
  return new Set(mixed ? group.filter((member) => mayBePinned(snapshot, member)) : []);
}

export interface Backlog {
  readonly count: number;
  /** While any pod should move: how many the revision that they leave has beyond its share, surge pods' places included. */
  readonly excess: number;
  /** How many more pods the update revision may have. */
  readonly room: number;
  /** The pods move back to the current revision, because the partition was raised. */
  readonly rollback: boolean;
}

/** How many pods should change revision: only while one revision has more than its share and the other fewer. */
export function backlogOf(snapshot: Snapshot, isUpdated: (member: CloneSetPod) => boolean): Backlog {
  const { members, policy, context, current, history } = snapshot;
  if (policy.method === "OnDelete") return { count: 0, excess: 0, room: 0, rollback: false };
  const staying = members.filter(({ leaving, aside }) => !leaving && !aside);
  const updated = count(staying, isUpdated);
  const oldOver = staying.length - updated - policy.partition;
  const newOver = updated - (policy.replicas - policy.partition);
  const mayRollBack = context.gates.CloneSetPartitionRollback && !snapshot.held && current.hash !== history.update.hash;
  const back = mayRollBack ? Math.min(-oldOver, newOver) : 0;
  if (back > 0) return { count: back, excess: newOver, room: 0, rollback: true };
  const room = Math.max(-newOver, 0);
  const due = Math.max(0, Math.min(oldOver, room));
  return { count: due, excess: due > 0 ? oldOver : 0, room, rollback: false };
}

/** How many available pods may be taken down now. Surplus pods widen it; missing and unavailable ones narrow it. */
export function disruptionBudget({ members, policy }: Snapshot): number {
  return count(members, ({ available }) => available) - (policy.replicas - policy.maxUnavailable);
}
