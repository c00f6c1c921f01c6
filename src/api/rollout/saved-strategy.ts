/** Where a Deployment's own strategy waits while a release drives the live one. */

import { parseInt32 } from "#kube/int-or-percent";
import type { KubeObject } from "#kube/objects";
import { read } from "../metadata/reader.ts";
import { MARKER, RELEASE_LABELS } from "./keys.ts";
import { type Pace, SAVED_STRATEGY, type SavedStrategy } from "./records.ts";

export function savedStrategy({ metadata }: KubeObject): SavedStrategy | undefined {
  const saved = read(SAVED_STRATEGY, metadata);
  return (
    saved && {
      rollingUpdate: saved.rollingUpdate,
      partition: saved.partition ?? 0,
      recreate: saved.recreate || undefined,
    }
  );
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
