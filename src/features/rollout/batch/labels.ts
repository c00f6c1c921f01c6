/** The labels that say which release and batch moved a pod. They outlive the release. */
import { ROLLOUT_LABEL } from "#api/rollout/keys";
import type { StringMap } from "#kube/objects";
import { type Action, type ActionType, act } from "#runtime/actions";
import { type Pod, patchPod } from "#workload/pod/pod";

const LABEL_POD: ActionType = { what: "label pod" };

export function labelPod(pod: Pod, labels: StringMap, reason: string): Action {
  return act(LABEL_POD, pod.metadata.name, reason, patchPod(pod, { metadata: { labels } }, "uid"));
}

export function carries(pod: Pod, label: string, id: string): boolean {
  return pod.metadata.labels?.[label] === id;
}

/** `totals` is the running pod count of each batch so far. Unlabelled pods fill the highest batch with room. */
export function labelBatches(updated: readonly Pod[], id: string, totals: readonly number[]): Action[] {
  const labelled = updated.filter((pod) => carries(pod, ROLLOUT_LABEL.rolloutId, id));
  const room = totals.map((total, i) => {
    const taken = labelled.filter((pod) => carries(pod, ROLLOUT_LABEL.batchId, String(i + 1))).length;
    return total - Math.max(0, ...totals.slice(0, i)) - taken;
  });
  const neverLeft = (pod: Pod): number => Number(carries(pod, ROLLOUT_LABEL.noNeedUpdate, id));
  return updated
    .filter((pod) => !carries(pod, ROLLOUT_LABEL.rolloutId, id))
    .sort((a, b) => neverLeft(a) - neverLeft(b))
    .flatMap((pod) => {
      const index = room.findLastIndex((places) => places > 0);
      if (index < 0) return [];
      room[index] = (room[index] ?? 0) - 1;
      const labels = { [ROLLOUT_LABEL.rolloutId]: id, [ROLLOUT_LABEL.batchId]: String(index + 1) };
      return [labelPod(pod, labels, `it is in batch ${index + 1}`)];
    });
}
