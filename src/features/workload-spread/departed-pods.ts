/** Gives the deletion cost back to a PodProbeMarker once a pod's WorkloadSpread has gone, or no longer reaches it. */
import { ANNOTATION } from "#api/keys";
import { keyOf } from "#kube/objects";
import { type Action, type ActionType, act } from "#runtime/actions";
import type { Context } from "#runtime/context";
import type { Index } from "#runtime/view";
import { isActive, type Pod, patchPod, podSource } from "#workload/pod/pod";
import { releasePatch } from "./costs.ts";
import { spreadFinder } from "./membership.ts";

const RESTORE_COST: ActionType = { what: "restore the deletion cost of pod" };

/** Indexes a pod by its spread, if a PodProbeMarker's cost is waiting to be restored when that spread goes. */
export const byAwaitedSpread: Index<Pod> = ({ metadata: { namespace, annotations = {} } }) => {
  const name = annotations[ANNOTATION.deletionCostBy];
  return name && annotations[ANNOTATION.markedDeletionCost] !== undefined ? [keyOf({ namespace, name })] : [];
};

export function releaseDepartedPods(key: string, context: Context): Action[] {
  const pods = context.view.find(podSource, byAwaitedSpread, key).filter(isActive);
  const spreadOf = spreadFinder(pods[0]?.metadata.namespace, context);
  return pods
    .filter((pod) => !spreadOf(pod))
    .map((pod) =>
      act(
        RESTORE_COST,
        pod.metadata.name,
        `WorkloadSpread ${key} no longer has it, so its marker's cost applies as it is`,
        patchPod(pod, releasePatch(pod), "version"),
      ),
    );
}
