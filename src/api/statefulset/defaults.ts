import type { Gates } from "../gates.ts";
import { DEFAULT_HISTORY_LIMIT } from "../workload.ts";
import type { StatefulSetSpec } from "./schema.ts";

function withStrategyDefaults(strategy: StatefulSetSpec["updateStrategy"]): StatefulSetSpec["updateStrategy"] {
  const type = strategy?.type || "RollingUpdate";
  if (type !== "RollingUpdate") return strategy;
  const rolling = strategy?.rollingUpdate;
  return {
    type,
    rollingUpdate: {
      ...rolling,
      partition: rolling?.partition ?? 0,
      maxUnavailable: rolling?.maxUnavailable ?? 1,
      podUpdatePolicy: rolling?.podUpdatePolicy || "ReCreate",
      minReadySeconds: rolling?.minReadySeconds ?? 0,
    },
  };
}

/** Everything but the templates, whose defaults depend on what changed. */
export function withSpecDefaults(spec: StatefulSetSpec, gates: Gates): StatefulSetSpec {
  const retention = spec.persistentVolumeClaimRetentionPolicy;
  return {
    ...spec,
    replicas: spec.replicas ?? 1,
    revisionHistoryLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
    podManagementPolicy: spec.podManagementPolicy || "OrderedReady",
    updateStrategy: withStrategyDefaults(spec.updateStrategy),
    ...(gates.StatefulSetAutoDeletePVC && {
      persistentVolumeClaimRetentionPolicy: {
        whenDeleted: retention?.whenDeleted || "Retain",
        whenScaled: retention?.whenScaled || "Retain",
      },
    }),
    ...(gates.StatefulSetAutoResizePVCGate && {
      volumeClaimUpdateStrategy: { type: spec.volumeClaimUpdateStrategy?.type || "OnDelete" },
    }),
  };
}
