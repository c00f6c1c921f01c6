import { LABEL } from "#api/keys";
import { WORKLOAD_SPREADS, type WorkloadSpread } from "#api/workload-spread/schema";
import type { View } from "#runtime/view";
import { controllersOf, podsControlledBy, referenceKey } from "#workload/owners/controllers";
import { isOverflow, matchOf } from "#workload/placement/spread";
import type { Pod } from "#workload/pod/pod";
import type { Inspector } from "#workload/status/inspector";
import { spreadsIn } from "./membership.ts";
import { workloadSpreadViewer } from "./overview.ts";

function whySubset(pod: Pod, view: View): string | undefined {
  const { namespace, creationTimestamp } = pod.metadata;
  const owners = controllersOf(view, pod).map((owner) => referenceKey(namespace, owner));
  const match = matchOf(pod);
  const spread = spreadsIn(view, namespace).find(({ metadata, spec }) =>
    match ? metadata.name === match.name : spec.targetRef && owners.includes(referenceKey(namespace, spec.targetRef)),
  );
  if (!spread)
    return match && `it is in subset ${match.subset} of WorkloadSpread ${match.name}, which has been deleted`;
  const of = `of WorkloadSpread ${spread.metadata.name}`;
  if (!match)
    return `it is in no subset ${of}: ${isOverflow(pod) ? "all were full at its creation" : "it is older, and fits none that has room"}`;
  const names = spread.spec.subsets.map(({ name }) => name);
  const earlier = names.slice(0, Math.max(names.indexOf(match.subset), 0));
  const why =
    earlier.length > 0 ? `at its creation ${earlier.join(", ")} had no room` : "that is the first, and had room";
  return `it is in subset ${match.subset} ${of}: ${creationTimestamp < spread.metadata.creationTimestamp ? "it was running there already" : why}`;
}

export const workloadSpreadInspector: Inspector<WorkloadSpread> = {
  resource: WORKLOAD_SPREADS,
  viewer: workloadSpreadViewer,
  podsOf: ({ metadata, spec }, view) => podsControlledBy(view, metadata.namespace, spec?.targetRef ?? {}),
  // A pod with this label is in a subset of a UnitedDeployment, which answers for it.
  aboutPod: (pod, { view }) => (pod.metadata.labels?.[LABEL.subsetName] ? {} : { subset: whySubset(pod, view) }),
};
