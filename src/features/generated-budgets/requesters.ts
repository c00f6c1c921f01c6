/** The workloads that ask for a generated budget, and the other budgets that take precedence over it. */
import type { Budget } from "#api/budget/schema";
import { compareText } from "#kube/json";
import { isTerminating, type KubeObject } from "#kube/objects";
import { matches } from "#kube/selector";
import { byNamespace, type Index, type View } from "#runtime/view";
import { isGenerated } from "#workload/budget/coverage";
import { type Replicated, referenceKey } from "#workload/owners/controllers";
import { BUDGET_KINDS, type BudgetKind } from "./budget-kinds.ts";
import { type BudgetedKind, budgetName, WORKLOAD_KINDS } from "./workloads.ts";

export interface Requester {
  readonly kind: BudgetedKind;
  readonly workload: Replicated;
  /** Of its budget. */
  readonly name: string;
}

export function asks({ annotation }: BudgetKind, { metadata }: KubeObject): boolean {
  return metadata.annotations?.[annotation] === "true";
}

const annotatedByNamespace: Index<KubeObject> = (workload) =>
  BUDGET_KINDS.some((budgetKind) => asks(budgetKind, workload)) ? byNamespace(workload) : [];

export function requestersIn(view: View, budgetKind: BudgetKind, namespace = ""): Requester[] {
  return WORKLOAD_KINDS.flatMap((kind) =>
    view
      .find(kind.source, annotatedByNamespace, namespace)
      .filter((workload) => asks(budgetKind, workload) && !isTerminating(workload))
      .map((workload) => ({ kind, workload, name: budgetName(kind, workload.metadata.name) })),
  );
}

function selects(spec: Budget["spec"], { workload }: Requester): boolean {
  return matches(spec?.selector, workload.spec?.template?.metadata?.labels);
}

function usersBudget(view: View, budgetKind: BudgetKind, requester: Requester): string | undefined {
  const { namespace = "" } = requester.workload.metadata;
  const { targetRef } = budgetKind.specFor(requester.kind, requester.workload);
  const targets = ({ spec }: Budget): boolean =>
    !!targetRef && !!spec?.targetRef && referenceKey(namespace, spec.targetRef) === referenceKey(namespace, targetRef);
  const found = view
    .find(budgetKind.source, byNamespace, namespace)
    .filter((budget) => !isGenerated(budget) && (targets(budget) || selects(budget.spec, requester)));
  return found.map(({ metadata }) => metadata.name).sort(compareText)[0];
}

/** The name of the budget that covers the workload's pods in place of its own. Two PDBs on one pod break its eviction. */
export function coveringBudget(view: View, budgetKind: BudgetKind, requester: Requester): string | undefined {
  const age = ({ workload, name }: Requester): string => workload.metadata.creationTimestamp + name;
  const covers = (one: Requester, other: Requester): boolean =>
    selects(budgetKind.specFor(one.kind, one.workload), other);
  const older = requestersIn(view, budgetKind, requester.workload.metadata.namespace)
    .filter((other) => age(other) < age(requester) && (covers(other, requester) || covers(requester, other)))
    .sort((a, b) => compareText(age(a), age(b)));
  return usersBudget(view, budgetKind, requester) ?? older.find((other) => !usersBudget(view, budgetKind, other))?.name;
}
