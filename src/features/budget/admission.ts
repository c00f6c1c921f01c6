/** Admission of the budgets themselves. */

import { fromV1alpha1, v1alpha1Path } from "#api/budget/convert";
import { BUDGETS, type Budget, OPERATIONS } from "#api/budget/schema";
import { budgetProblems } from "#api/budget/validate";
import { jsonEqual } from "#kube/json";
import { sortedSet } from "#kube/lists";
import { controllerOf, type LabelSelector } from "#kube/objects";
import { forbidden, newProblems, type Problem, problemsOf } from "#kube/problem";
import { requirementsOf, selectorsOverlap } from "#kube/selector";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { readLive } from "#runtime/view";
import { budgetSource, isGenerated } from "#workload/budget/coverage";
import { budgetsAreOn, isGated } from "#workload/budget/reservation";
import { referenceKey } from "#workload/owners/controllers";

/** Two selectors overlap if they use the same keys, and for each key some value, or its absence, satisfies both. */
export function overlap(a: LabelSelector, b: LabelSelector): boolean {
  const keysOf = (selector: LabelSelector): string[] => sortedSet(requirementsOf(selector).map(({ key }) => key));
  return jsonEqual(keysOf(a), keysOf(b)) && selectorsOverlap(a, b);
}

function conflicts({ metadata: { namespace, name }, spec = {} }: Budget, { view }: Context): Problem[] {
  const { selector, targetRef } = spec;
  const others = liveView(view, namespace).all(budgetSource);
  const competitor = others.find(({ metadata, spec: other = {} }) => {
    if (metadata.name === name || isGenerated({ metadata })) return false;
    if (selector && other.selector) return overlap(selector, other.selector);
    return (
      targetRef && other.targetRef && referenceKey(namespace, targetRef) === referenceKey(namespace, other.targetRef)
    );
  });
  const field = selector ? "spec.selector" : "spec.targetRef";
  return competitor
    ? [forbidden(field, `budget ${competitor.metadata.name} guards the same pods; edit that one, or delete it first`)]
    : [];
}

function gateWarnings({ spec }: Budget, { gates }: Context): Problem[] {
  const asked = OPERATIONS.filter((name) => spec?.protectOperations?.includes(name) && !isGated(name, gates));
  const gate = `PodUnavailableBudget${gates.PodUnavailableBudgetDeleteGate ? "Update" : "Delete"}Gate`;
  const message = `${asked.join(" and ")} will not be guarded: the ${gate} is off`;
  return asked.length > 0 ? [{ field: "spec.protectOperations", message }] : [];
}

function validate({ object, old, version }: ObjectChange<Budget>, context: Context): Findings {
  if (!budgetsAreOn(context))
    return {
      problems: [forbidden("spec", "PodUnavailableBudgetDeleteGate and PodUnavailableBudgetUpdateGate are both off")],
    };
  const problems = newProblems((budget, before) => budgetProblems(budget, before, version), object, old);
  return {
    problems: old || problems.length > 0 ? problems : conflicts(object, context),
    warnings: gateWarnings(object, context),
  };
}

export const budgetRules: KindRules<Budget> = { refusesAsBadRequest: true, validate };

export const aliasRules: KindRules<Budget> = {
  refusesAsBadRequest: true,
  validate({ object, old, version }, context) {
    const found = validate({ object: fromV1alpha1(object), old: old && fromV1alpha1(old), version }, context);
    const holder = old ? undefined : readLive(context.view, BUDGETS, object.metadata);
    const taken = holder && controllerOf(holder)?.kind !== BUDGETS.kind;
    const respell = (problem: Problem): Problem => ({ ...problem, field: v1alpha1Path(problem.field) });
    return {
      problems: problemsOf(
        found.problems.map(respell),
        taken && forbidden("metadata.name", `${BUDGETS.group} has a ${BUDGETS.kind} of this name`),
      ),
      warnings: found.warnings?.map(respell),
    };
  },
};
