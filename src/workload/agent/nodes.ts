/** Nodes that run no DaemonSet's pods, and so have no agent. */
import type { KubeObject } from "#kube/objects";

/** Of the DaemonSet and its service account. */
export const AGENT_NAME = "kruise-daemon";

export const VIRTUAL_NODE = { type: "virtual-kubelet" } as const;

/** Any one of these labels marks such a node. */
export const AGENTLESS = { ...VIRTUAL_NODE, "eks.amazonaws.com/compute-type": "fargate" } as const;

export function isAgentless(node: KubeObject | undefined): boolean {
  return Object.entries(AGENTLESS).some(([key, value]) => node?.metadata.labels?.[key] === value);
}

/** Its provider may do some of an agent's work. Nothing does on Fargate. */
export function isVirtual(node: KubeObject | undefined): boolean {
  return node?.metadata.labels?.type === VIRTUAL_NODE.type;
}
