/** What a Rollout takes from its gates' runs. It reads only what they have stored. */

import type { Rejection } from "#api/rollout/hold";
import type { CanaryStatus } from "#api/rollout/schema";
import { gatePolicyOf, type RolloutGate } from "#api/rollout-gates/gate";
import { GATE_RUNS, type GateRun } from "#api/rollout-gates/run";
import type { Context } from "#runtime/context";
import { type Wait, waitReason } from "#runtime/plan";
import { rolloutHint } from "../hints.ts";
import { type Attempt, isGated, isOverridden, runName, throughStep } from "./attempt.ts";
import { gatesOf, runSource } from "./sources.ts";

export const GATE_WAITING = waitReason("GateWaiting", "wait for the gate's checks", { passing: true });
const GATE_INCONCLUSIVE = waitReason("GateInconclusive", "mend the check or its provider, or override the gates");
export const GATE_FAILED = waitReason("GateFailed", "abort the release, or override the gates");

type Release = Pick<Attempt, "rollout" | "workload" | "hold"> & { readonly context: Pick<Context, "view"> };

interface Judge {
  readonly gate: RolloutGate;
  readonly run?: GateRun;
}

/** The gates that can hold this release up, each with its run once that exists. */
export function enforcingGates(
  { rollout, workload, hold, context: { view } }: Release,
  progress: CanaryStatus,
): Judge[] {
  if (!isGated(hold, progress) || isOverridden(rollout, progress)) return [];
  const { namespace } = rollout.metadata;
  return gatesOf(rollout, workload, view)
    .filter((gate) => gatePolicyOf(gate).mode !== "Observe")
    .map((gate) => ({ gate, run: view.get(runSource, { namespace, name: runName(gate, rollout, progress) }) }));
}

function hasFailed({ run }: Judge): boolean {
  return run?.status?.phase === "Failed";
}

function isCurrent({ gate, run }: Judge): boolean {
  return run?.status?.gateGeneration === gate.metadata.generation;
}

function describe({ gate, run }: Judge): string {
  return `gate ${gate.metadata.name}: ${run?.status?.message ?? "its run is starting"}`;
}

function waitOn(judge: Judge, reason: Wait["reason"], remedy: string): Wait {
  const { run } = judge;
  const heldBy = run && { resource: GATE_RUNS, namespace: run.metadata.namespace, name: run.metadata.name };
  // A run that is not there yet may be one that the watch has missed.
  return { reason, message: describe(judge), remedy, heldBy, ...(run?.status && { passive: true }) };
}

export function rejectionByGates(release: Release, progress: CanaryStatus): Omit<Rejection, "from"> | undefined {
  // An edit may have mended the check that failed, so the verdict must be about the gate as it is written now.
  const judge = enforcingGates(release, progress).find(
    (each) => hasFailed(each) && isCurrent(each) && gatePolicyOf(each.gate).mode === "RollBack",
  );
  return judge && { reason: judge.run?.status?.reason ?? GATE_FAILED.name, message: describe(judge) };
}

export function gatesFailed(release: Release, progress: CanaryStatus): Wait | undefined {
  const judge = enforcingGates(release, progress).find(hasFailed);
  const [abort, override] = ["abort", "override"].map((verb) => rolloutHint(verb, release.rollout));
  return judge && waitOn(judge, GATE_FAILED, `roll back with ${abort}, or go on with ${override}`);
}

/** Until every gate has cleared this very visit to the step, as the gate is written now. */
export function gatesPending(release: Release, progress: CanaryStatus): Wait | undefined {
  const { rollout } = release;
  const hasCleared = ({ gate, run }: Judge): boolean =>
    run?.status?.cleared === true &&
    isCurrent({ gate, run }) &&
    run.status.step === progress.currentStepIndex &&
    run.status.analysisTime === progress.analysisTime &&
    (run.status.throughStep ?? 0) >= throughStep(rollout, progress);
  const pending = enforcingGates(release, progress).filter((judge) => !hasCleared(judge));
  const [first] = pending;
  if (!first) return undefined;
  const overdue = pending.find(({ run }) => run?.status?.phase === "Inconclusive");
  const status = rolloutHint("status", rollout);
  return (
    gatesFailed(release, progress) ??
    (overdue
      ? waitOn(
          overdue,
          GATE_INCONCLUSIVE,
          `see ${status} and mend the check, or run ${rolloutHint("override", rollout)}`,
        )
      : waitOn(first, GATE_WAITING, `wait, or see ${status}`))
  );
}

export function isGateWait({ reason }: Wait): boolean {
  return [GATE_WAITING, GATE_INCONCLUSIVE, GATE_FAILED].includes(reason);
}
