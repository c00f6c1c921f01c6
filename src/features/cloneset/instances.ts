/** An instance id names a pod and its claims. */
import type { CloneSet } from "#api/cloneset/schema";
import { LABEL } from "#api/keys";
import type { KubeObject } from "#kube/objects";
import type { View } from "#runtime/view";
import { type Pod, podSource } from "#workload/pod/pod";

export function instanceIdOf({ metadata }: KubeObject): string | undefined {
  return metadata.labels?.[LABEL.instanceId];
}

export function podNameFor(set: CloneSet, id: string): string {
  return `${set.metadata.name}-${id}`;
}

/** The pod whose name has this instance id, even if the set has released it. */
export function podWithId(view: View, set: CloneSet, id: string): Pod | undefined {
  return view.get(podSource, { namespace: set.metadata.namespace, name: podNameFor(set, id) });
}
