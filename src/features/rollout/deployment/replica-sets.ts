/** A Deployment's ReplicaSets, and its pods by way of them. */
import { LABEL } from "../../../api/keys.ts";
import { ROLLOUT_LABEL } from "../../../api/rollout/keys.ts";
import { accepted } from "../../../kube/client.ts";
import { parseInt32 } from "../../../kube/int-or-percent.ts";
import { isControlledBy } from "../../../kube/meta.ts";
import { pathOf, REPLICA_SETS } from "../../../kube/resource.ts";
import { selectorText } from "../../../kube/selector.ts";
import type { Deployment, List, WholeReplicaSet } from "../../../kube/types.ts";
import { byOwnerUid } from "../../../runtime/source.ts";
import { askOne, type View } from "../../../runtime/view.ts";
import { isActive, type Pod } from "../../../workload/pod.ts";
import {
  REPLICA_SET_ANNOTATION,
  type ReplicaSet,
  replicaSetSource,
  slimReplicaSet,
  templateIdOf,
} from "../../../workload/replica-set.ts";
import { podsOf } from "../drivers/revisioned.ts";

export interface Family {
  /** Lowest revision first. */
  readonly all: readonly ReplicaSet[];
  /** The one with the Deployment's template. */
  readonly newest?: ReplicaSet;
  readonly old: readonly ReplicaSet[];
}

export function revisionNumber({ metadata }: ReplicaSet): number {
  return parseInt32(metadata.annotations?.[REPLICA_SET_ANNOTATION.revision]) ?? 0;
}

export function hashLabel(set: ReplicaSet | undefined): string | undefined {
  return set?.metadata.labels?.[LABEL.templateHash];
}

function arrange(deployment: Deployment, sets: readonly ReplicaSet[]): Family {
  const all = sets
    .filter((set) => isControlledBy(set, deployment))
    .sort((a, b) => revisionNumber(a) - revisionNumber(b));
  const id = templateIdOf(deployment.spec.template);
  // Of several with the same template, Kubernetes uses the oldest.
  const [newest] = all
    .filter(({ templateId }) => templateId === id)
    .sort((a, b) => Date.parse(a.metadata.creationTimestamp) - Date.parse(b.metadata.creationTimestamp));
  return { all, newest, old: all.filter((set) => set !== newest) };
}

export function familyOf(view: View, deployment: Deployment): Family {
  return arrange(deployment, view.find(replicaSetSource, byOwnerUid, deployment.metadata.uid));
}

/** For admission, where a wrong guess lets a change through and the replica may have no cache. */
export function liveFamilyOf(view: View, deployment: Deployment): Family {
  const query = { labelSelector: selectorText(deployment.spec.selector) };
  const list = accepted(
    askOne(view, { method: "GET", path: pathOf(REPLICA_SETS, { namespace: deployment.metadata.namespace }), query }),
  );
  return arrange(
    deployment,
    ((list as List<WholeReplicaSet>).items ?? []).map((set) => slimReplicaSet(set)),
  );
}

export function activePodsOf(view: View, set: ReplicaSet | undefined): Pod[] {
  return set ? podsOf(view, set).filter(isActive) : [];
}

/** The revision to go back to: the lowest that still has pods. */
export function stableOf({ old }: Family): string | undefined {
  return hashLabel(old.find(({ spec }) => spec.replicas > 0));
}

export function isBackOnStable(deployment: Deployment, { newest }: Family): boolean {
  const stable = deployment.metadata.labels?.[ROLLOUT_LABEL.stableRevision];
  return stable !== undefined && stable === hashLabel(newest);
}
