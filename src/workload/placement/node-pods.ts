/** What the kinds that run one pod on each node share. */
import { jsonEqual } from "#kube/json";
import { pinnedTo } from "#kube/node-fit";
import type { KubeObject, PodSpec } from "#kube/objects";
import { on, type Trigger } from "#runtime/feature";
import { itself, type Source } from "#runtime/view";
import type { Pod } from "../pod/pod.ts";
import { type CachedNode, nodeSource } from "../sources.ts";

/** As much of a base as Kubernetes keeps in a generated name. */
const LONGEST_BASE = 58;

export function nameBase({ metadata }: KubeObject): string {
  return `${metadata.name}-`.slice(0, LONGEST_BASE);
}

/** A pod belongs to the node that it is bound to, or until then pinned to. One with neither is left out. */
export function podsByNode(pods: readonly Pod[]): Map<string, Pod[]> {
  const found = new Map<string, Pod[]>();
  for (const pod of pods) {
    const node = pod.spec.nodeName ?? pod.spec.pinnedNode;
    if (node) found.set(node, [...(found.get(node) ?? []), pod]);
  }
  return found;
}

export function placedOn(spec: PodSpec, node: string, byScheduler: boolean): PodSpec {
  return byScheduler ? pinnedTo(spec, node) : { ...spec, nodeName: node };
}

/** A node that comes, goes or changes may matter to every one of the workloads. Its heartbeats do not. */
export function nodeTrigger(workloads: Source): Trigger {
  const facts = ({ metadata, spec, status, readySince }: CachedNode): unknown[] => [
    metadata.labels,
    spec,
    status,
    readySince,
  ];
  return on(nodeSource, (_, view) => view.all(workloads).flatMap(itself), {
    onDemand: true,
    matters: (old, next) => !jsonEqual(facts(old), facts(next)),
  });
}
