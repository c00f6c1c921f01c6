/** What stands in the way of a resize, as far as the pod as admitted and the cluster show it. */
import type { Server } from "#kube/client/discovery";
import { selectsNode, untoleratedTaint } from "#kube/node-fit";
import { entry, type PodSpec } from "#kube/objects";
import { COMPUTE_RESOURCES, podRequests, qosClass } from "#kube/pod-resources";
import { parseQuantity } from "#kube/quantity";
import type { View } from "#runtime/view";
import type { Pod, PodContainer } from "../pod/pod.ts";
import { nodeSource } from "../sources.ts";
import type { InPlaceChanges } from "./verdict.ts";

type Resized = NonNullable<InPlaceChanges["resources"]>;

const nanos = (amount = ""): bigint | undefined => parseQuantity(amount)?.nanos;

function resized(container: PodContainer, resources: Resized): PodContainer {
  const [old, next] = [container.resources, entry(resources, container.name)];
  return {
    ...container,
    resources: { limits: { ...old?.limits, ...next?.limits }, requests: { ...old?.requests, ...next?.requests } },
  };
}

function lowersMemoryLive({ name, resources: old, resizePolicy }: PodContainer, resources: Resized): boolean {
  const [before, after] = [nanos(old?.limits?.memory), nanos(entry(resources, name)?.limits?.memory)];
  const restarts = resizePolicy?.some((p) => p.resourceName === "memory" && p.restartPolicy === "RestartContainer");
  return before !== undefined && after !== undefined && after < before && !restarts;
}

/**
 * The server's own rules. A dry run would show them too, but this costs no request, and holds in `trimtab plan` for a
 * user who may not resize pods.
 */
export function whyNotResizable({ spec }: Pod, resources: Resized, { minor }: Server): string | undefined {
  if (spec.resources && minor < 35) return `Kubernetes 1.${minor} cannot resize a pod that has pod-level resources`;
  const lowered = minor === 33 && spec.containers.find((container) => lowersMemoryLive(container, resources));
  if (lowered)
    return `Kubernetes 1.33 lowers the memory limit of container ${lowered.name} only if its resizePolicy is RestartContainer`;
  // Pod-level resources decide the class by themselves.
  if (spec.resources) return undefined;
  const containers = spec.containers.map((container) => resized(container, resources));
  const [from, to] = [qosClass(spec), qosClass({ ...spec, containers })];
  return from === to ? undefined : `the new resources would change the pod's QoS class from ${from} to ${to}`;
}

/** Whether some node that a pod with this `placement` may run on is large enough for the pod, if it were empty. */
export function fitsSomeNode({ spec }: Pod, placement: PodSpec, view: View): boolean {
  const { containers, initContainers, resources } = spec;
  const requests = podRequests({ containers, initContainers, resources });
  return view
    .all(nodeSource)
    .some(
      (node) =>
        selectsNode(placement, node) &&
        !untoleratedTaint(placement.tolerations, node, "NoSchedule") &&
        !untoleratedTaint(placement.tolerations, node, "NoExecute") &&
        COMPUTE_RESOURCES.every(
          (name) => (requests.get(name) ?? 0n) <= (nanos(node.status?.allocatable?.[name]) ?? 0n),
        ),
    );
}
