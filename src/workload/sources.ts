/** Watches of kinds that several features share. */

import { BROADCAST_JOBS } from "#api/broadcast-job/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { IMAGE_LIST_PULL_JOBS, IMAGE_PULL_JOBS } from "#api/images/schema";
import { RESTARTS } from "#api/restart/schema";
import { ROLLOUTS } from "#api/rollout/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { findCondition } from "#kube/conditions";
import { compact } from "#kube/json";
import type { Claim, KubeObject, Node, ObjectMeta, StringMap } from "#kube/objects";
import { CLAIMS, NAMESPACES, NODES, REVISIONS } from "#kube/resource";
import { type Source, source } from "#runtime/view";

/** The identity and owners, which every cached object has, and what else its kind `keeps`. */
export function slimMetadata(
  { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, ownerReferences }: ObjectMeta,
  keeps: Pick<ObjectMeta, "generation" | "labels" | "annotations" | "finalizers">,
): ObjectMeta {
  return { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, ownerReferences, ...keeps };
}

export function annotationsWhere({ annotations }: ObjectMeta, kept: (key: string) => boolean): StringMap | undefined {
  return compact(Object.fromEntries(Object.entries(annotations ?? {}).filter(([key]) => kept(key))));
}

function metadataOnly({ metadata }: KubeObject): KubeObject {
  return { metadata: slimMetadata(metadata, { labels: metadata.labels }) };
}

/** Only what a claim's template is compared with. */
function slimClaim(claim: Claim): Claim {
  const { accessModes, storageClassName, resources } = claim.spec ?? {};
  const conditions = claim.status?.conditions?.map(({ type, status }) => ({ type, status }));
  return {
    ...metadataOnly(claim),
    spec: { accessModes, storageClassName, resources },
    status: { capacity: claim.status?.capacity, conditions },
  };
}

export const cloneSetSource = source(CLONESETS);
export const imagePullJobSource = source(IMAGE_PULL_JOBS);
export const imageListPullJobSource = source(IMAGE_LIST_PULL_JOBS);
export const advancedStatefulSetSource = source(ADVANCED_STATEFUL_SETS);
export const advancedDaemonSetSource = source(ADVANCED_DAEMON_SETS);
export const broadcastJobSource = source(BROADCAST_JOBS);
export const restartSource = source(RESTARTS);
export const rolloutSource = source(ROLLOUTS);
export const spreadSource = source(WORKLOAD_SPREADS);
export const revisionSource = source(REVISIONS);
export const unitedSource = source(UNITED_DEPLOYMENTS);
export const claimSource: Source<Claim> = { resource: CLAIMS, slimmer: () => slimClaim };
export const namespaceSource: Source = { resource: NAMESPACES, slimmer: () => metadataOnly };

/** Of the spec and status, only what decides whether a pod may run there. */
export interface CachedNode extends Node {
  /** When it last became Ready. Absent while it is not. */
  readonly readySince?: number;
  /** 34 for a kubelet of Kubernetes 1.34. */
  readonly kubeletMinor?: number;
}

function slimNode(whole: Node): CachedNode {
  const ready = findCondition(whole.status?.conditions, "Ready");
  const since = ready?.lastTransitionTime ?? whole.metadata.creationTimestamp;
  return {
    ...metadataOnly(whole),
    spec: { taints: whole.spec?.taints, unschedulable: whole.spec?.unschedulable },
    status: { allocatable: whole.status?.allocatable },
    readySince: ready?.status === "True" ? Date.parse(since) : undefined,
    kubeletMinor: Number(/^v?1\.(\d+)/.exec(whole.status?.nodeInfo?.kubeletVersion ?? "")?.[1]) || undefined,
  };
}

export const nodeSource: Source<CachedNode> = { resource: NODES, slimmer: () => slimNode };
