/** Both kinds of StatefulSet are held by their partition. */
import { ADVANCED_STATEFUL_SETS } from "../../../api/statefulset/kind.ts";
import type { AdvancedStatefulSet } from "../../../api/statefulset/schema.ts";
import { STATEFUL_SETS } from "../../../kube/resource.ts";
import type { StatefulSet } from "../../../kube/types.ts";
import { advancedStatefulSetSource } from "../../../workload/sources.ts";
import type { Driver } from "../driver.ts";
import { targetSource } from "../targets.ts";
import {
  earlierRevision,
  HOLD_ALL,
  liftWarning,
  observeRevisions,
  sameOnceDefaulted,
  withRolling,
} from "./revisioned.ts";

type Either = StatefulSet | AdvancedStatefulSet;

function partitionOf({ spec }: Either): number {
  return spec.updateStrategy?.rollingUpdate?.partition ?? 0;
}

function withPartition<Set extends Either>(set: Set, partition: number): Set {
  return set.spec.updateStrategy?.type === "OnDelete" ? set : withRolling(set, { partition });
}

function lowerTo<Set extends Either>(set: Set, partition: number): { workload?: Set } {
  return partitionOf(set) > partition ? { workload: withPartition(set, partition) } : {};
}

function driverOf<Set extends Either>(): Omit<Driver<Set>, "resource" | "source"> {
  return {
    type: "statefulset",
    rollsBack: "in batches",
    canStart: ({ spec }) => spec.replicas !== 0 && spec.updateStrategy?.type !== "OnDelete",
    hold({ written, stored, restarts }) {
      if (restarts) return { workload: withPartition(written, HOLD_ALL) };
      return {
        workload: written,
        warnings: liftWarning(
          "spec.updateStrategy.rollingUpdate.partition",
          partitionOf(written) < partitionOf(stored),
        ),
      };
    },
    observe: (set, { view }) =>
      observeRevisions(view, set, set.spec.replicas ?? 1, {
        update: set.status?.updateRevision,
        current: set.status?.currentRevision,
      }),
    take: (set) => withPartition(set, HOLD_ALL),
    // The highest ordinals move first, in a rollback too, so the pods that never left do not shift the partition.
    realise: (set, { replicas }, { target }) => lowerTo(set, replicas - target),
    release: (set, keepHeld) => (keepHeld ? set : withPartition(set, 0)),
    earlierTemplate: earlierRevision,
  };
}

export const statefulSetDriver: Driver<StatefulSet> = {
  ...driverOf<StatefulSet>(),
  resource: STATEFUL_SETS,
  source: targetSource(STATEFUL_SETS),
};

export const advancedStatefulSetDriver: Driver<AdvancedStatefulSet> = {
  ...driverOf<AdvancedStatefulSet>(),
  resource: ADVANCED_STATEFUL_SETS,
  source: advancedStatefulSetSource,
  sameTemplate: sameOnceDefaulted,
  take: (set) =>
    withPartition(set.spec.updateStrategy?.rollingUpdate?.paused ? withRolling(set, { paused: false }) : set, HOLD_ALL),
  // In an unordered update the partition counts old pods, and those that never left are not among them.
  realise: (set, { replicas }, { target, untouched }) =>
    lowerTo(set, replicas - target - (set.spec.updateStrategy?.rollingUpdate?.unorderedUpdate ? untouched : 0)),
};
