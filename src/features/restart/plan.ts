/** The manager's side of a request: deadlines, the pod's readiness and budget, and clean-up. The agent does the rest. */

import { GATE_CONDITION } from "#api/keys";
import {
  GRACE_CONDITION,
  graceCondition,
  isCompleted,
  RESTART_LABEL,
  RESTARTS,
  type Restart,
  type RestartStatus,
  UNREADY_ACQUIRED,
} from "#api/restart/schema";
import { hasOpenStop } from "#api/restart/stop";
import { findCondition } from "#kube/conditions";
import { entry, isTerminating, keyOf, timestamp, type WholePod } from "#kube/objects";
import { PODS } from "#kube/resource";
import { type Action, type ActionType, act, keepFinalizer, patch } from "#runtime/actions";
import { earliest, mergePlans, type Plan, type PlanContext, type PlanPart, type Wait } from "#runtime/plan";
import { readLive, type View } from "#runtime/view";
import { budgetOf } from "#workload/budget/coverage";
import { gatesForRequest } from "#workload/budget/liveness";
import { budgetReservation, guards, maySpend } from "#workload/budget/reservation";
import { mapHolding } from "#workload/budget/tally";
import { planExpiry } from "#workload/lifecycle/expiry";
import { type Pod, patchPod, slimPod } from "#workload/pod/pod";
import { changeHolders, type Holder } from "#workload/pod/readiness-gates";
import { AWAITING_NODE_AGENT, QUEUED, RESTARTING } from "#workload/status/wait-reasons";

const CLOSE_GATE: ActionType = { what: "close the readiness gate of pod" };
const RELEASE_GATE: ActionType = { what: "release the readiness gate of pod" };
const RETIRE_REQUEST: ActionType = { what: "retire request" };
const RENEW_ENTRY: ActionType = { what: "renew the budget's entry for pod" };
const AGENT_TIMEOUT = 60_000;
/** How often the pod's entry in its budget is renewed: well before the entry would expire. */
const RENEWAL = 3000;

/** The name of the first request for a job's sidecars, and the start of the second's. */
export function terminationName(podUid: string): string {
  return `sidecar-termination-${podUid}`;
}

function holderOf({ metadata }: Restart): Holder {
  return { userAgent: "ContainerRecreateRequest", key: keyOf(metadata) };
}

/** From the server: the cache has no container IDs, and a pod that it lacks may only be new. */
function podOf({ metadata, spec }: Restart, view: View): WholePod | undefined {
  const pod = spec?.podName ? readLive(view, PODS, { namespace: metadata.namespace, name: spec.podName }) : undefined;
  return pod && pod.metadata.uid === metadata.labels?.[RESTART_LABEL.podUid] && !isTerminating(pod) ? pod : undefined;
}

function changeHold(pod: Pod, request: Restart, hold: boolean, now: number): Action[] {
  const holder = holderOf(request);
  const body = changeHolders(pod, hold ? { add: holder } : { drop: [holder] }, now);
  const reason = `request ${request.metadata.name} ${hold ? "is about to restart containers" : "has ended"}`;
  return body
    ? [act(hold ? CLOSE_GATE : RELEASE_GATE, pod.metadata.name, reason, patchPod(pod, body, "version", "status"))]
    : [];
}

function planEnded(request: Restart, { view, now }: PlanContext): Plan {
  const { name, finalizers, labels } = request.metadata;
  if (finalizers?.includes(UNREADY_ACQUIRED)) {
    const pod = podOf(request, view);
    const release = pod ? changeHold(slimPod(pod), request, false, now) : [];
    return { actions: release.length > 0 ? release : keepFinalizer(RESTARTS, request, UNREADY_ACQUIRED, false) };
  }
  // The agent watches by this label, and has yet to report on a stop that is under way.
  if (labels?.[RESTART_LABEL.active] !== undefined && !isTerminating(request) && !hasOpenStop(request)) {
    const write = patch(RESTARTS, request, { metadata: { labels: { [RESTART_LABEL.active]: null } } });
    return { actions: [act(RETIRE_REQUEST, name, "it has ended", write)] };
  }
  return planExpiry(RESTARTS, request, request.spec?.ttlSecondsAfterFinished, now);
}

function snapshotOf({ metadata, spec, status }: Restart, pod: WholePod): RestartStatus["containerStatusSnapshot"] {
  const snapshot = spec.containers.flatMap(({ name, statusContext }) => {
    const found = pod.status?.containerStatuses?.find((each) => each.name === name);
    const startedAt = found?.state?.running?.startedAt;
    if (!found || !startedAt) return [];
    // Another ID is a new container, whatever the node's clock says.
    const isNew =
      found.containerID !== statusContext?.containerID ||
      Date.parse(startedAt) >= Date.parse(metadata.creationTimestamp);
    return isNew
      ? [{ name, ready: found.ready, restartCount: found.restartCount, containerID: found.containerID }]
      : [];
  });
  return snapshot.length > 0 ? snapshot : status?.containerStatusSnapshot;
}

/** The next step towards making the pod unready: finalizer, readiness gate, grace period. Empty once all are done. */
function stepsToUnready(request: Restart, pod: Pod, now: number): Action[] {
  if (!pod.spec.readinessGates.includes(GATE_CONDITION.podReady)) return [];
  const protection = keepFinalizer(RESTARTS, request, UNREADY_ACQUIRED, true);
  return protection.length > 0 ? protection : changeHold(pod, request, true, now);
}

/** A pod can stay ready through a long hook or wait, and its entry in the budget would expire meanwhile. */
function holdBudget(request: Restart, pod: Pod, context: PlanContext): PlanPart {
  const { view, now } = context;
  const gates = gatesForRequest(request, context.gates);
  const disruption = { pod, operation: "UPDATE" } as const;
  const budget = maySpend(disruption, gates) ? budgetOf(view, pod) : undefined;
  if (!budget || !guards(budget, disruption, gates) || budget.status?.desiredAvailable === 0) return {};
  const subject = pod.metadata.name;
  const map = mapHolding(budget.status, pod);
  const enteredAt = Date.parse((map && entry(budget.status?.[map], subject)) ?? "");
  const hasRoom = (budget.status?.unavailableAllowed ?? 0) > 0;
  const reservation = budgetReservation(budget, disruption, "kruise-manager");
  const due = map ? map === "unavailablePods" && now >= enteredAt + RENEWAL : hasRoom;
  const reason = `request ${request.metadata.name} is not done with it`;
  const actions = due ? [{ ...act(RENEW_ENTRY, subject, reason), reservations: [reservation] }] : [];
  return { actions, wakeAt: now + RENEWAL };
}

function waitOf({ spec, status }: Restart, pod: Pod): Wait {
  const { nodeName } = pod.spec;
  if (!status?.phase)
    return {
      reason: AWAITING_NODE_AGENT,
      subject: nodeName,
      message: `the node agent on ${nodeName} has not taken up the request`,
    };
  const subject = spec.podName;
  if (status.phase === "Pending") return { reason: QUEUED, subject, message: `pod ${subject} has an earlier request` };
  const open = status.containerRecreateStates?.filter(({ phase }) => phase === "Pending" || phase === "Recreating");
  const names = (open ?? spec.containers).map(({ name }) => name).join(", ");
  return {
    reason: RESTARTING,
    subject,
    message: `container ${names} of pod ${subject} has not restarted and become ready`,
  };
}

export function planRequest(request: Restart, context: PlanContext): Plan {
  if (isCompleted(request) || isTerminating(request)) return planEnded(request, context);
  const { view, now } = context;
  const { metadata, spec, status } = request;
  const end = (message: string): Plan => ({
    status: { ...status, phase: "Completed", completionTime: timestamp(now), message },
  });
  const whole = podOf(request, view);
  if (!whole) return end("the pod was deleted or replaced, so there is nothing to restart");
  const created = Date.parse(metadata.creationTimestamp);
  const silentUntil = status?.phase ? undefined : created + AGENT_TIMEOUT;
  const deadline = spec.activeDeadlineSeconds === undefined ? undefined : created + spec.activeDeadlineSeconds * 1000;
  const silent = silentUntil !== undefined && now >= silentUntil;
  // A request to stop a job's sidecars is made only once, so giving up would leave the job running for ever.
  if (silent && !metadata.name.startsWith(terminationName(whole.metadata.uid)))
    return end("no node agent took up the request within a minute; see `trimtab doctor`");
  if (deadline !== undefined && now >= deadline)
    return end("the containers were not ready again within activeDeadlineSeconds; check the pod");
  const pod = slimPod(whole);

  const wait: Wait = { ...waitOf(request, pod), ...(silent && { event: "Warning", passive: true }) };
  const waiting = mergePlans(holdBudget(request, pod, context), {
    waits: [wait],
    wakeAt: earliest([silent ? undefined : silentUntil, deadline]),
  });
  if (status?.phase !== "Recreating") return waiting;
  const drains =
    spec.strategy?.unreadyGracePeriodSeconds !== undefined && !findCondition(status.conditions, GRACE_CONDITION);
  const steps = drains ? stepsToUnready(request, pod, now) : [];
  const conditions =
    drains && steps.length === 0 ? [...(status.conditions ?? []), graceCondition(timestamp(now))] : status.conditions;
  return {
    ...mergePlans(waiting, { actions: steps }),
    status: { ...status, conditions, containerStatusSnapshot: snapshotOf(request, whole) },
  };
}
