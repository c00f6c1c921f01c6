import { type IntOrPercent, parseInt32 } from "#kube/int-or-percent";
import { jsonEqual } from "#kube/json";
import { forbidden, invalid, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import { nonEmptySelectorProblems } from "#kube/selector";
import { ANNOTATION } from "../keys.ts";
import { parseOperations } from "./convert.ts";
import { type Budget, type BudgetSpec, OPERATIONS } from "./schema.ts";

function isBudgetValue(value: IntOrPercent): boolean {
  return typeof value === "number" ? value >= 0 && value < 2 ** 31 : /^(100|\d{1,2})%$/.test(value);
}

/** A budget's value as an annotation has it. */
export function parseBudgetValue(text: string): IntOrPercent | undefined {
  const value = parseInt32(text) ?? text;
  return isBudgetValue(value) ? value : undefined;
}

function exactlyOne(spec: BudgetSpec, a: keyof BudgetSpec, b: keyof BudgetSpec): Problem[] {
  if (spec[a] === undefined && spec[b] === undefined) return [required(`spec.${a}`, `give ${a} or ${b}`)];
  return spec[a] !== undefined && spec[b] !== undefined ? [forbidden(`spec.${b}`, `give ${a} or ${b}, not both`)] : [];
}

function annotationProblems({ metadata: { annotations = {} }, spec = {} }: Budget, version: string): Problem[] {
  const at = (key: string): string => `metadata.annotations[${key}]`;
  const { protectOperations, protectTotalReplicas, ignoredPodSelector } = ANNOTATION;
  const operations = spec.protectOperations?.length ? [] : (parseOperations(annotations[protectOperations]) ?? []);
  const problems = operations.flatMap((name) => unlessOneOf(at(protectOperations), name, OPERATIONS));
  const [total, ignored] = [annotations[protectTotalReplicas], annotations[ignoredPodSelector]];
  if (total !== undefined && version === "v1alpha1" && parseInt32(total) === undefined)
    problems.push(invalid(at(protectTotalReplicas), total, "must be an integer"));
  if (total !== undefined && spec.protectTotalReplicas !== undefined && parseInt32(total) !== spec.protectTotalReplicas)
    problems.push(invalid(at(protectTotalReplicas), total, "must equal spec.protectTotalReplicas"));
  if (ignored !== undefined && version === "v1alpha1" && !spec.ignoredPodSelector)
    problems.push(invalid(at(ignoredPodSelector), ignored, "must be a label selector in JSON"));
  return problems;
}

export function budgetProblems(budget: Budget, old: Budget | undefined, version: string): Problem[] {
  const { spec = {} } = budget;
  const { targetRef, protectTotalReplicas: total } = spec;
  return problemsOf(
    exactlyOne(spec, "selector", "targetRef"),
    (["selector", "targetRef"] as const)
      .filter((field) => old && !jsonEqual(old.spec?.[field], spec[field]))
      .map((field) => forbidden(`spec.${field}`, "it cannot be changed")),
    (["apiVersion", "kind", "name"] as const)
      .filter((field) => targetRef && !targetRef[field])
      .map((field) => required(`spec.targetRef.${field}`)),
    (["selector", "ignoredPodSelector"] as const).flatMap((field) =>
      spec[field] ? nonEmptySelectorProblems(`spec.${field}`, spec[field]) : [],
    ),
    exactlyOne(spec, "maxUnavailable", "minAvailable"),
    (["maxUnavailable", "minAvailable"] as const)
      .filter((field) => !isBudgetValue(spec[field] ?? 0))
      .map((field) => invalid(`spec.${field}`, spec[field], "must be an integer of at least 0, or 0% to 100%")),
    total !== undefined && total < 1 && invalid("spec.protectTotalReplicas", total, "must be at least 1"),
    (spec.protectOperations ?? []).flatMap((name, i) => unlessOneOf(`spec.protectOperations[${i}]`, name, OPERATIONS)),
    annotationProblems(budget, version),
  );
}
