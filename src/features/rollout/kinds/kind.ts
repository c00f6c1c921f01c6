/** A kind says how to read a workload and its pods. How it is held and moved is a matter of its style. */

import type { Gates } from "#api/gates";
import { LABEL } from "#api/keys";
import { findCondition } from "#kube/conditions";
import type { KubeObject, LabelSelector, PodTemplate } from "#kube/objects";
import type { Resource } from "#kube/resource";
import type { Context } from "#runtime/context";
import { ownedBy, type Source, type View } from "#runtime/view";
import { isActive, isAvailable, isReady, nextAvailableAt, type Pod, podSource } from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";

export interface ReleaseTarget extends KubeObject {
  readonly spec: { readonly replicas?: number; readonly selector: LabelSelector; readonly template: PodTemplate };
  readonly status?: { readonly observedGeneration?: number };
}

export interface Observed {
  readonly replicas: number;
  /** The workload's own controller has caught up with its spec. No step is decided before that. */
  readonly settled: boolean;
  /** Identifies the present template. */
  readonly revision: string;
  /** The revision label of pods with the present template, or "" until that is known. */
  readonly podTemplateHash: string;
  /** The revision before the present one, by the workload's own account. A hold's record takes precedence. */
  readonly stableRevision?: string;
  /** Active pods, whatever their template. */
  readonly pods: readonly Pod[];
  readonly updated: readonly Pod[];
  /** Those of `pods` that have been ready for the owner's `minReadySeconds`. */
  readonly available: ReadonlySet<Pod>;
  /** The updated pods that a step counts as ready. */
  readonly ready: readonly Pod[];
  /** When a pod next becomes available by waiting alone. */
  readonly wakeAt?: number;
}

export interface PastRevision {
  readonly number: number;
  /** As its pods' labels spell it. */
  readonly label: string;
  readonly created: string;
  readonly template: PodTemplate;
  /** The annotation kubernetes.io/change-cause. */
  readonly cause?: string;
}

export type StyleName = "paused" | "min-ready" | "partition" | "ordinals" | "on-delete" | "canary" | "blue-green";

export interface WorkloadKind<W extends ReleaseTarget = ReleaseTarget> {
  readonly resource: Resource<W>;
  readonly source: Source<W>;
  /** The value of the workload-type label. */
  readonly type: "deployment" | "cloneset" | "statefulset" | "daemonset";
  /** The style in which a release of this workload would begin, if it is of the Partition style and routes nothing. */
  styleFor(workload: W, gates: Gates): StyleName;
  /** For a kind whose own admission may yet add defaults to the written template. */
  sameTemplate?(written: W, stored: W, context: Context): boolean;
  /** Why this change rolls out with no release, if it does. */
  exemption?(written: W, stored: W): "no replicas" | "OnDelete" | undefined;
  /** In admission, as a release begins: the revision label of the pods that run now. */
  stableOf(written: W, stored: W, view: View): string | undefined;
  observe(workload: W, context: Pick<Context, "view" | "now">): Observed;
  /** Read live, oldest first. */
  history(workload: W, view: View): PastRevision[];
}

export function hasCaughtUp({ metadata, status }: Pick<ReleaseTarget, "metadata" | "status">): boolean {
  return (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);
}

export function replicasOf({ spec }: ReleaseTarget): number {
  return spec.replicas ?? 1;
}

export function rollsBackInBatches({ type }: WorkloadKind): boolean {
  return type === "cloneset" || type === "statefulset";
}

export const CHANGE_CAUSE = "kubernetes.io/change-cause";

export function activePodsOf(view: View, owner: KubeObject | undefined): Pod[] {
  return owner ? ownedBy(view, podSource, owner).filter(isActive) : [];
}

/** Comparable with `hashOf` of any revision label. */
export function revisionOf({ metadata: { labels } }: Pod): string {
  return hashOf(labels?.[LABEL.revision] ?? labels?.[LABEL.templateHash] ?? "");
}

/** When the pod last became ready or unready. */
export function readinessChange({ status, metadata }: Pod): number {
  return Date.parse(findCondition(status.conditions, "Ready")?.lastTransitionTime ?? metadata.creationTimestamp);
}

export function countPods(
  pods: readonly Pod[],
  updated: readonly Pod[],
  minReadySeconds: number,
  now: number,
): Pick<Observed, "pods" | "updated" | "available" | "ready" | "wakeAt"> {
  return {
    pods,
    updated,
    available: new Set(pods.filter((pod) => isAvailable(pod, minReadySeconds, now))),
    ready: updated.filter(isReady),
    wakeAt: nextAvailableAt(pods, minReadySeconds, now),
  };
}
