/** The rules that need only the object. Those of the template are in the feature's admission. */
import type { IntOrPercent } from "#kube/int-or-percent";
import { jsonEqual } from "#kube/json";
import { isDnsLabel } from "#kube/objects";
import { duplicates, forbidden, ifNegative, invalid, type Problem, problemsOf } from "#kube/problem";
import { nonEmptySelectorProblems } from "#kube/selector";
import type { Subset, UnitedSpec } from "./schema.ts";
import { adaptiveOf, countOf, isBounded, subsetsOf, totalOf } from "./settings.ts";

export const SUBSETS = "spec.topology.subsets";
export const ADAPTIVE = "spec.topology.scheduleStrategy.adaptive";
export const PARTITIONS = "spec.updateStrategy.manualUpdate.partitions";

function sizeProblems(field: string, value: IntOrPercent | undefined): Problem[] {
  if (typeof value !== "string") return ifNegative(field, value);
  return /^(100|\d{1,2})%$/.test(value)
    ? []
    : [invalid(field, value, 'must be an integer or a whole percentage from "0%" to "100%"')];
}

/** Sizes that cannot all be met. A write through `/scale` can bring this about, as it is not validated. */
export function allocationProblems(spec: UnitedSpec): Problem[] {
  const [subsets, total] = [subsetsOf(spec), totalOf(spec)];
  const stated = subsets.flatMap(({ replicas }) => countOf(replicas, total) ?? []);
  const sum = stated.reduce((a, b) => a + b, 0);
  const missed = sum > total || (sum < total && stated.length > 0 && stated.length === subsets.length);
  return problemsOf(
    missed && invalid(SUBSETS, sum, `the subsets' replicas add up to this, but spec.replicas is ${total}`),
    subsets.flatMap(({ minReplicas, maxReplicas }, i) => {
      const [least = 0, most = least] = [countOf(minReplicas, total), countOf(maxReplicas, total)];
      return least > most
        ? [invalid(`${SUBSETS}[${i}].minReplicas`, minReplicas, `exceeds the maximum of ${most}`)]
        : [];
    }),
  );
}

function mixProblems(spec: UnitedSpec): Problem[] {
  const subsets = subsetsOf(spec);
  const stated = subsets.findIndex(({ replicas }) => replicas !== undefined);
  const field = `${SUBSETS}[${stated}].replicas`;
  if (stated >= 0 && subsets.some(isBounded))
    return [forbidden(field, "replicas cannot be used together with minReplicas or maxReplicas on any subset")];
  if (stated >= 0 && adaptiveOf(spec)) return [forbidden(field, "Adaptive takes minReplicas and maxReplicas instead")];
  return subsets.length > 0 && subsets.every(({ maxReplicas }) => maxReplicas !== undefined)
    ? [forbidden(`${SUBSETS}[${subsets.length - 1}].maxReplicas`, "at least one subset must have no maximum")]
    : [];
}

function subsetProblems(subset: Subset, i: number): Problem[] {
  const { name } = subset;
  return problemsOf(
    !isDnsLabel(name) &&
      invalid(`${SUBSETS}[${i}].name`, name, "must be at most 63 lower-case letters, digits and inner dashes"),
    (["replicas", "minReplicas", "maxReplicas"] as const).flatMap((key) =>
      sizeProblems(`${SUBSETS}[${i}].${key}`, subset[key]),
    ),
  );
}

export function specProblems(spec: UnitedSpec): Problem[] {
  const subsets = subsetsOf(spec);
  const { adaptive } = spec.topology?.scheduleStrategy ?? {};
  const { statefulSetTemplate, advancedStatefulSetTemplate } = spec.template ?? {};
  return problemsOf(
    ifNegative("spec.replicas", spec.replicas),
    nonEmptySelectorProblems("spec.selector", spec.selector),
    subsets.flatMap(subsetProblems),
    duplicates(SUBSETS, subsets, ({ name }) => name),
    mixProblems(spec),
    allocationProblems(spec),
    Object.entries(spec.updateStrategy?.manualUpdate?.partitions ?? {}).flatMap(([name, partition]) =>
      subsets.some((subset) => subset.name === name)
        ? ifNegative(`${PARTITIONS}[${name}]`, partition)
        : [invalid(PARTITIONS, name, "there is no such subset")],
    ),
    ifNegative(`${ADAPTIVE}.rescheduleCriticalSeconds`, adaptive?.rescheduleCriticalSeconds),
    ifNegative(`${ADAPTIVE}.unschedulableDuration`, adaptive?.unschedulableDuration),
    adaptiveOf(spec)?.reserves &&
      (statefulSetTemplate || advancedStatefulSetTemplate) &&
      forbidden(`${ADAPTIVE}.reserveUnschedulablePods`, "it needs a cloneSetTemplate or a deploymentTemplate"),
  );
}

export function immutableProblems(spec: UnitedSpec, old: UnitedSpec): Problem[] {
  const fixed = ({ nodeSelectorTerm: term, tolerations = [] }: Subset): Record<string, unknown> => ({
    nodeSelectorTerm: [term?.matchExpressions ?? [], term?.matchFields ?? []],
    tolerations,
  });
  const before = new Map(subsetsOf(old).map((subset) => [subset.name, fixed(subset)]));
  return problemsOf(
    !jsonEqual(spec.selector, old.selector) && forbidden("spec.selector", "it cannot be changed"),
    subsetsOf(spec).flatMap((subset, i) =>
      Object.entries(fixed(subset))
        .filter(([key, value]) => !jsonEqual(value, before.get(subset.name)?.[key] ?? value))
        .map(([key]) => forbidden(`${SUBSETS}[${i}].${key}`, "it cannot be changed; add a subset with another name")),
    ),
  );
}
