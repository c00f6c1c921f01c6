/** Which nodes a job's pod fits. */

import { accepted } from "#kube/client/client";
import { selectsNode, tolerates, untoleratedTaint } from "#kube/node-fit";
import { entry, type Node, type PodSpec, type WholePod } from "#kube/objects";
import { podRequests } from "#kube/pod-resources";
import { parseQuantity } from "#kube/quantity";
import { PODS } from "#kube/resource";
import { askFor, type View } from "#runtime/view";
import type { Pod } from "#workload/pod/pod";

const CORDON = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };
const ONE_POD = 10n ** 9n;

/** Why the pod does not fit the node, as the end of the sentence "the node …". A node that is only full still fits. */
export function misfitOf(spec: PodSpec): (node: Node) => string | undefined {
  const needs = [...podRequests(spec).set("pods", ONE_POD)];
  return (node) => {
    if (!selectsNode(spec, node)) return "is not selected";
    const taint =
      untoleratedTaint(spec.tolerations, node, "NoSchedule") ?? untoleratedTaint(spec.tolerations, node, "NoExecute");
    if (taint) return `has the taint ${taint.key}:${taint.effect}`;
    if (node.spec?.unschedulable && !tolerates(spec.tolerations, CORDON)) return "is cordoned";
    const short = needs.find(
      ([name, amount]) => amount > (parseQuantity(entry(node.status?.allocatable, name) ?? "0")?.nanos ?? 0n),
    );
    return short && `has too little allocatable ${short[0]}`;
  };
}

/** The pods' own specs, by UID. Admission may have added tolerations, and the template may have changed since. */
export function ownSpecs(view: View, pods: readonly Pod[]): Map<string, PodSpec> {
  const found = askFor(view, PODS, pods).flatMap((response) =>
    response.code === 404 ? [] : [accepted(response) as WholePod],
  );
  return new Map(found.map(({ metadata, spec }) => [metadata.uid, spec]));
}
