/** Where a Deployment's own strategy waits while a release drives the live one. */
import { type IntOrPercent, parseInt32 } from "#kube/int-or-percent";
import { isObject, parseJson } from "#kube/json";
import type { KubeObject } from "#kube/objects";
import { MARKER, RELEASE_LABELS } from "./keys.ts";

export interface Pace {
  readonly maxSurge?: IntOrPercent;
  readonly maxUnavailable?: IntOrPercent;
}

/** The paused style's annotation. */
export interface SavedStrategy {
  readonly rollingUpdate?: Pace;
  /** How many pods are new. */
  readonly partition: IntOrPercent;
  /** Our addition: the user's own type was Recreate. */
  readonly recreate?: boolean;
}

export function savedStrategy({ metadata }: KubeObject): SavedStrategy | undefined {
  const saved = parseJson(metadata.annotations?.[MARKER.deploymentStrategy]);
  if (!isObject(saved)) return undefined;
  const { rollingUpdate, partition, recreate } = saved;
  return {
    rollingUpdate: isObject(rollingUpdate) ? rollingUpdate : undefined,
    partition: typeof partition === "string" || typeof partition === "number" ? partition : 0,
    recreate: recreate === true || undefined,
  };
}

/** The strategy that the user wrote, in either style of release. Undefined outside one. */
export function strategyBeforeRelease(deployment: KubeObject): { type: string; rollingUpdate?: Pace } | undefined {
  // Annotations come back with `kubectl rollout undo`, and labels do not.
  if (!RELEASE_LABELS.some((key) => deployment.metadata.labels?.[key])) return undefined;
  const original = deployment.metadata.annotations?.[MARKER.originalMaxUnavailable];
  if (original !== undefined)
    return { type: "RollingUpdate", rollingUpdate: { maxUnavailable: parseInt32(original) ?? original } };
  const saved = savedStrategy(deployment);
  return saved && { type: saved.recreate ? "Recreate" : "RollingUpdate", rollingUpdate: saved.rollingUpdate };
}
