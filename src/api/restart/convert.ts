/** v1alpha1 has annotations where v1beta1 has the snapshot and the grace condition in status. */
import { findCondition } from "#kube/conditions";
import { parseUserJson } from "#kube/json";
import { timestamp, withEntries } from "#kube/objects";
import { shapeProblems } from "../schema-check.ts";
import type { Restart, RestartStatus } from "./schema.ts";
import { GRACE_CONDITION, graceCondition, snapshotSchema, UNREADY_ACQUIRED } from "./schema.ts";

const SNAPSHOT = "crr.apps.kruise.io/sync-container-statuses";

export function fromV1alpha1(alpha: Restart): Restart {
  const { annotations } = alpha.metadata;
  const listed = parseUserJson(annotations?.[SNAPSHOT]);
  const fits = shapeProblems(snapshotSchema, listed, "").length === 0;
  const since = Date.parse(annotations?.[UNREADY_ACQUIRED] ?? "");
  if (!fits && Number.isNaN(since)) return alpha;
  return {
    ...alpha,
    status: {
      phase: "",
      ...alpha.status,
      containerStatusSnapshot: fits ? (listed as RestartStatus["containerStatusSnapshot"]) : undefined,
      conditions: Number.isNaN(since) ? undefined : [graceCondition(timestamp(since))],
    },
  };
}

export function toV1alpha1(stored: Restart): Restart {
  if (!stored.status) return stored;
  const { containerStatusSnapshot, conditions, ...status } = stored.status;
  const grace = findCondition(conditions, GRACE_CONDITION);
  const annotations = withEntries(stored.metadata.annotations, {
    ...(containerStatusSnapshot && { [SNAPSHOT]: JSON.stringify(containerStatusSnapshot) }),
    ...(grace?.status === "True" && { [UNREADY_ACQUIRED]: grace.lastTransitionTime }),
  });
  return { ...stored, metadata: { ...stored.metadata, annotations }, status };
}
