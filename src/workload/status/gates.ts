/** What `status`, `why` and `plan` say about gates and rollbacks. With `-o json` these are part of the output. */
import { holdOf } from "#api/rollout/hold";
import type { CheckStatus } from "#api/rollout-gates/run";
import type { KubeObject } from "#kube/objects";

export type CheckReport = Pick<
  CheckStatus,
  "name" | "type" | "observe" | "state" | "reason" | "message" | "value" | "limit" | "query" | "looks"
>;

export interface CheckPlot {
  /** `stable` is the old pods' figure, in a comparison. A look with no data has no `value`. */
  readonly points: readonly { readonly time: string; readonly value?: number; readonly stable?: number }[];
  readonly min?: number;
  readonly max?: number;
  /** A comparison's limit moves with the old pods' figure, so it has one for each point. */
  readonly limits?: readonly (number | null)[];
  readonly unit?: "%";
}

/** One gate's judgement of one release. */
export interface GateReport {
  readonly gate: string;
  readonly rollout: string;
  readonly mode: string;
  readonly run: string;
  readonly phase: string;
  readonly reason?: string;
  readonly message?: string;
  readonly step?: number;
  readonly checks: readonly CheckReport[];
}

export interface RollbackReport {
  /** `Aborted`, or the reason of the check that failed. */
  readonly reason: string;
  readonly message: string;
  /** The revision labels of the rejected pods, and of those that run in their place. */
  readonly from: string;
  readonly to?: string;
}

export function rollbackOf(workload: KubeObject): RollbackReport | undefined {
  const { rejected, stable } = holdOf(workload) ?? {};
  return rejected && { reason: rejected.reason, message: rejected.message, from: rejected.from, to: stable };
}

export function describeRollback({ message }: RollbackReport): string {
  return `Rolled back: ${message}. The workload keeps the rejected template, and stays held.`;
}

export interface GateForecast {
  readonly gate: string;
  /** `Observe` under an override, whatever the gate says. */
  readonly mode: string;
  /** The least time for which each step is judged. */
  readonly seconds: number;
  readonly checks: readonly { readonly name: string; readonly steps?: readonly number[]; readonly observe?: boolean }[];
  /** Why the release under way does not get past it, or may not. */
  readonly failed?: string;
  readonly inconclusive?: string;
}

export interface RollbackForecast extends RollbackReport {
  /**
   * `stays`: no pod gets the rejected template. `release`: a release starts at step 1. `ends`: the template is the
   * stable one, so the hold ends. `unstaged`: no Rollout manages the workload, so it rolls out with no steps.
   */
  readonly effect: "stays" | "release" | "ends" | "unstaged";
  /** Every pod runs the stable revision. */
  readonly returned: boolean;
}
