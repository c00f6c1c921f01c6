/** Where a native sidecar can take a new image in a running pod. */
import { ANNOTATION } from "#api/keys";
import type { Server } from "#kube/client/discovery";
import { jsonEqual } from "#kube/json";
import type { Context } from "#runtime/context";
import { isAgentless } from "../agent/nodes.ts";
import { nativeSidecars } from "../pod/containers.ts";
import type { Pod } from "../pod/pod.ts";
import type { Revision } from "../revisions/revisions.ts";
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

/**
 * For InPlaceOnly. The first version left pods alone when a native sidecar's image changed, and an upgrade must not
 * restart them.
 */
export function inheritedObstacle(from: Revision, to: Revision): string | undefined {
  const isOlder = [from, to].every(({ annotations }) => !annotations?.[ANNOTATION.sidecarsInPlace]);
  const [was, is] = [from, to].map(({ template }) => nativeSidecars(template.spec).map(({ image }) => image));
  return isOlder && !jsonEqual(was, is)
    ? "a native sidecar changed before Trimtab could update one in place; to go ahead, change any annotation of the template"
    : undefined;
}
