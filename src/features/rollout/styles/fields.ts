/** Reading, writing and checking the held fields of a spec. */

import type { Values } from "#api/rollout/hold";
import type { Pace } from "#api/rollout/records";
import { DEFAULT_HISTORY_LIMIT } from "#api/workload";
import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import { compact, isObject, type JsonObject } from "#kube/json";
import { invalid, type Problem } from "#kube/problem";
import { DEFAULT_PACE } from "#workload/native/deployment";
import type { ReleaseTarget } from "../kinds/kind.ts";

export const HISTORY_LIMIT = "revisionHistoryLimit";
export const UPDATE_TYPE = "updateStrategy.type";
export const PARTITION = "updateStrategy.rollingUpdate.partition";
/** A partition that holds every pod of a kind whose partition is an integer. */
export const HOLD_ALL = 32_767;

export function valueAt(spec: unknown, path: string): unknown {
  return path.split(".").reduce((node, key) => (isObject(node) ? (node[key] ?? undefined) : undefined), spec);
}

export function valuesOf({ spec }: ReleaseTarget, paths: readonly string[]): Values {
  return Object.fromEntries(paths.map((path) => [path, valueAt(spec, path)]));
}

function withValue(node: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  const parent: JsonObject = isObject(node) ? node : {};
  const child = withValue(parent[key], rest, value);
  return child === parent[key] ? node : compact({ ...parent, [key]: child });
}

/** A `rollingUpdate` block is dropped under a type that the API would refuse it for. */
export function withValues<W extends ReleaseTarget>(workload: W, paths: readonly string[], values: Values): W {
  const spec = paths.reduce<unknown>((node, path) => withValue(node, path.split("."), values[path]), workload.spec);
  const block = valueAt(spec, "strategy.type") === "Recreate" ? "strategy" : undefined;
  const unordered = paths.includes(PARTITION) && paths.includes(UPDATE_TYPE) && values[UPDATE_TYPE] === "OnDelete";
  const parent = block ?? (unordered ? "updateStrategy" : undefined);
  return { ...workload, spec: parent ? withValue(spec, [parent, "rollingUpdate"], undefined) : spec };
}

export function numberIn(values: Values, path: string): number | undefined {
  const value = values[path];
  return typeof value === "number" ? value : undefined;
}

export function sizeIn(values: Values, path: string): IntOrPercent | undefined {
  const value = values[path];
  return typeof value === "string" ? value : numberIn(values, path);
}

/** Kubernetes would otherwise delete the stable revision as soon as no pod is on it. */
export function keptHistory(own: Values): Values {
  const limit = numberIn(own, HISTORY_LIMIT);
  return { [HISTORY_LIMIT]: limit === undefined ? limit : Math.max(limit, DEFAULT_HISTORY_LIMIT) };
}

export function mustBe(own: Values, path: string, wanted: string, test: (value: unknown) => boolean): Problem[] {
  const value = own[path];
  return value === undefined || test(value) ? [] : [invalid(`spec.${path}`, value, `must be ${wanted}`)];
}

export function countProblems(own: Values, ...paths: readonly string[]): Problem[] {
  const isCount = (value: unknown): boolean => typeof value === "number" && Number.isInteger(value) && value >= 0;
  return paths.flatMap((path) => mustBe(own, path, "a whole number, not negative", isCount));
}

export function typeProblems(own: Values, path: string, other: string): Problem[] {
  return mustBe(own, path, `RollingUpdate or ${other}`, (value) => value === "RollingUpdate" || value === other);
}

// A Deployment's strategy, as both of its styles hold it.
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
