/** Only workloads that bear the workload-type label are cached whole, so each is labelled when it is first named. */
import { ROLLOUT_LABEL } from "#api/rollout/keys";
import { type Address, type KubeObject, labelled } from "#kube/objects";
import type { Resource } from "#kube/resource";
import type { Context } from "#runtime/context";
import type { Plan } from "#runtime/plan";
import { readLive, type Source, source } from "#runtime/view";
import type { ReleaseTarget, WorkloadKind } from "./kinds/kind.ts";
import { changeWorkload, workloadAction } from "./markers.ts";

const LABEL_WORKLOAD = workloadAction("label");

/** No watch shows an unlabelled workload appear, so a missing one is looked for this often. */
const LOOK_AGAIN = 2000;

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
): { workload?: ReleaseTarget; first?: Plan; wakeAt?: number } {
  const cached = view.get(kind.source, address);
  const found = cached ?? (kind.source.selector && address.name ? readLive(view, kind.resource, address) : undefined);
  const wakeAt = kind.source.selector && now + LOOK_AGAIN;
  if (!found) return { wakeAt };
  const actions = changeWorkload(kind.resource, found, typed(found, kind), LABEL_WORKLOAD, "a release names it");
  return cached && actions.length === 0 ? { workload: cached } : { first: { actions, wakeAt } };
}
