/** The kinds of workload that can ask for a budget, and the budget that each one's strategy implies. */

import { DEFAULT_MAX_UNAVAILABLE } from "#api/cloneset/defaults";
import { strategyBeforeRelease } from "#api/rollout/saved-strategy";
import { fnv1 } from "#kube/hash";
import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import type { Source } from "#runtime/view";
import { DEFAULT_PACE } from "#workload/native/deployment";
import { deploymentSource, type Replicated, type Strategy, statefulSetSource } from "#workload/owners/controllers";
import { advancedDaemonSetSource, advancedStatefulSetSource, cloneSetSource } from "#workload/sources";

const LONGEST_NAME = 253;

export interface BudgetedKind {
  readonly source: Source<Replicated>;
  readonly suffix: string;
  /** When the strategy gives no `maxUnavailable`. */
  readonly fallback: IntOrPercent;
  /** Types of strategy that have no pace of their own, and get a budget of 1. */
  readonly unpaced: readonly string[];
  /** It has no `/scale`. */
  readonly unscalable?: true;
}

export const WORKLOAD_KINDS: readonly BudgetedKind[] = [
  { source: deploymentSource, suffix: "deployment", fallback: DEFAULT_PACE, unpaced: ["Recreate"] },
  { source: statefulSetSource, suffix: "statefulset", fallback: 1, unpaced: ["OnDelete"] },
  { source: cloneSetSource, suffix: "cloneset", fallback: DEFAULT_MAX_UNAVAILABLE, unpaced: [] },
  { source: advancedStatefulSetSource, suffix: "asts", fallback: 1, unpaced: ["OnDelete"] },
  { source: advancedDaemonSetSource, suffix: "ads", fallback: 1, unpaced: ["OnDelete"], unscalable: true },
];

export function budgetName({ suffix }: BudgetedKind, workloadName: string): string {
  const plain = `${workloadName}-${suffix}`;
  if (plain.length <= LONGEST_NAME) return plain;
  const ending = `-${fnv1(workloadName).toString(16).padStart(8, "0")}-${suffix}`;
  return workloadName.slice(0, LONGEST_NAME - ending.length).replace(/[.-]+$/, "") + ending;
}

/** The strategy that the workload's user chose, never the values that a staged release is driving. */
export function effectiveStrategy(workload: Replicated): Strategy {
  return strategyBeforeRelease(workload) ?? workload.spec?.strategy ?? workload.spec?.updateStrategy ?? {};
}

/** Never tighter than the rollout, and never 0, which would block every drain for good. */
export function derivedValue(
  { fallback, unpaced }: BudgetedKind,
  { type = "", rollingUpdate }: Strategy,
): IntOrPercent {
  const value = unpaced.includes(type) ? 1 : (rollingUpdate?.maxUnavailable ?? fallback);
  if (typeof value === "number") return Math.max(value, 1);
  const percent = Math.min(scaled(value, 100, "up") ?? 0, 100);
  return percent > 0 ? `${percent}%` : 1;
}
