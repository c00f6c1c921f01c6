import type { ReleaseTarget } from "#features/rollout/kinds/kind";
import type { Access } from "#kube/client/change";
import { cutManagedFields } from "#kube/client/managed-fields";
import { controllerOf, isControlledBy, type WholePod } from "#kube/objects";
import { PODS, REPLICA_SETS } from "#kube/resource";
import { selectorText } from "#kube/selector";
import { isActive, slimPod } from "#workload/pod/pod";
import { DEPLOYMENT, type VerbKind } from "./kinds.ts";

/** The active pods that the workload controls, itself or through ReplicaSets, as the server has them now. */
export async function podsOf(
  { client, namespace }: Access,
  type: VerbKind,
  workload: ReleaseTarget,
): Promise<WholePod[]> {
  const selection = { namespace, labelSelector: selectorText(workload.spec.selector), trim: cutManagedFields };
  const sets = type === DEPLOYMENT ? await client.list(REPLICA_SETS, selection) : [];
  const owners = [workload, ...sets.filter((set) => isControlledBy(set, workload))].map(({ metadata }) => metadata.uid);
  const pods = await client.list(PODS, selection);
  return pods.filter((pod) => owners.includes(controllerOf(pod)?.uid ?? "") && isActive(slimPod(pod)));
}
