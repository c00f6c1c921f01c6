/** The rules of Kubernetes' own Deployment controller: its defaults, its arithmetic, and how it finds its ReplicaSets. */
import { LABEL } from "../../api/keys.ts";
import type { Pace } from "../../api/rollout/saved-strategy.ts";
import { parseInt32, scaled } from "../../kube/int-or-percent.ts";
import { isControlledBy } from "../../kube/meta.ts";
import { REPLICA_SETS } from "../../kube/resource.ts";
import type { Deployment, KubeObject } from "../../kube/types.ts";
import { byOwnerUid } from "../../runtime/source.ts";
import type { View } from "../../runtime/view.ts";
import { liveChildren } from "../owners/adoption.ts";
import {
  REPLICA_SET_ANNOTATION,
  type ReplicaSet,
  replicaSetSource,
  slimReplicaSet,
  templateIdOf,
} from "./replica-set.ts";

/** Of both `maxSurge` and `maxUnavailable`. */
export const DEFAULT_PACE = "25%";
export const DEFAULT_DEADLINE = 600;

/** In pods, as Kubernetes resolves them: surge is rounded up and unavailability down, and they are never both 0. */
export function resolvePace(
  { maxSurge = DEFAULT_PACE, maxUnavailable = DEFAULT_PACE }: Pace,
  replicas: number,
): { surge: number; unavailable: number } {
  const surge = Math.max(scaled(maxSurge, replicas, "up") ?? 0, 0);
  return { surge, unavailable: Math.max(scaled(maxUnavailable, replicas, "down") ?? 0, surge === 0 ? 1 : 0) };
}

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

export function hashLabel(set: KubeObject | undefined): string | undefined {
  return set?.metadata.labels?.[LABEL.templateHash];
}

function arrange(deployment: Deployment, sets: readonly ReplicaSet[]): Family {
  const all = sets.toSorted((a, b) => revisionNumber(a) - revisionNumber(b));
  const id = templateIdOf(deployment.spec.template);
  // Of several with the same template, Kubernetes uses the oldest.
  const [newest] = all
    .filter(({ templateId }) => templateId === id)
    .sort((a, b) => Date.parse(a.metadata.creationTimestamp) - Date.parse(b.metadata.creationTimestamp));
  return { all, newest, old: all.filter((set) => set !== newest) };
}

export function familyOf(view: View, deployment: Deployment): Family {
  return arrange(
    deployment,
    view.find(replicaSetSource, byOwnerUid, deployment.metadata.uid).filter((set) => isControlledBy(set, deployment)),
  );
}

/** For admission, where a wrong guess lets a change through and the replica may have no cache. */
export function liveFamilyOf(view: View, deployment: Deployment): Family {
  return arrange(deployment, liveChildren(view, REPLICA_SETS, deployment).map(slimReplicaSet));
}

/** The revision to go back to: the lowest of the others that still has pods. */
export function lowestWithPods({ old }: Family): string | undefined {
  return hashLabel(old.find(({ spec }) => spec.replicas > 0));
}
