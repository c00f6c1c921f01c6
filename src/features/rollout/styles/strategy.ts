/** A Deployment's strategy, as both of its styles hold it. */
import type { Values } from "../../../api/rollout/hold.ts";
import type { Pace } from "../../../api/rollout/saved-strategy.ts";
import { type IntOrPercent, scaled } from "../../../kube/int-or-percent.ts";
import { invalid, type Problem } from "../../../kube/problem.ts";
import { countProblems, HISTORY_LIMIT, mustBe, sizeIn, typeProblems } from "./fields.ts";

export const DEFAULT_PACE = "25%";
export const PAUSED = "paused";
export const TYPE = "strategy.type";
export const MAX_SURGE = "strategy.rollingUpdate.maxSurge";
export const MAX_UNAVAILABLE = "strategy.rollingUpdate.maxUnavailable";
export const STRATEGY_FIELDS = [PAUSED, TYPE, MAX_SURGE, MAX_UNAVAILABLE, HISTORY_LIMIT];

export function paceIn(values: Values): Pace {
  return { maxSurge: sizeIn(values, MAX_SURGE), maxUnavailable: sizeIn(values, MAX_UNAVAILABLE) };
}

export function isZero(value: IntOrPercent | undefined): boolean {
  return scaled(value ?? DEFAULT_PACE, 100, "up") === 0;
}

/** In pods, as Kubernetes resolves them: surge up, unavailability down, and never both 0. */
export function resolvePace(
  { maxSurge = DEFAULT_PACE, maxUnavailable = DEFAULT_PACE }: Pace,
  replicas: number,
): { surge: number; unavailable: number } {
  const surge = Math.max(scaled(maxSurge, replicas, "up") ?? 0, 0);
  return { surge, unavailable: Math.max(scaled(maxUnavailable, replicas, "down") ?? 0, surge === 0 ? 1 : 0) };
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
