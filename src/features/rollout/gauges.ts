/** A Rollout's metrics. */
import { ROLLOUTS, type RolloutStatus, stepsOf } from "#api/rollout/schema";
import { findCondition } from "#kube/conditions";
import type { MetricSpec } from "#runtime/telemetry/metrics";
import { type Gauges, replicaGauges } from "#workload/status/gauges";
import type { Snapshot } from "./machine/snapshot.ts";

function metric(name: string, help: string, ...labels: string[]): MetricSpec {
  return { name: `trimtab_rollout_${name}`, help, labelNames: ["namespace", "name", ...labels] };
}

const STEP = metric("step", "The step under way, from 1, or 0 outside a release.");
const STEPS = metric("steps", "How many steps there are.");
const STATE = metric("state", "1, for the state that the Rollout is in.", "state");
const SINCE = metric("state_start_time_seconds", "When the Rollout entered that state.", "state");

/** In a step, the step's state. Otherwise the reason of the `Progressing` condition, or outside a release the phase. */
function stateOf({ phase = "Initial", conditions, canaryStatus }: RolloutStatus): { state: string; since?: string } {
  const progressing = findCondition(conditions, "Progressing");
  if (phase !== "Progressing")
    return { state: phase, since: (findCondition(conditions, "Terminating") ?? progressing)?.lastTransitionTime };
  if (progressing?.reason !== "InRolling")
    return { state: progressing?.reason ?? phase, since: progressing?.lastUpdateTime };
  const { currentStepState = "", currentStepIndex = 0, nextStepIndex = 0, promoteFull } = canaryStatus ?? {};
  // A promotion or jump that waits for pods to recover is reported like an approval that waits.
  const told = currentStepState === "StepPaused" && (promoteFull || nextStepIndex > currentStepIndex + 1);
  return { state: told ? "StepReady" : currentStepState, since: canaryStatus?.lastUpdateTime };
}

export function rolloutGauges(
  { rollout, kind, workload, hold, observed }: Snapshot,
  status: RolloutStatus = {},
): Gauges {
  const { namespace = "", name, creationTimestamp } = rollout.metadata;
  const labels = { namespace, name };
  const { state, since = creationTimestamp } =
    hold && status.phase === "Healthy" ? { state: "Initializing", since: hold.since } : stateOf(status);
  const counts = { desired: observed.replicas, updated: observed.updated.length, available: observed.available.size };
  return [
    ...replicaGauges(ROLLOUTS, rollout, counts),
    // Only for native workloads: the controllers of our own kinds export these gauges themselves.
    ...(kind.resource.group === "apps" ? replicaGauges(kind.resource, workload, counts) : []),
    { metric: STEP, labels, value: status.phase === "Progressing" ? (status.canaryStatus?.currentStepIndex ?? 0) : 0 },
    { metric: STEPS, labels, value: stepsOf(rollout).length },
    { metric: STATE, labels: { ...labels, state }, value: 1 },
    { metric: SINCE, labels: { ...labels, state }, value: Date.parse(since) / 1000 },
  ];
}
