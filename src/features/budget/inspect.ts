import { BUDGET_ALIASES, BUDGETS, type Budget } from "#api/budget/schema";
import { waitReason } from "#runtime/plan";
import { coverageOf } from "#workload/budget/coverage";
import type { Fact, Inspector } from "#workload/status/inspector";

const NO_ROOM = waitReason("NoRoom", "raise maxUnavailable, lower minAvailable, or add replicas");

function facts({ status }: Budget): Fact[] {
  const { totalReplicas: total = 0, currentAvailable = 0, desiredAvailable = 0 } = status ?? {};
  const message = `it needs all ${total} pods available, so it never allows a disruption`;
  return total > 0 && Math.min(currentAvailable, desiredAvailable) >= total ? [{ reason: NO_ROOM, message }] : [];
}

export const budgetInspectors: readonly Inspector<Budget>[] = [BUDGETS, BUDGET_ALIASES].map((resource) => ({
  resource,
  podsOf: (budget, view) => coverageOf(view, budget).pods,
  facts,
}));
