/** The rules that need only the object. Those that need the cluster are in the feature's admission. */
import { intOrPercentProblems, scaled } from "#kube/int-or-percent";
import { isSubdomain } from "#kube/objects";
import { duplicates, forbidden, ifNegative, invalid, type Problem, problemsOf, required } from "#kube/problem";
import { selectorProblems } from "#kube/selector";
import type { SpreadSpec, Subset } from "./schema.ts";

/** How long a subset that could not schedule is passed over. */
export const RECOVERY_SECONDS = 300;
/** Percentages may have nine decimals. */
const WHOLE = 1e11;

const limitField = (i: number): string => `spec.subsets[${i}].maxReplicas`;

function limitProblems(subsets: readonly Subset[], byOrdinal: boolean): Problem[] {
  const limits = subsets.map(({ maxReplicas }) => maxReplicas);
  const malformed = limits.flatMap((limit, i) => intOrPercentProblems(limitField(i), limit));
  const first = limits.findIndex((limit) => typeof limit === "string");
  if (malformed.length > 0 || first < 0) return malformed;
  if (byOrdinal) return [invalid(limitField(first), limits[first], "must be an integer for a StatefulSet")];
  const integer = limits.findIndex((limit) => typeof limit === "number");
  if (integer >= 0)
    return [invalid(limitField(integer), limits[integer], "limits must be all integers or all percentages")];
  const total = limits.reduce((sum: number, limit) => sum + (scaled(limit, WHOLE, "down") ?? 0), 0);
  const shown = `${total / (WHOLE / 100)}%`;
  if (total > WHOLE) return [invalid("spec.subsets", shown, "percentages may total at most 100%")];
  return total < WHOLE && limits.at(-1) !== undefined
    ? [invalid("spec.subsets", shown, "percentages must total 100% when the last subset has a limit")]
    : [];
}

function strategyProblems({ scheduleStrategy: { type, adaptive } = {}, subsets }: SpreadSpec): Problem[] {
  if (!adaptive) return [];
  if (type !== "Adaptive") return [forbidden("spec.scheduleStrategy.adaptive", "it needs type Adaptive")];
  const field = "spec.scheduleStrategy.adaptive.rescheduleCriticalSeconds";
  const { rescheduleCriticalSeconds: seconds = 0 } = adaptive;
  const last = subsets.length - 1;
  if (last < 1) return ifNegative(field, seconds);
  const longest = Math.floor((RECOVERY_SECONDS - 5) / last);
  return problemsOf(
    ifNegative(field, seconds),
    seconds > longest &&
      invalid(
        field,
        seconds,
        `must be at most ${longest}, or a pod would be back in the first subset before it reached the last`,
      ),
    subsets[last]?.maxReplicas !== undefined &&
      forbidden(limitField(last), "with adaptive, the last subset must have no limit"),
  );
}

export function specProblems(spec: SpreadSpec, byOrdinal: boolean): Problem[] {
  const { targetRef, subsets, targetFilter: { selector = {}, replicasPathList = [] } = {} } = spec;
  return problemsOf(
    (["apiVersion", "kind", "name"] as const).flatMap((key) =>
      targetRef[key] ? [] : [required(`spec.targetRef.${key}`)],
    ),
    targetRef.name &&
      !isSubdomain(targetRef.name) &&
      invalid("spec.targetRef.name", targetRef.name, "not the name of a workload"),
    subsets.length === 0 && required("spec.subsets", "at least one subset"),
    subsets.flatMap(({ name }, i) => (name ? [] : [required(`spec.subsets[${i}].name`)])),
    duplicates("spec.subsets", subsets, ({ name }) => name),
    limitProblems(subsets, byOrdinal),
    strategyProblems(spec),
    selectorProblems("spec.targetFilter.selector", selector),
    replicasPathList.flatMap((path, i) =>
      path.split(".").includes("")
        ? [
            invalid(
              `spec.targetFilter.replicasPathList[${i}]`,
              path,
              "must be a dotted path such as spec.groups.0.size",
            ),
          ]
        : [],
    ),
  );
}
