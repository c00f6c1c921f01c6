/** Which nodes have an agent to run probes. */
import { LABEL } from "#api/keys";
import { selectsNode, tolerates } from "#kube/node-fit";
import { type DaemonSet, isTerminating, type Node, type PodSpec } from "#kube/objects";
import { DAEMON_SETS, pathOf } from "#kube/resource";
import type { Context } from "#runtime/context";
import { askOne } from "#runtime/view";
import { AGENT_NAME, isAgentless } from "#workload/agent/nodes";
import { nodeSource } from "#workload/sources";

const OS = "kubernetes.io/os";

export type HasAgent = (node: Node) => boolean;

/** Kubernetes' own taints are for passing states, such as a cordon, so they keep no pod away for good. */
function mayRunOn(spec: PodSpec, node: Node): boolean {
  const repels = node.spec?.taints?.some(
    (taint) =>
      taint.effect !== "PreferNoSchedule" &&
      !taint.key.startsWith("node.kubernetes.io/") &&
      !tolerates(spec.tolerations, taint),
  );
  return selectsNode(spec, node) && (Boolean(spec.nodeName) || !repels);
}

/** Undefined if the agents' DaemonSet cannot be read. OpenKruise's has the same name, and runs no such probe. */
export function agentCoverage({ view, namespace, gates }: Context): HasAgent | undefined {
  if (!gates.KruiseDaemon) return () => false;
  const { code, body } = askOne(view, { method: "GET", path: pathOf(DAEMON_SETS, { namespace, name: AGENT_NAME }) });
  if (code !== 200 && code !== 404) return undefined;
  const set = code === 200 ? (body as DaemonSet) : undefined;
  const isOurs = set?.metadata.labels?.["app.kubernetes.io/name"] === "trimtab";
  const spec = set && isOurs && !isTerminating(set) && set.status?.numberReady ? set.spec.template.spec : undefined;
  return (node) =>
    !isAgentless(node) &&
    (node.metadata.labels?.[LABEL.nodeAgent] === "true" || (spec !== undefined && mayRunOn(spec, node)));
}

/** Such providers may add their node only once there is a pod for it. */
function asksForVirtualNode({ tolerations, schedulerName }: PodSpec): boolean {
  return (
    schedulerName === "fargate-scheduler" ||
    (tolerations ?? []).some(({ key }) => key?.startsWith("virtual-kubelet.io/"))
  );
}

/** Why a new pod, whose node is not known yet, may end up without an agent. */
export function whyNoAgent(spec: PodSpec, context: Context): string | undefined {
  if (asksForVirtualNode(spec)) return "the pod may run on a virtual node";
  const hasAgent = agentCoverage(context);
  if (!hasAgent || context.view.isOff?.(nodeSource)) return "it cannot be read which nodes have a node agent";
  const possible = context.view.all(nodeSource).filter((node) => mayRunOn(spec, node));
  const bare = possible.find((node) => !hasAgent(node));
  if (bare) return `the pod may run on node ${bare.metadata.name}, which has no node agent`;
  // With no node that fits, an autoscaler would add one like this.
  const future = {
    metadata: { name: "", labels: { [OS]: spec.os?.name ?? "linux", ...spec.nodeSelector } },
  } as unknown as Node;
  return possible.length > 0 || hasAgent(future) ? undefined : "no node with a node agent fits the pod";
}
