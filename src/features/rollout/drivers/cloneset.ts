import { CLONESETS } from "../../../api/cloneset/kind.ts";
import type { CloneSet, RollingUpdate } from "../../../api/cloneset/schema.ts";
import { partitionOf } from "../../../kube/int-or-percent.ts";
import { hashOf } from "../../../workload/revisions.ts";
import { cloneSetSource } from "../../../workload/sources.ts";
import type { Driver } from "../driver.ts";
import { earlierRevision, liftWarning, observeRevisions, sameOnceDefaulted, withRolling } from "./revisioned.ts";

function heldPods({ spec }: CloneSet, replicas = spec.replicas ?? 1): number {
  return partitionOf(spec.updateStrategy?.rollingUpdate?.partition, replicas);
}

function unpaused(set: CloneSet): RollingUpdate {
  return set.spec.updateStrategy?.rollingUpdate?.paused ? { paused: false } : {};
}

export const cloneSetDriver: Driver<CloneSet> = {
  resource: CLONESETS,
  source: cloneSetSource,
  type: "cloneset",
  rollsBack: "in batches",
  sameTemplate: sameOnceDefaulted,
  canStart: ({ spec }) => spec.replicas !== 0 && spec.updateStrategy?.type !== "OnDelete",
  hold({ written, stored, restarts }) {
    if (restarts) return { workload: withRolling(written, { partition: "100%" }) };
    const lifted = heldPods(written) < heldPods(stored, written.spec.replicas);
    return { workload: written, warnings: liftWarning("spec.updateStrategy.rollingUpdate.partition", lifted) };
  },
  observe(set, { view }) {
    const [update, current] = [set.status?.updateRevision, set.status?.currentRevision].map(
      (name) => name && hashOf(name),
    );
    return observeRevisions(view, set, set.spec.replicas ?? 1, { update, current });
  },
  take: (set) => withRolling(set, { partition: "100%", ...unpaused(set) }),
  realise(set, { replicas }, { size, target, untouched }) {
    const staying = replicas - untouched - target;
    if (heldPods(set) <= staying) return {};
    // A percentage keeps the step's share when the set is scaled.
    const share = Math.max(Math.floor((100 * staying) / replicas), Math.min(staying, 1));
    const exact = typeof size === "string" && partitionOf(`${share}%`, replicas) === staying;
    return { workload: withRolling(set, { partition: exact ? `${share}%` : staying }) };
  },
  release: (set, keepHeld) => (keepHeld ? set : withRolling(set, { partition: 0, ...unpaused(set) })),
  earlierTemplate: earlierRevision,
};
