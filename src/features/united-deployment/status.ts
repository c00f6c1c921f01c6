import { LABEL } from "#api/keys";
import type { SubsetStatus, UnitedStatus } from "#api/united-deployment/schema";
import { adaptiveOf } from "#api/united-deployment/settings";
import { type Condition, findCondition, transition } from "#kube/conditions";
import { sum } from "#kube/lists";
import { selectorText } from "#kube/selector";
import type { ActionType } from "#runtime/actions";
import type { MergedPart, PlanContext } from "#runtime/plan";
import { isReady } from "#workload/pod/pod";
import { failureCondition } from "#workload/status/failure-condition";
import { partitionFor, type Snapshot, type SubsetShare, unitedRevisionOf } from "./members.ts";
import { isProvisioning } from "./provision.ts";

export interface UpdateSummary {
  readonly updatedReplicas: number;
  readonly updatedReadyReplicas: number;
  readonly currentRevision: string;
  readonly condition: Condition & { readonly lastTransitionTime: string };
}

const reportedBy = ({ members }: Snapshot, field: "replicas" | "readyReplicas"): number =>
  sum(members.map(({ workload }) => workload?.status?.[field] ?? 0));

export function progressOf(snapshot: Snapshot): UpdateSummary {
  const { united, members, revision, total, now } = snapshot;
  const { status } = united;
  const updated = members.flatMap(({ pods }) => pods).filter((pod) => unitedRevisionOf(pod) === revision);
  const ready = updated.filter(isReady).length;
  // Workloads that have just been created report no pods.
  const done = ready >= Math.max(reportedBy(snapshot, "replicas") - (status?.reservedPods ?? 0), total);
  const currentRevision = done ? revision : status?.currentRevision || revision;
  const state =
    currentRevision === revision
      ? { status: "True", reason: "UnitedDeploymentRevisionUpdated" }
      : { status: "False", reason: "UnitedDeploymentRevisionUpdating" };
  // A further change in mid-update restarts the clock by which pending pods are judged.
  const before = status?.updatedRevision === revision ? status.conditions : undefined;
  return {
    updatedReplicas: updated.length,
    updatedReadyReplicas: ready,
    currentRevision,
    condition: transition(before, { type: "UnitedDeploymentUpdated", ...state }, now),
  };
}

function subsetFailure({ united, subsetKind, members, now }: Snapshot): Condition[] {
  const [message] = members.flatMap(({ workload }) =>
    (workload?.status?.conditions ?? [])
      .filter(({ type, status }) => status === "True" && /^Failed|Failure$/.test(type))
      .map((failure) => `${subsetKind.title} ${workload?.metadata.name}: ${failure.message ?? failure.type}`),
  );
  const failed = { type: "SubsetFailure", status: "True", reason: "Error", message };
  return message ? [transition(united.status?.conditions, failed, now)] : [];
}

function writeConditions(
  { united, members }: Snapshot,
  { actions, waits }: MergedPart,
  context: PlanContext,
): Condition[] {
  const old = united.status?.conditions;
  function outcome(type: string, belongs: (action: ActionType) => boolean, obstacle?: string): Condition {
    const [failed] = failureCondition(
      old,
      { type, belongs, acting: actions.some((action) => belongs(action.type)), obstacle },
      context,
    );
    const state = failed ? { status: "False", reason: "Error", message: failed.message } : { status: "True" };
    return transition(old, { type, ...state }, context.now);
  }
  const provisioned = outcome("SubsetProvisioned", isProvisioning);
  const begun = findCondition(old, provisioned.type) || members.some(({ workload }) => workload);
  const obstacle = waits.find(({ event }) => event === "Warning")?.message;
  return [
    ...(begun || provisioned.status === "False" ? [provisioned] : []),
    outcome("SubsetUpdated", (action) => !isProvisioning(action), obstacle),
  ];
}

export function statusOf(
  snapshot: Snapshot,
  { condition, ...progress }: UpdateSummary,
  shares: readonly SubsetShare[],
  steps: MergedPart,
  context: PlanContext,
): UnitedStatus {
  const { united, revision } = snapshot;
  const reservedPods = sum(shares.map(({ reserved }) => reserved?.size ?? 0));
  const unreserved = adaptiveOf(united.spec)?.reserves ? `,${LABEL.reservedPod}=false` : "";
  return {
    ...progress,
    observedGeneration: united.metadata.generation,
    replicas: Math.max(reportedBy(snapshot, "replicas") - reservedPods, 0),
    readyReplicas: reportedBy(snapshot, "readyReplicas"),
    reservedPods: reservedPods || undefined,
    updatedRevision: revision,
    labelSelector: selectorText(united.spec.selector) + unreserved,
    subsetStatuses: shares.map(
      ({ member, replicas, reserved, schedulable }): SubsetStatus => ({
        name: member.subset.name,
        replicas: replicas || undefined,
        partition: partitionFor(united, member, replicas) || undefined,
        readyReplicas: member.workload?.status?.readyReplicas || undefined,
        reservedPods: reserved?.size || undefined,
        conditions: schedulable && [schedulable],
      }),
    ),
    conditions: [...writeConditions(snapshot, steps, context), ...subsetFailure(snapshot), condition],
  };
}
