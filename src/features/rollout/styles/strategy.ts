/** A Deployment's strategy, as both of its styles hold it. */
import type { Values } from "../../../api/rollout/hold.ts";
import type { Pace } from "../../../api/rollout/saved-strategy.ts";
import { type IntOrPercent, scaled } from "../../../kube/int-or-percent.ts";
import { invalid, type Problem } from "../../../kube/problem.ts";
import { DEFAULT_PACE } from "../../../workload/native/deployment.ts";
import { countProblems, HISTORY_LIMIT, mustBe, sizeIn, typeProblems } from "./fields.ts";

export const SPEC_PAUSED = "paused";
export const TYPE = "strategy.type";
export const MAX_SURGE = "strategy.rollingUpdate.maxSurge";
export const MAX_UNAVAILABLE = "strategy.rollingUpdate.maxUnavailable";
export const STRATEGY_FIELDS = [SPEC_PAUSED, TYPE, MAX_SURGE, MAX_UNAVAILABLE, HISTORY_LIMIT];

export function paceIn(values: Values): Pace {
  return { maxSurge: sizeIn(values, MAX_SURGE), maxUnavailable: sizeIn(values, MAX_UNAVAILABLE) };
}

export function isZero(value: IntOrPercent | undefined): boolean {
  return scaled(value ?? DEFAULT_PACE, 100, "up") === 0;
}

export function strategyProblems(own: Values): Problem[] {
  const isSize = (value: unknown): boolean =>
    typeof value === "number" ? value >= 0 : typeof value === "string" && /^\d+%$/.test(value);
  const malformed = [
    ...typeProblems(own, TYPE, "Recreate"),
    ...countProblems(own, HISTORY_LIMIT),
    ...[MAX_SURGE, MAX_UNAVAILABLE].flatMap((path) =>
      mustBe(own, path, "a whole number or a percentage, not negative", isSize),
    ),
  ];
  if (malformed.length > 0) return malformed;
  const { maxSurge, maxUnavailable } = paceIn(own);
  const field = `spec.${MAX_UNAVAILABLE}`;
  if (typeof maxUnavailable === "string" && Number.parseInt(maxUnavailable, 10) > 100)
    return [invalid(field, maxUnavailable, "must not be greater than 100%")];
  return isZero(maxSurge) && isZero(maxUnavailable)
    ? [invalid(field, maxUnavailable, "may not be 0 when maxSurge is 0")]
    : [];
}
