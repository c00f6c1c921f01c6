/** Which markers apply to a pod, and which probes they imply for it. */
import { portNumber } from "#api/handlers";
import { MARKERS, type MarkerProbe, NODE_PROBES, type PodProbeMarker, type Probe } from "#api/probes/schema";
import { probeProblems, respelled } from "#api/probes/validate";
import { byName, type DraftMeta, isTerminating } from "#kube/objects";
import { isEmptySelector, matches } from "#kube/selector";
import { byNamespace, source, type View } from "#runtime/view";
import { isActive, type Pod } from "#workload/pod/pod";

export const markerSource = source(MARKERS);
export const nodeProbeSource = source(NODE_PROBES);

const usable = new WeakMap<PodProbeMarker, readonly MarkerProbe[]>();

/** Named as in a NodePodProbe. A marker can be stored without passing admission, so broken probes are left out. */
export function probesOf(marker: PodProbeMarker): readonly MarkerProbe[] {
  const probes =
    usable.get(marker) ??
    (marker.spec.probes ?? [])
      .map(respelled)
      .filter((probe) => probeProblems("", probe).length === 0)
      .map((probe) => ({ ...probe, name: `${marker.metadata.name}#${probe.name}` }));
  usable.set(marker, probes);
  return probes;
}

export function selects({ spec }: PodProbeMarker, { labels }: DraftMeta): boolean {
  return !!spec?.selector && !isEmptySelector(spec.selector) && matches(spec.selector, labels);
}

/** By name, which decides between two that set the same key or condition. */
export function markersOf(view: View, pod: DraftMeta): PodProbeMarker[] {
  return view
    .find(markerSource, byNamespace, pod.namespace ?? "")
    .filter((marker) => !isTerminating(marker) && selects(marker, pod))
    .sort(byName);
}

export function canBeProbed(pod: Pod): boolean {
  return isActive(pod) && !!pod.spec.nodeName && pod.status.initialized === true;
}

/** With a number for its port, or undefined if the container has no port of that name. */
export function resolved({ probe, containerName }: MarkerProbe, pod: Pod): Probe | undefined {
  const { httpGet, tcpSocket } = probe;
  const address = httpGet ?? tcpSocket;
  if (!address) return probe;
  const port = portNumber(address.port, pod.spec.containers.find(({ name }) => name === containerName)?.namedPorts);
  return port === undefined ? undefined : { ...probe, [httpGet ? "httpGet" : "tcpSocket"]: { ...address, port } };
}
