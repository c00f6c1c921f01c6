/** Watches of kinds that several features share. */

import { CLONESETS } from "../api/cloneset/kind.ts";
import { IMAGE_PULL_JOBS } from "../api/images/kind.ts";
import { ADVANCED_STATEFUL_SETS } from "../api/statefulset/kind.ts";
import { findCondition } from "../kube/conditions.ts";
import { CLAIMS, NAMESPACES, NODES, REVISIONS } from "../kube/resource.ts";
import type { KubeObject, Node } from "../kube/types.ts";
import { type Source, source } from "../runtime/source.ts";

function metadataOnly({ metadata }: KubeObject): KubeObject {
  const { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, labels, ownerReferences } =
    metadata;
  return {
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, labels, ownerReferences },
  };
}

export const cloneSetSource = source(CLONESETS);
export const imagePullJobSource = source(IMAGE_PULL_JOBS);
export const advancedStatefulSetSource = source(ADVANCED_STATEFUL_SETS);
export const revisionSource = source(REVISIONS);
export const claimSource: Source = { resource: CLAIMS, slimmer: () => metadataOnly };
export const namespaceSource: Source = { resource: NAMESPACES, slimmer: () => metadataOnly };

export interface CachedNode extends KubeObject {
  /** When it last became Ready. Absent while it is not. */
  readonly readySince?: number;
}

function slimNode(whole: Node): CachedNode {
  const ready = findCondition(whole.status?.conditions, "Ready");
  const since = ready?.lastTransitionTime ?? whole.metadata.creationTimestamp;
  return { ...metadataOnly(whole), readySince: ready?.status === "True" ? Date.parse(since) : undefined };
}

export const nodeSource: Source<CachedNode> = { resource: NODES, slimmer: () => slimNode };
