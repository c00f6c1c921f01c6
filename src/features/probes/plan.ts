/** A marker's own status and finalizer. */

import { MARKERS, type NodePodProbe, type PodProbeMarker } from "#api/probes/schema";
import { markerProblems, respelled } from "#api/probes/validate";
import { isTerminating, keyOf } from "#kube/objects";
import { keepFinalizer } from "#runtime/actions";
import { type Plan, type PlanContext, type Wait, waitReason } from "#runtime/plan";
import { byNamespace, type Index } from "#runtime/view";
import { type Pod, podSource } from "#workload/pod/pod";
import { nodeSource } from "#workload/sources";
import { ENDS_BY_ITSELF, invalidSpec } from "#workload/status/wait-reasons";
import { canBeProbed, nodeProbeSource, probesOf, resolved, selects } from "./markers.ts";

const UNKNOWN_PORT = waitReason("UnknownPort", "name a port that the container has, or give its number");
const REMOVING_PROBES = waitReason("RemovingProbes", ENDS_BY_ITSELF);
export const CLEAN_UP = "kruise.io/node-pod-probe-cleanup";

/** By the key of each marker that has probes on the node. */
export const byMarker: Index<NodePodProbe> = ({ spec }) => [
  ...new Set(
    (spec?.podProbes ?? []).flatMap(({ namespace, probes = [] }) =>
      probes.map(({ name }) => keyOf({ namespace, name: name.split("#")[0] })),
    ),
  ),
];

function unusable(marker: PodProbeMarker, pods: readonly Pod[]): Wait[] {
  const { spec } = marker;
  const [problem] = markerProblems({ ...spec, probes: (spec.probes ?? []).map(respelled) });
  const portless = probesOf(marker)
    .filter((probe) => pods.some((pod) => !resolved(probe, pod)))
    .map(
      ({ name, containerName }): Wait => ({
        reason: UNKNOWN_PORT,
        subject: name,
        message: `probe ${name} skips pods whose container ${containerName} has no port of that name`,
        event: "Warning",
        passive: true,
      }),
    );
  return [...(problem ? [invalidSpec(problem)] : []), ...portless];
}

export function planMarker(marker: PodProbeMarker, { view }: PlanContext): Plan {
  const { namespace = "", generation } = marker.metadata;
  if (isTerminating(marker)) {
    const subject = view.find(nodeProbeSource, byMarker, keyOf(marker.metadata))[0]?.metadata.name;
    return subject === undefined
      ? { actions: keepFinalizer(MARKERS, marker, CLEAN_UP, false) }
      : { waits: [{ reason: REMOVING_PROBES, subject, message: `node ${subject} still has this marker's probes` }] };
  }
  if (!marker.spec) return {};
  const pods = view
    .find(podSource, byNamespace, namespace)
    .filter((pod) => selects(marker, pod.metadata) && canBeProbed(pod))
    .filter((pod) => view.get(nodeSource, { name: pod.spec.nodeName }));
  const actions = keepFinalizer(MARKERS, marker, CLEAN_UP, true);
  return {
    actions,
    status: actions.length > 0 ? undefined : { observedGeneration: generation, matchedPods: pods.length || undefined },
    waits: unusable(marker, pods),
  };
}
