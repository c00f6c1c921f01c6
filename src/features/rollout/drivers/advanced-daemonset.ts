/** An Advanced DaemonSet is held by its partition. */
import { ADVANCED_DAEMON_SETS } from "../../../api/daemonset/kind.ts";
import type { AdvancedDaemonSet } from "../../../api/daemonset/schema.ts";
import { scaled } from "../../../kube/int-or-percent.ts";
import { advancedDaemonSetSource } from "../../../workload/sources.ts";
import type { Driver } from "../driver.ts";
import {
  earlierRevision,
  HOLD_ALL,
  liftWarning,
  observeRevisions,
  revisionsOf,
  withPrevious,
  withRolling,
} from "./revisioned.ts";

function nodesOf({ status }: AdvancedDaemonSet): number {
  return status?.desiredNumberScheduled ?? 0;
}

function partitionOf(set: AdvancedDaemonSet): number {
  return scaled(set.spec.updateStrategy?.rollingUpdate?.partition, nodesOf(set), "down") ?? 0;
}

export const advancedDaemonSetDriver: Driver<AdvancedDaemonSet> = {
  resource: ADVANCED_DAEMON_SETS,
  source: advancedDaemonSetSource,
  type: "daemonset",
  rollsBack: "never",
  canStart: ({ spec }) => spec.updateStrategy?.type !== "OnDelete",
  hold({ written, stored, restarts }) {
    if (restarts) return { workload: withRolling(written, { partition: HOLD_ALL }) };
    const lifted = partitionOf(written) < partitionOf(stored);
    return { workload: written, warnings: liftWarning("spec.updateStrategy.rollingUpdate.partition", lifted) };
  },
  observe: (set, { view }) =>
    observeRevisions(view, set, nodesOf(set), withPrevious(revisionsOf(view, set), set.status?.updateRevision)),
  take: (set) => withRolling(set, { partition: nodesOf(set), paused: false }),
  realise: (set, { replicas }, { target }) =>
    partitionOf(set) > replicas - target ? { workload: withRolling(set, { partition: replicas - target }) } : {},
  release: (set, keepHeld) => (keepHeld ? set : withRolling(set, { partition: undefined, paused: false })),
  earlierTemplate: earlierRevision,
};
