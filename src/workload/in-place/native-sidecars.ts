/** Where a native sidecar can take a new image in a running pod. */
import type { Server } from "#kube/client/discovery";
import type { Context } from "#runtime/context";
import { isAgentless } from "../agent/nodes.ts";
import type { Pod } from "../pod/pod.ts";
import { nodeSource } from "../sources.ts";

/** Native sidecars cannot be turned off from this release. Early kubelets left one running when its image changed. */
const FIRST_MINOR = 33;
const NEEDED = `a native sidecar is updated in place only from Kubernetes 1.${FIRST_MINOR}`;

export function sidecarObstacle({ minor }: Server): string | undefined {
  return minor < FIRST_MINOR ? NEEDED : undefined;
}

/** It is the kubelet that restarts the sidecar, and a kubelet may be older than its server. */
export function sidecarObstacleFor({ spec }: Pod, { server, view }: Context): string | undefined {
  const old = sidecarObstacle(server);
  if (old || !spec.nodeName) return old;
  const node = view.get(nodeSource, { name: spec.nodeName });
  if (isAgentless(node)) return "a native sidecar is not updated in place on a virtual node";
  const minor = node?.kubeletMinor ?? server.minor;
  return minor < FIRST_MINOR ? `${NEEDED}, while the pod's kubelet is 1.${minor}` : undefined;
}
