/** What the parts of a plan share. */
import { SCHEDULABLE } from "../../api/topology.ts";
import type { UnitedDeployment } from "../../api/united-deployment/schema.ts";
import { type Condition, findCondition } from "../../kube/conditions.ts";
import { entry } from "../../kube/meta.ts";
import type { Pod } from "../../workload/pod/pod.ts";
import { type SubsetState, unitedRevisionOf } from "./members.ts";
import { heldBack, type SubsetTemplate } from "./workload-kinds.ts";

export interface Snapshot extends SubsetTemplate {
  readonly united: UnitedDeployment;
  readonly total: number;
  readonly members: readonly SubsetState[];
  /** The name of the present template's revision. */
  readonly revision: string;
  readonly now: number;
}

/** What the schedule strategy gives one subset. */
export interface SubsetShare {
  readonly member: SubsetState;
  readonly replicas: number;
  readonly schedulable?: Condition;
  /** Only with `reserveUnschedulablePods`: why each reserved pod is reserved. */
  readonly reserved?: ReadonlyMap<Pod, string>;
  /** To be used instead of the template's. */
  readonly maxUnavailable?: number;
  /** When the share may change through time alone. */
  readonly wakeAt?: number;
}

export function partitionFor({ spec }: UnitedDeployment, { subset }: SubsetState, replicas: number): number {
  return Math.min(Math.max(entry(spec.updateStrategy?.manualUpdate?.partitions, subset.name) ?? 0, 0), replicas);
}

export function storedCondition({ status }: UnitedDeployment, { subset }: SubsetState): Condition | undefined {
  return findCondition(status?.subsetStatuses?.find(({ name }) => name === subset.name)?.conditions, SCHEDULABLE);
}

/** The pods on old revisions that are to be updated. Those that are held back are taken from the end of `pods`. */
export function dueForUpdate(snapshot: Snapshot, member: SubsetState, pods = member.pods): Pod[] {
  const old = pods.filter((pod) => unitedRevisionOf(pod) !== snapshot.revision);
  const held = heldBack(snapshot, partitionFor(snapshot.united, member, member.size));
  return old.slice(0, Math.max(old.length - held, 0));
}
