/** A budget written under `apps.kruise.io` owns a real one of the same name. */
import { fromV1alpha1 } from "#api/budget/convert";
import { BUDGET_ALIASES, BUDGETS, type Budget } from "#api/budget/schema";
import { budgetProblems } from "#api/budget/validate";
import { isControlledBy, isTerminating } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { newProblems } from "#kube/problem";
import { apiVersionOf, controllerReference } from "#kube/resource";
import { type ActionType, act, create, patch, type Write } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { type Controller, forObject, on } from "#runtime/feature";
import type { Plan } from "#runtime/plan";
import { itself, source } from "#runtime/view";
import { budgetSource } from "#workload/budget/coverage";
import { budgetsAreOn } from "#workload/budget/reservation";
import { invalidSpec, NAME_TAKEN } from "#workload/status/wait-reasons";

const CREATE_BUDGET: ActionType = { what: "create budget", failed: "FailedSync" };
const UPDATE_BUDGET: ActionType = { what: "update budget", failed: "FailedSync" };

const aliasSource = source(BUDGET_ALIASES);

function planAlias(alias: Budget, { view }: Context): Plan {
  if (isTerminating(alias)) return {};
  const { namespace, name, generation } = alias.metadata;
  const { spec } = fromV1alpha1(alias);
  const real = view.get(budgetSource, { namespace, name });
  const sync = (type: ActionType, write: Write): Plan => ({ actions: [act(type, name, "its alias says so", write)] });
  if (!real) {
    const ownerReferences = [{ ...controllerReference(BUDGET_ALIASES, alias), blockOwnerDeletion: false }];
    const draft = {
      apiVersion: apiVersionOf(BUDGETS),
      kind: BUDGETS.kind,
      metadata: { namespace, name, ownerReferences },
      spec,
    };
    return sync(CREATE_BUDGET, create(BUDGETS, draft));
  }
  if (!isControlledBy(real, alias)) {
    const message = `${BUDGETS.group} has another ${BUDGETS.kind} of this name, so this one protects nothing`;
    return { waits: [{ reason: NAME_TAKEN, message, event: "Warning", passive: true }] };
  }
  const [problem] = newProblems((each, old) => budgetProblems(each, old, BUDGETS.version), { ...real, spec }, real);
  if (problem) return { waits: [invalidSpec(problem)] };
  const change = mergeDiff(real.spec, spec);
  if (change) return sync(UPDATE_BUDGET, patch(BUDGETS, real, { spec: change }, { guard: "uid" }));
  const current = real.status?.observedGeneration === real.metadata.generation;
  return { status: current ? { ...real.status, observedGeneration: generation } : undefined };
}

export const aliasController: Controller = {
  name: "podunavailablebudget-alias-controller",
  enabled: budgetsAreOn,
  for: on(aliasSource),
  triggers: [on(budgetSource, itself)],
  plan: forObject(aliasSource, planAlias),
};
