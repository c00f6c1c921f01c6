/**
 * The MinReadySeconds strategy's hold. With a huge `minReadySeconds`, Kubernetes never counts a new pod as available,
 * so its own rolling update halts wherever `maxUnavailable` leaves it. The user's three values wait in annotations.
 */
import { MARKER } from "../../../api/rollout/keys.ts";
import { type IntOrPercent, parseInt32 } from "../../../kube/int-or-percent.ts";
import { invalid, type Problem } from "../../../kube/problem.ts";
import type { Deployment } from "../../../kube/types.ts";
import type { Degradation } from "../driver.ts";
import { annotated, annotationOf } from "../markers.ts";
import { DEFAULT_PACE, isZero, paceOf, withRollingUpdate, withSpec } from "./strategy.ts";

/** The API requires the deadline to be the larger. */
export const INFLATED = { minReadySeconds: 2_147_483_646, progressDeadlineSeconds: 2_147_483_647 } as const;

export interface Originals {
  readonly minReadySeconds: number;
  readonly progressDeadlineSeconds: number;
  readonly maxUnavailable: IntOrPercent;
}

const KEYS = {
  minReadySeconds: MARKER.originalMinReady,
  progressDeadlineSeconds: MARKER.originalDeadline,
  maxUnavailable: MARKER.originalMaxUnavailable,
} as const;

export const FIELDS = Object.keys(KEYS) as (keyof Originals)[];

export function fieldPath(field: keyof Originals): string {
  return field === "maxUnavailable" ? "spec.strategy.rollingUpdate.maxUnavailable" : `spec.${field}`;
}

/** The three fields as they stand in the spec. */
export function liveValues(deployment: Deployment): Originals {
  const { minReadySeconds = 0, progressDeadlineSeconds = 600 } = deployment.spec;
  return {
    minReadySeconds,
    progressDeadlineSeconds,
    maxUnavailable: paceOf(deployment)?.maxUnavailable ?? DEFAULT_PACE,
  };
}

export function isInflated({ spec }: Deployment): boolean {
  return (spec.minReadySeconds ?? 0) >= INFLATED.minReadySeconds;
}

export function isEnrolled(deployment: Deployment): boolean {
  return isInflated(deployment) || FIELDS.some((field) => annotationOf(deployment, KEYS[field]) !== undefined);
}

function readOriginal(deployment: Deployment, field: keyof Originals): IntOrPercent | undefined {
  const text = annotationOf(deployment, KEYS[field]);
  if (field === "maxUnavailable" && /^(100|\d{1,2})%$/.test(text ?? "")) return text;
  const value = parseInt32(text) ?? -1;
  const noDeadline = field === "progressDeadlineSeconds" && annotationOf(deployment, MARKER.noDeadline) === "true";
  return value >= 0 && (value < INFLATED.minReadySeconds || noDeadline) ? value : undefined;
}

/** Undefined unless all three are valid. A default is never guessed. */
export function originalsOf(deployment: Deployment): Originals | undefined {
  const [minReadySeconds, progressDeadlineSeconds, maxUnavailable] = FIELDS.map((field) =>
    readOriginal(deployment, field),
  );
  const valid =
    typeof minReadySeconds === "number" && typeof progressDeadlineSeconds === "number" && maxUnavailable !== undefined;
  return valid ? { minReadySeconds, progressDeadlineSeconds, maxUnavailable } : undefined;
}

/** Saves these fields of the spec as the user's own. */
export function saveOriginals(deployment: Deployment, fields: readonly (keyof Originals)[]): Deployment {
  const values = liveValues(deployment);
  const noDeadline = values.progressDeadlineSeconds >= INFLATED.minReadySeconds ? "true" : undefined;
  return annotated(deployment, {
    ...Object.fromEntries(fields.map((field) => [KEYS[field], String(values[field])])),
    ...(fields.includes("progressDeadlineSeconds") && { [MARKER.noDeadline]: noDeadline }),
  });
}

/** Inflation hides the user's values from the API server's checks, and bad ones could never be put back. */
export function savedValueProblems(deployment: Deployment, fields: readonly (keyof Originals)[]): Problem[] {
  const values = liveValues(deployment);
  const bad = fields.filter((field) => readOriginal(deployment, field) === undefined);
  if (bad.length > 0) return bad.map((field) => invalid(fieldPath(field), values[field], "out of range"));
  const { minReadySeconds = 0, progressDeadlineSeconds = 1 } = originalsOf(deployment) ?? {};
  if (fields.length === 0 || progressDeadlineSeconds > minReadySeconds) return [];
  return [invalid("spec.progressDeadlineSeconds", progressDeadlineSeconds, "must be greater than minReadySeconds")];
}

/** The least that `maxUnavailable` can be: the API refuses 0 for both it and the surge. */
export function startingValue(deployment: Deployment): number {
  return isZero(paceOf(deployment)?.maxSurge) ? 1 : 0;
}

function withMaxUnavailable(deployment: Deployment, value: IntOrPercent): Deployment {
  return withRollingUpdate(deployment, {
    ...paceOf(deployment),
    maxUnavailable: isZero(value) && startingValue(deployment) === 1 ? 1 : value,
  });
}

export function inflate(deployment: Deployment, maxUnavailable: IntOrPercent): Deployment {
  return withSpec(withMaxUnavailable(deployment, maxUnavailable), { ...INFLATED, paused: undefined });
}

/** The user's values, if they are all there. */
export function restore(deployment: Deployment): Deployment {
  const originals = originalsOf(deployment);
  if (!originals) return deployment;
  const timed = withSpec(deployment, {
    minReadySeconds: originals.minReadySeconds || undefined,
    progressDeadlineSeconds: originals.progressDeadlineSeconds,
  });
  return deployment.spec.strategy?.type === "Recreate" ? timed : withMaxUnavailable(timed, originals.maxUnavailable);
}

export const MISSING_ANNOTATIONS = "MinReadyDegradedMissingAnnotations";
export const DRIFT_DETECTED = "MinReadyDegradedDriftDetected";

export function inflationFault(deployment: Deployment): Degradation | undefined {
  if (!isEnrolled(deployment)) return undefined;
  const bad = FIELDS.filter((field) => readOriginal(deployment, field) === undefined).map((field) => KEYS[field]);
  if (bad.length > 0) {
    return {
      reason: MISSING_ANNOTATIONS,
      message: `the Deployment's annotation ${bad.join(" and ")} is missing or invalid; set it to your own value`,
    };
  }
  const drifted = deployment.spec.strategy?.type === "Recreate";
  return drifted
    ? {
        reason: DRIFT_DETECTED,
        message: "the Deployment's spec.strategy.type is Recreate; set it back to RollingUpdate",
      }
    : undefined;
}
