/** The rules of Kubernetes' own DaemonSet controller, which the Advanced DaemonSet follows too: which nodes get a pod. */
import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import { jsonEqual } from "#kube/json";
import { count } from "#kube/lists";
import { selectsNode, type Toleration, untoleratedTaint } from "#kube/node-fit";
import type { Node, PodSpec } from "#kube/objects";
import type { View } from "#runtime/view";
import { nodeSource } from "../sources.ts";

/** Only an `eligible` node gets a pod. A `keep-only` one may keep the pod that it has. `why` completes "the node …". */
export type NodeEligibility =
  { readonly is: "eligible" } | { readonly is: "keep-only" | "excluded" | "gone"; readonly why: string };

function tolerating(effect: string, names: readonly string[]): Toleration[] {
  return names.map((name) => ({ key: `node.kubernetes.io/${name}`, operator: "Exists", effect }));
}

const ALWAYS = [
  ...tolerating("NoExecute", ["not-ready", "unreachable"]),
  ...tolerating("NoSchedule", ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]),
];

function same(a: Toleration, b: Toleration): boolean {
  return a.key === b.key && a.operator === b.operator && a.effect === b.effect && !a.value && !b.value;
}

/** A daemon stays on a node that is cordoned, under pressure or out of reach. */
export function withDaemonTolerations(spec: PodSpec): PodSpec {
  const own = spec.tolerations ?? [];
  const added = [...ALWAYS, ...tolerating("NoSchedule", spec.hostNetwork ? ["network-unavailable"] : [])];
  return {
    ...spec,
    tolerations: [
      ...own.map((mine) => added.find((each) => same(each, mine)) ?? mine),
      ...added.filter((each) => !own.some((mine) => same(each, mine))),
    ],
  };
}

export function eligibilityOf(spec: PodSpec, node: Node | undefined): NodeEligibility {
  if (!node) return { is: "gone", why: "no longer exists" };
  if (!selectsNode(spec, node)) return { is: "excluded", why: "is not selected by the template" };
  const evicting = untoleratedTaint(spec.tolerations, node, "NoExecute");
  const taint = evicting ?? untoleratedTaint(spec.tolerations, node, "NoSchedule");
  if (!taint) return { is: "eligible" };
  return { is: evicting ? "excluded" : "keep-only", why: `has the taint ${taint.key}:${taint.effect}` };
}

/** `eligibilityOf`, for a template's spec that does not have a daemon's tolerations yet. */
export function runsOn(spec: PodSpec, node: string, view: View): boolean {
  return eligibilityOf(withDaemonTolerations(spec), view.get(nodeSource, { name: node })).is === "eligible";
}

/** The size of a DaemonSet that has no status yet. */
export function eligibleNodeCount(spec: PodSpec, view: View): number {
  return count(view.all(nodeSource), ({ metadata }) => runsOn(spec, metadata.name, view));
}

/** Whether two templates may run on different nodes. */
export function placementDiffers(a: PodSpec, b: PodSpec): boolean {
  const placement = ({ nodeSelector, affinity, tolerations }: PodSpec): unknown[] => [
    nodeSelector ?? {},
    affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? {},
    tolerations ?? [],
  ];
  return !jsonEqual(placement(a), placement(b));
}

/** How many nodes an update may take down at once. A percentage is rounded up. */
export function daemonsUnavailable(maxUnavailable: IntOrPercent | undefined, nodes: number): number {
  return Math.max(scaled(maxUnavailable, nodes, "up") ?? 1, 1);
}
