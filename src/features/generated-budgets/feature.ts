/** Keeps a budget beside each workload whose annotations ask for one. */
import type { Budget } from "#api/budget/schema";
import { ANNOTATION } from "#api/keys";
import { jsonEqual } from "#kube/json";
import { type KubeObject, keyOf } from "#kube/objects";
import { type Controller, type Feature, on } from "#runtime/feature";
import { allow, MANAGE, READ } from "#runtime/permissions";
import { itself, type View } from "#runtime/view";
import { isGenerated } from "#workload/budget/coverage";
import { BUDGET_KINDS, type BudgetKind } from "./budget-kinds.ts";
import { planGenerated } from "./plan.ts";
import { asks, requestersIn } from "./requesters.ts";
import { budgetName, WORKLOAD_KINDS } from "./workloads.ts";

function matters(
  old: KubeObject & { readonly spec?: unknown },
  next: KubeObject & { readonly spec?: unknown },
): boolean {
  const [a, b] = [old, next].map(({ metadata, spec }) => ({ ...metadata, resourceVersion: undefined, spec }));
  return !jsonEqual(a, b);
}

function controllerFor(budgetKind: BudgetKind): Controller {
  // A change to any budget or annotated workload can affect the other generated budgets in its namespace.
  const neighbours = ({ metadata: { namespace } }: KubeObject, view: View): string[] =>
    requestersIn(view, budgetKind, namespace).map(({ name }) => keyOf({ namespace, name }));
  const ofBudget = (budget: Budget, view: View): string[] => {
    if (isGenerated(budget)) return itself(budget);
    return [
      ...(budget.metadata.annotations?.[ANNOTATION.generatedFor] ? itself(budget) : []),
      ...neighbours(budget, view),
    ];
  };
  return {
    name: budgetKind.controller,
    enabled: budgetKind.served,
    for: on(budgetKind.source, ofBudget, { matters }),
    triggers: [
      ...WORKLOAD_KINDS.map((kind) => {
        const keys = (workload: KubeObject, view: View): string[] => {
          const { namespace, name } = workload.metadata;
          return asks(budgetKind, workload)
            ? [keyOf({ namespace, name: budgetName(kind, name) }), ...neighbours(workload, view)]
            : [];
        };
        return on(kind.source, keys, { matters });
      }),
    ],
    plan: (key, context) => planGenerated(budgetKind, key, context),
  };
}

export const generatedBudgets: Feature = {
  controllers: BUDGET_KINDS.map(controllerFor),
  permissions: [
    ...BUDGET_KINDS.map(({ source }) => allow(source.resource, MANAGE)),
    ...WORKLOAD_KINDS.map(({ source }) => allow(source.resource, READ)),
  ],
};
