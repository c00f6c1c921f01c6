import { STATEFUL_SETS } from "../../../kube/resource.ts";
import type { StatefulSet } from "../../../kube/types.ts";
import type { Driver } from "../driver.ts";
import { targetSource } from "../targets.ts";
import { earlierRevision, liftWarning, observeRevisions } from "./revisioned.ts";

const HOLD_ALL = 32_767;

function partitionOf({ spec }: StatefulSet): number {
  return spec.updateStrategy?.rollingUpdate?.partition ?? 0;
}

function withPartition(set: StatefulSet, partition: number): StatefulSet {
  const { updateStrategy } = set.spec;
  if (updateStrategy?.type === "OnDelete") return set;
  return {
    ...set,
    spec: {
      ...set.spec,
      updateStrategy: { ...updateStrategy, rollingUpdate: { ...updateStrategy?.rollingUpdate, partition } },
    },
  };
}

export const statefulSetDriver: Driver<StatefulSet> = {
  resource: STATEFUL_SETS,
  source: targetSource(STATEFUL_SETS),
  type: "statefulset",
  rollsBack: "in batches",
  canStart: ({ spec }) => spec.replicas !== 0 && spec.updateStrategy?.type !== "OnDelete",
  hold({ written, stored, restarts }) {
    if (restarts) return { workload: withPartition(written, HOLD_ALL) };
    return {
      workload: written,
      warnings: liftWarning("spec.updateStrategy.rollingUpdate.partition", partitionOf(written) < partitionOf(stored)),
    };
  },
  observe: (set, { view }) =>
    observeRevisions(view, set, set.spec.replicas ?? 1, {
      update: set.status?.updateRevision,
      current: set.status?.currentRevision,
    }),
  take: (set) => withPartition(set, HOLD_ALL),
  // The highest ordinals move first, in a rollback too, so the pods that never left do not shift the partition.
  realise: (set, { replicas }, { target }) =>
    partitionOf(set) > replicas - target ? { workload: withPartition(set, replicas - target) } : {},
  release: (set, keepHeld) => (keepHeld ? set : withPartition(set, 0)),
  earlierTemplate: earlierRevision,
};
