import { AGE_COLUMN, countColumn, type Kind, version, WORKLOAD_CATEGORIES } from "../kind.ts";
import { BROADCAST_JOBS, type BroadcastJob, broadcastSpecSchema, broadcastStatusSchema } from "./schema.ts";

export const broadcastJobKind: Kind<BroadcastJob> = {
  resource: BROADCAST_JOBS,
  description: "A BroadcastJob runs one pod to its end on each node.",
  shortNames: ["bcj"],
  categories: WORKLOAD_CATEGORIES,
  versions: ["v1alpha1", "v1beta1"].map((name) => version(name, broadcastSpecSchema, broadcastStatusSchema)),
  columns: [
    countColumn("Desired", ".status.desired", "Nodes that the pod fits."),
    countColumn("Active", ".status.active", "Pods that are pending or running."),
    countColumn("Succeeded", ".status.succeeded", "Pods that succeeded."),
    countColumn("Failed", ".status.failed", "Pods that failed."),
    AGE_COLUMN,
  ],
};
