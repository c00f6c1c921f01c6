/** A check's looks as numbers, beside its limit. */
import { type Check, COMPARE_DEFAULTS, gatePolicyOf } from "#api/rollout-gates/gate";
import type { View } from "#runtime/view";
import type { CheckPlot, CheckReport } from "#workload/status/gates";
import { describeLimit } from "../gates/checks/checks.ts";
import { gateSource } from "../gates/sources.ts";

/** Undefined for no data, and for the infinities, which no axis has room for. */
function numberIn(text: string | undefined): number | undefined {
  const value = Number.parseFloat(text ?? "");
  return Number.isFinite(value) ? value : undefined;
}

/** `check` is absent if the gate no longer has it as it was judged. The looks are then plotted with no limit. */
export function plotOf({ type, looks = [] }: CheckReport, check: Check | undefined): CheckPlot | undefined {
  if (type === "metric") {
    const { min, max } = check?.metric ?? {};
    return { points: looks.map(({ time, value }) => ({ time, value: numberIn(value) })), min, max };
  }
  if (type !== "compare") return undefined;
  const points = looks.map(({ time, value = "" }) => {
    // A look stores the new pods' share and then the stable ones', each as a percentage.
    const [fresh, stable] = value.match(/\S+(?=%)/g) ?? [];
    return { time, value: numberIn(fresh), stable: numberIn(stable) };
  });
  const tolerance = check?.compare && (check.compare.tolerance ?? COMPARE_DEFAULTS.tolerance);
  const limits = tolerance ? points.map(({ stable }) => (stable === undefined ? null : stable * tolerance)) : undefined;
  return { points, limits, unit: "%" };
}

export function judgedCheck(
  view: View,
  namespace: string | undefined,
  gate: string,
  report: CheckReport,
): Check | undefined {
  const found = view.get(gateSource, { namespace, name: gate });
  return (
    found &&
    gatePolicyOf(found).checks.find((each) => each.name === report.name && describeLimit(each) === report.limit)
  );
}
