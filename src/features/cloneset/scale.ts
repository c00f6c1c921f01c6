import { LABEL } from "#api/keys";
import { count } from "#kube/lists";
import { entry } from "#kube/objects";
import { CLAIMS } from "#kube/resource";
import { type Action, act, remove } from "#runtime/actions";
import { mergePlans, type PlanPart, type Wait, waitReason } from "#runtime/plan";
import type { PodAction } from "#workload/budget/spend";
import { enterState, stateOf } from "#workload/lifecycle/hooks";
import { DELETE_POD, KEEP_POD, retirePod } from "#workload/lifecycle/pod-actions";
import { CREATE_POD } from "#workload/pod/new-pod";
import { inDeletionOrder } from "#workload/pod/order";
import { type Pod, patchPod } from "#workload/pod/pod";
import { nodeSource } from "#workload/sources";
import { SCALE_UP_LIMITED, SYMPTOM } from "#workload/status/wait-reasons";
import type { Claims } from "./claims.ts";
import { createPods } from "./create.ts";
import { instanceIdOf } from "./instances.ts";
import { backlogOf, type CloneSetPod, disruptionBudget, pinnedAmong, type Snapshot } from "./snapshot.ts";
import { inSpreadOrder, surgeAnnotations } from "./spread.ts";

const DELETION_LIMITED = waitReason(
  "DeletionLimited",
  "wait for more pods to be available, or raise maxUnavailable",
  SYMPTOM,
);

/** Enough for eight slow-start waves. A plan expires before more could start, and the next plan does the rest. */
const MOST_CREATIONS = 255;

export interface Scaling extends PlanPart<PodAction> {
  /** Scaling has work that it cannot do at present. */
  readonly stalled?: boolean;
}

/** How many pods there should be, and how many of them old. */
interface DesiredSize {
  readonly size: number;
  readonly oldQuota: number;
  /** The pods that count towards that size. */
  readonly counted: readonly CloneSetPod[];
  readonly down: number;
  isUpdated(this: void, member: CloneSetPod): boolean;
}

function targetOf(snapshot: Snapshot): DesiredSize {
  const { members, policy, context } = snapshot;
  const isUpdated = ({ updated, pod }: CloneSetPod): boolean =>
    updated || (context.gates.PreparingUpdateAsUpdate && stateOf(pod) === "PreparingUpdate");
  const backlog = backlogOf(snapshot, isUpdated);
  const marked = members.filter((member) => member.marked);
  const down = count(members, (member) => !member.available && !member.marked);
  const forMarked = Math.min(Math.max(down + marked.length - policy.maxUnavailable, 0), marked.length);
  // Not `backlog.count`, which falls with each surge pod that is made.
  const surge = Math.min(policy.maxSurge, Math.max(backlog.excess, forMarked));
  // Surge pods are on the new revision, unless one replaces an old pod that was marked, or the set is rolling back.
  const oldSurge =
    forMarked >= backlog.excess ? Math.max(0, surge - count(marked, isUpdated)) : backlog.rollback ? surge : 0;
  const counted = members.filter(({ leaving, aside }) => !aside && !(leaving && policy.excludeLeaving));
  return { size: policy.replicas + surge, oldQuota: policy.partition + oldSurge, counted, down, isUpdated };
}

function leastLossFirst({ set, context }: Snapshot, group: readonly CloneSetPod[]): CloneSetPod[] {
  const byPod = new Map(group.map((member) => [member.pod, member]));
  const keys = set.spec.template.spec.topologySpreadConstraints?.map(({ topologyKey }) => topologyKey) ?? [];
  const domainOf = ({ spec: { nodeName } }: Pod, key: string): string | undefined =>
    nodeName ? entry(context.view.get(nodeSource, { name: nodeName })?.metadata.labels, key) : undefined;
  const isAvailable = (pod: Pod): boolean => byPod.get(pod)?.available ?? false;
  return inDeletionOrder([...byPod.keys()], isAvailable, { keys, domainOf }).flatMap((pod) => byPod.get(pod) ?? []);
}

/** Old pods above their quota go first, however healthy; the rest of the surplus comes from the new pods. */
function surplusPods(snapshot: Snapshot, { size, oldQuota, counted, isUpdated }: DesiredSize): CloneSetPod[] {
  const surplus = counted.length - size;
  if (surplus <= 0 || snapshot.members.some(({ marked, leaving }) => marked || leaving)) return [];
  const old = counted.filter((member) => !isUpdated(member));
  const fromOld = Math.min(Math.max(old.length - oldQuota, 0), surplus);
  const take = (group: readonly CloneSetPod[], wanted: number, gone: readonly CloneSetPod[] = []): CloneSetPod[] =>
    wanted > 0 ? inSpreadOrder(snapshot, leastLossFirst(snapshot, group), gone).slice(0, wanted) : [];
  const last = pinnedAmong(snapshot, old);
  const first = take(
    old.filter((member) => !last.has(member)),
    fromOld,
  );
  const oldSurplus = [...first, ...take([...last], fromOld - first.length, first)];
  return [...oldSurplus, ...take(counted.filter(isUpdated), surplus - fromOld, oldSurplus)];
}

function retireMember(
  { set, context }: Snapshot,
  claims: Claims,
  { pod, available }: CloneSetPod,
  reason: string,
): PodAction[] {
  const itsClaims = (claims.get(instanceIdOf(pod) ?? "") ?? []).filter(({ metadata }) => !metadata.deletionTimestamp);
  return retirePod(pod, { reason, lifecycle: set.spec.lifecycle, down: !available }, context.now).map((action) =>
    action.type === DELETE_POD
      ? { ...action, writes: [...action.writes, ...itsClaims.map((claim) => remove(CLAIMS, claim))] }
      : action,
  );
}

/** Deletes surplus pods: unavailable ones at once, and available ones only as far as maxUnavailable allows. */
function shrink(snapshot: Snapshot, claims: Claims, surplus: readonly CloneSetPod[], budget: number): Scaling {
  const { members, policy } = snapshot;
  const wanted = [
    ...members.filter(({ leaving }) => leaving),
    ...leastLossFirst(
      snapshot,
      members.filter(({ marked }) => marked),
    ),
    ...surplus,
  ];
  const held = new Set(wanted.filter(({ available }) => available).slice(Math.max(budget, 0)));
  const reasonFor = ({ leaving, pod, name, specified }: CloneSetPod): string => {
    if (leaving) return "its preDelete hook has let it go";
    if (!specified) return `the set has more pods than it needs for ${policy.replicas} replicas`;
    if (pod.metadata.labels?.[LABEL.specifiedDelete] !== undefined) return "it is marked for deletion";
    const listed = snapshot.set.spec.scaleStrategy?.podsToDelete?.includes(name);
    return listed ? "it is in podsToDelete" : "its revision is neither the stable one nor the one being released";
  };
  const message = `deleting more pods would leave fewer than ${policy.replicas - policy.maxUnavailable} available`;
  return {
    actions: wanted
      .filter((member) => !held.has(member))
      .flatMap((member) => retireMember(snapshot, claims, member, reasonFor(member))),
    waits: held.size > 0 ? [{ reason: DELETION_LIMITED, message, event: "Normal" }] : [],
  };
}

/** Pods that only a scale-in sent to the preDelete hook come back if they are needed after all. */
function recall({ set, members, policy, context }: Snapshot): Action[] {
  const { preDelete, inPlaceUpdate } = set.spec.lifecycle ?? {};
  const shortfall = policy.replicas - count(members, ({ marked, leaving }) => !marked && !leaving);
  if (shortfall <= 0 || preDelete?.markPodNotReady || inPlaceUpdate?.markPodNotReady) return [];
  return members
    .filter(({ leaving, specified }) => leaving && !specified)
    .slice(0, shortfall)
    .map(({ pod, name }) =>
      act(
        KEEP_POD,
        name,
        "the set needs it again",
        patchPod(pod, enterState(pod, "PreparingNormal", context.now) ?? {}, "version"),
      ),
    );
}

function grow(snapshot: Snapshot, claims: Claims, { size, oldQuota, counted, down, isUpdated }: DesiredSize): Scaling {
  const { policy, context, current, history } = snapshot;
  const missing = size - counted.length;
  const allowed = Math.min(missing, Math.max(policy.scaleLimit - down, 0));
  const oldMissing = oldQuota - count(counted, (member) => !isUpdated(member));
  const revisions = Array.from({ length: Math.min(allowed, MOST_CREATIONS) }, (_, i) =>
    i < oldMissing ? current : history.update,
  );
  const { rollback } = backlogOf(snapshot, isUpdated);
  const outdated = counted.filter((member) => isUpdated(member) === rollback);
  const annotations = surgeAnnotations(snapshot, outdated, size - policy.replicas);
  const created = createPods(snapshot, claims, revisions, `the set has ${counted.length} of ${size} pods`, annotations);
  const message = `scaleStrategy.maxUnavailable lets only ${policy.scaleLimit} pods be unavailable at a time`;
  const limited: Wait[] = allowed < missing ? [{ reason: SCALE_UP_LIMITED, message, event: "Warning" }] : [];
  const stalled = !created.actions?.length || (context.failures?.some(({ type }) => type === CREATE_POD) ?? false);
  // With too few pods nothing is deleted, except unavailable pods that may be blocking the creation of new ones.
  const cleared = stalled ? shrink(snapshot, claims, [], 0).actions : [];
  return { ...mergePlans(created, { actions: cleared, waits: limited }), stalled };
}

export function planScale(snapshot: Snapshot, claims: Claims): Scaling {
  const recalled = recall(snapshot);
  if (recalled.length > 0) return { actions: recalled };
  const target = targetOf(snapshot);
  if (target.counted.length < target.size) return grow(snapshot, claims, target);
  return shrink(snapshot, claims, surplusPods(snapshot, target), disruptionBudget(snapshot));
}
