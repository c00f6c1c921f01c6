/** Passes over a subset whose pods cannot be scheduled, and tries it again later. */
import { SCHEDULABLE } from "#api/topology";
import type { Subset, SubsetStatus, WorkloadSpread } from "#api/workload-spread/schema";
import { RECOVERY_SECONDS } from "#api/workload-spread/validate";
import { findCondition, transition } from "#kube/conditions";
import { PODS } from "#kube/resource";
import { type Action, type ActionType, act, removeUnchanged } from "#runtime/actions";
import { earliest, type PlanPart } from "#runtime/plan";
import type { EventNote } from "#runtime/telemetry/events";
import { isStuck, stuckAt } from "#workload/placement/placement";
import type { Pod } from "#workload/pod/pod";
import { SUBSET_UNSCHEDULABLE } from "#workload/status/wait-reasons";
import { criticalSecondsOf, isPassedOver } from "./places.ts";

const RESCHEDULE_POD: ActionType = { what: "delete pod", done: "ReschedulePod", failed: "DeletePodFailed" };

export interface Outlook extends PlanPart {
  readonly conditions?: SubsetStatus["conditions"];
  readonly notice?: EventNote;
}

export function outlookOf(spread: WorkloadSpread, subset: Subset, pods: readonly Pod[], now: number): Outlook {
  const seconds = criticalSecondsOf(spread.spec);
  if (seconds === undefined) return {};
  const { name } = subset;
  const before = spread.status?.subsetStatuses?.find((each) => each.name === name)?.conditions;
  const movable = subset === spread.spec.subsets.at(-1) ? [] : pods;
  const stuck = movable.filter((pod) => isStuck(pod, seconds, now));
  const wasClosed = isPassedOver(spread, subset);
  const reopensAt = Date.parse(findCondition(before, SCHEDULABLE)?.lastTransitionTime ?? "") + RECOVERY_SECONDS * 1000;
  const closed = stuck.length > 0 || (wasClosed && now < reopensAt);
  const state = closed
    ? { status: "False", reason: "PodUnschedulable", message: `a pod found no node in ${seconds} s` }
    : { status: "True", reason: "Sufficient", message: "" };
  // Pods are deleted only once the condition is stored, or their replacements would come straight back.
  // The version guard spares one for which the scheduler has found a node since.
  const actions = (wasClosed ? stuck : []).map(
    (pod): Action =>
      act(
        RESCHEDULE_POD,
        pod.metadata.name,
        `subset ${name} had no node for it in ${seconds} s, so its replacement goes to another subset`,
        removeUnchanged(PODS, pod),
      ),
  );
  const message = `subset ${name} could not schedule a pod, and gets no new ones for ${RECOVERY_SECONDS} s`;
  return {
    conditions: [
      transition(before, { type: SCHEDULABLE, ...state, observedGeneration: spread.metadata.generation }, now),
    ],
    actions,
    waits: closed ? [{ reason: SUBSET_UNSCHEDULABLE, subject: name, message, event: "Warning", passive: true }] : [],
    notice:
      wasClosed && !closed
        ? { type: "Normal", reason: "RecoverSchedulable", message: `subset ${name} takes new pods again` }
        : undefined,
    wakeAt: earliest(
      [wasClosed ? reopensAt : undefined, ...movable.map((pod) => stuckAt(pod, seconds))].filter(
        (time) => time !== undefined && time > now,
      ),
    ),
  };
}
