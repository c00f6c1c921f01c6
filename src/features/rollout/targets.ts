/** Only workloads that bear the workload-type label are cached whole, so each is labelled when it is first named. */
import { ROLLOUT_LABEL } from "#api/rollout/keys";
import { type Address, type KubeObject, labelled } from "#kube/objects";
import { DAEMON_SETS, type Resource, sameResource } from "#kube/resource";
import type { Context } from "#runtime/context";
import type { Plan } from "#runtime/plan";
import { readLive, type Source, source } from "#runtime/view";
import { deploymentSource, statefulSetSource } from "#workload/owners/controllers";
import { slimMetadata } from "#workload/sources";
import type { ReleaseTarget, WorkloadKind } from "./kinds/kind.ts";
import { changeWorkload, workloadAction } from "./markers.ts";

const LABEL_WORKLOAD = workloadAction("label");

/** How soon to look again for a workload that has its label, and that the watch has not shown yet. */
const LOOK_AGAIN = 2000;

const daemonSetNames: Source = {
  resource: DAEMON_SETS,
  slimmer:
    () =>
    ({ metadata }) => ({ metadata: slimMetadata(metadata, {}) }),
};

/** Slim watches of all workloads of the labelled kinds, which show an unlabelled one appear. */
export const ARRIVAL_SOURCES: readonly Source[] = [deploymentSource, statefulSetSource, daemonSetNames];

export function targetSource<T extends KubeObject>(resource: Resource<T>): Source<T> {
  return source(resource, {
    selector: { matchExpressions: [{ key: ROLLOUT_LABEL.workloadType, operator: "Exists" }] },
  });
}

export function typed<T extends KubeObject>(workload: T, { type }: Pick<WorkloadKind, "type">): T {
  return labelled(workload, {
    [ROLLOUT_LABEL.workloadType]: workload.metadata.labels?.[ROLLOUT_LABEL.workloadType] ?? type,
  });
}

/** If `first` is set, that plan must run before anything is decided. With no `workload` either, none exists. */
export function findTarget(
  kind: WorkloadKind,
  address: Address,
  { view, now }: Context,
): { workload?: ReleaseTarget; first?: Plan } {
  const cached = view.get(kind.source, address);
  const found = cached ?? (kind.source.selector && address.name ? readLive(view, kind.resource, address) : undefined);
  if (!found) {
    // This starts the watch.
    for (const arrivals of ARRIVAL_SOURCES)
      if (sameResource(arrivals.resource, kind.resource)) view.get(arrivals, address);
    return {};
  }
  const wakeAt = kind.source.selector && now + LOOK_AGAIN;
  const actions = changeWorkload(kind.resource, found, typed(found, kind), LABEL_WORKLOAD, "a release names it");
  return cached && actions.length === 0 ? { workload: cached } : { first: { actions, wakeAt } };
}
