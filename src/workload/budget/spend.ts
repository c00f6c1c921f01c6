/** The one way for a controller to disrupt a pod within its PodUnavailableBudget. */
import { BUDGETS } from "../../api/budget/kind.ts";
import type { BudgetStatus } from "../../api/budget/schema.ts";
import { allow, type Context, READ } from "../../runtime/feature.ts";
import type { Action, Wait } from "../../runtime/plan.ts";
import { budgetOf } from "./coverage.ts";
import { budgetReservation, currentStatus, type Disruption, guards, maySpend, spent } from "./reservation.ts";

const RETRY = 1000;

export const SPEND_PERMISSIONS = [allow(BUDGETS, READ), allow(BUDGETS, ["patch"], "status")];

export interface PodAction extends Action {
  /** Set it if the writes restart, resize or delete the pod, or make it unready on the way there. */
  readonly disrupts?: Disruption;
}

export interface Budgeted {
  readonly actions: readonly Action[];
  readonly waits: readonly Wait[];
  readonly wakeAt?: number;
}

/**
 * The actions, in order, that the pods' budgets have room for, each with the reservation that must be stored before its first
 * write. Admission alone would not do: it lets an unready pod go free, and our first write often makes the pod unready.
 */
export function withinBudgets(actions: readonly PodAction[], { view, gates, now }: Context): Budgeted {
  const left = new Map<string, BudgetStatus>();
  const waits = new Map<string, Wait>();
  const allowed = actions.flatMap(({ disrupts, ...action }): Action[] => {
    const budget = disrupts && maySpend(disrupts, gates) ? budgetOf(view, disrupts.pod) : undefined;
    if (!disrupts || !budget || !guards(budget, disrupts, gates)) return [action];
    const { uid, name, namespace } = budget.metadata;
    const before = left.get(uid) ?? currentStatus(budget);
    const after = before && spent(before, disrupts, now);
    if (before && !after) {
      const message = `${BUDGETS.kind} ${namespace}/${name} allows no more pods to be disrupted`;
      const heldBy = { kind: BUDGETS.kind, namespace, name };
      waits.set(uid, { reason: "BudgetExhausted", subject: name, heldBy, message, event: "Normal" });
      return [];
    }
    if (after) left.set(uid, after);
    // A deletion spends in its own admission, together with any flow control.
    if (action.writes[0]?.verb === "delete") return [action];
    return [
      {
        ...action,
        reservations: [...(action.reservations ?? []), budgetReservation(budget, disrupts, "kruise-manager")],
      },
    ];
  });
  return { actions: allowed, waits: [...waits.values()], wakeAt: waits.size > 0 ? now + RETRY : undefined };
}
