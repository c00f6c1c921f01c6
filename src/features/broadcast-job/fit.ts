/** Which nodes a job's pod fits. */

import { accepted } from "../../kube/client/client.ts";
import { selectsNode, tolerates, untoleratedTaint } from "../../kube/node-fit.ts";
import { entry, type Node, type PodSpec, type WholePod } from "../../kube/objects.ts";
import { podRequests } from "../../kube/pod-resources.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { PODS } from "../../kube/resource.ts";
import { askFor, type View } from "../../runtime/view.ts";
import type { Pod } from "../../workload/pod/pod.ts";

const CORDON = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };
const ONE_POD = 10n ** 9n;

/** The result completes "the node …", and is undefined for a node that fits. One that is merely full does. */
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
  const found = askFor(
    view,
    PODS,
    pods.map(({ metadata }) => metadata),
  ).flatMap((response) => (response.code === 404 ? [] : [accepted(response) as WholePod]));
  return new Map(found.map(({ metadata, spec }) => [metadata.uid, spec]));
}
