import { DEFAULT_MAX_UNAVAILABLE } from "../../api/cloneset/defaults.ts";
import { CLONESETS } from "../../api/cloneset/kind.ts";
import { scaled } from "../../kube/int-or-percent.ts";
import { count } from "../../kube/lists.ts";
import { type PreDownload, tooQuickToGain } from "../../workload/in-place/pre-download.ts";
import { isReady } from "../../workload/pod/availability.ts";
import type { Snapshot } from "./snapshot.ts";

export function preDownloadOf({ set, policy, members, history, current }: Snapshot): PreDownload {
  const { replicas, partition, rolling, method } = policy;
  const fields = rolling.inPlaceUpdateStrategy;
  const maxUnavailable = scaled(rolling.maxUnavailable ?? DEFAULT_MAX_UNAVAILABLE, replicas, "down") ?? 0;
  const recreates = method === "ReCreate" || method === "OnDelete";
  return {
    gate: "PreDownloadImageForInPlaceUpdate",
    resource: CLONESETS,
    workload: set,
    history,
    outdated: current.hash === history.update.hash ? [] : members.flatMap(({ pod, updated }) => (updated ? [] : [pod])),
    replicas,
    updatedReady: count(members, ({ pod, updated }) => updated && isReady(pod)),
    settings: {
      parallelism: fields?.imagePreDownloadParallelism,
      timeoutSeconds: fields?.imagePreDownloadTimeoutSeconds,
      minUpdatedReady: fields?.imagePreDownloadMinUpdatedReadyPods,
    },
    skip: recreates ? `the update policy is ${method}` : tooQuickToGain({ replicas, partition, maxUnavailable }),
    inPlaceOnly: true,
  };
}
