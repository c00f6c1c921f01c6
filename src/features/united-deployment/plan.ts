import type { UnitedDeployment } from "../../api/united-deployment/schema.ts";
import { adaptiveOf, isBounded, subsetsOf, totalOf } from "../../api/united-deployment/settings.ts";
import { allocationProblems } from "../../api/united-deployment/validate.ts";
import { isTerminating } from "../../kube/meta.ts";
import { describeProblem } from "../../kube/problem.ts";
import type { PlanContext } from "../../runtime/feature.ts";
import { earliest, type Plan, type Wait } from "../../runtime/plan.ts";
import { shareAdaptively } from "./adaptive.ts";
import { allocateEvenly, allocateInOrder, boundsOf } from "./allocation.ts";
import { planHistory, trimHistory } from "./history.ts";
import { membersOf, unitedRevisionOf } from "./members.ts";
import { provision, type Steps } from "./provision.ts";
import { markPods, shareWithReserves } from "./reserve.ts";
import type { Snapshot, SubsetShare } from "./snapshot.ts";
import { progressOf, statusOf, type UpdateSummary } from "./status.ts";
import { subsetTemplateOf } from "./workload-kinds.ts";

function sharesOf(snapshot: Snapshot, { condition }: UpdateSummary): SubsetShare[] {
  const { united, total, members } = snapshot;
  const adaptive = adaptiveOf(united.spec);
  if (adaptive?.reserves) return shareWithReserves(snapshot, adaptive, Date.parse(condition.lastTransitionTime));
  if (adaptive) return shareAdaptively(snapshot, adaptive);
  const subsets = subsetsOf(united.spec);
  const [bounds, present] = [subsets.map((subset) => boundsOf(subset, total)), members.map(({ size }) => size)];
  const sizes = subsets.some(isBounded)
    ? allocateInOrder(total, subsets, bounds)
    : allocateEvenly(total, subsets, present);
  return members.map((member, at) => ({ member, replicas: sizes[at] ?? 0 }));
}

function lastingWaits({ united }: Snapshot, shares: readonly SubsetShare[]): Wait[] {
  const impossible = allocationProblems(united.spec).map((problem): Wait => {
    const message = `serving the subsets in list order, as their sizes cannot all be met: ${describeProblem(problem)}`;
    // The space is in OpenKruise's reason too, and alerts match on it.
    return { reason: "Failed SpecifySubsetReplicas", message, event: "Warning", passive: true };
  });
  const closed = shares.flatMap(({ member: { subset, workload }, schedulable, reserved }): Wait[] => {
    if (schedulable?.status !== "False") return [];
    const message = reserved
      ? `subset ${subset.name} has stand-ins until its reserved pods have proved ready`
      : `subset ${subset.name} could not schedule a pod, so later subsets take its share`;
    return [
      { reason: "SubsetUnschedulable", subject: workload?.metadata.name, message, event: "Normal", passive: true },
    ];
  });
  return [...impossible, ...closed];
}

export function planUnited(united: UnitedDeployment, context: PlanContext): Plan {
  const { view, now } = context;
  if (isTerminating(united)) return {};
  const subsetTemplate = subsetTemplateOf(united.spec?.template);
  if (!subsetTemplate) {
    const message = "spec.template must have exactly one kind of template";
    return { waits: [{ reason: "FailedFindSubsets", message, event: "Warning", passive: true }] };
  }
  const members = membersOf(view, united, subsetTemplate.subsetKind);
  // A watch that is late would hide a workload that has just been orphaned, or one created a moment ago.
  if (members.some(({ workload }) => !workload))
    view.relist(subsetTemplate.subsetKind.source, united.metadata.namespace);
  const carried = members.map(({ workload }) => workload && unitedRevisionOf(workload));
  const history = planHistory(view, united, subsetTemplate, carried);
  const snapshot = { ...subsetTemplate, united, members, total: totalOf(united.spec), revision: history.name, now };
  const progress = progressOf(snapshot);
  const shares = sharesOf(snapshot, progress);
  const provided: Steps = history.recorded ? provision(view, snapshot, shares) : { actions: [], waits: [] };
  const trimming =
    history.actions.length > 0 ? [] : trimHistory(united, history, [progress.currentRevision, ...carried]);
  const actions = [...history.actions, ...provided.actions, ...shares.flatMap(markPods), ...trimming];
  const status = statusOf(snapshot, progress, shares, { ...provided, actions }, context);
  return {
    status: { ...status, collisionCount: history.collisionCount || undefined },
    actions,
    waits: [...provided.waits, ...lastingWaits(snapshot, shares)],
    wakeAt: earliest(shares.map(({ wakeAt }) => wakeAt)),
  };
}
