import { DEFAULT_HISTORY_LIMIT } from "../workload.ts";
import type { CloneSetSpec } from "./schema.ts";

/** `progressDeadlineSeconds` at this value means no deadline. */
export const NO_DEADLINE = 2 ** 31 - 1;
export const DEFAULT_MAX_UNAVAILABLE = "20%";

function withStrategyDefaults(strategy: CloneSetSpec["updateStrategy"]): CloneSetSpec["updateStrategy"] {
  const type = strategy?.type || "RollingUpdate";
  if (type !== "RollingUpdate") return strategy;
  const rolling = strategy?.rollingUpdate;
  const podUpdatePolicy = rolling?.podUpdatePolicy || "ReCreate";
  const inPlace = podUpdatePolicy === "InPlaceIfPossible" || podUpdatePolicy === "InPlaceOnly";
  return {
    type,
    rollingUpdate: {
      ...rolling,
      podUpdatePolicy,
      partition: rolling?.partition ?? 0,
      maxUnavailable: rolling?.maxUnavailable ?? DEFAULT_MAX_UNAVAILABLE,
      maxSurge: rolling?.maxSurge ?? 0,
      inPlaceUpdateStrategy: rolling?.inPlaceUpdateStrategy ?? (inPlace ? {} : undefined),
    },
  };
}

/** Everything but the templates, whose defaults depend on gates and on what changed. */
export function withSpecDefaults(spec: CloneSetSpec): CloneSetSpec {
  return {
    ...spec,
    replicas: spec.replicas ?? 1,
    revisionHistoryLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
    scaleStrategy: { ...spec.scaleStrategy, enablePVCReuse: spec.scaleStrategy?.enablePVCReuse ?? false },
    updateStrategy: withStrategyDefaults(spec.updateStrategy),
  };
}
