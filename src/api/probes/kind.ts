import { AGE_COLUMN, countColumn, type Kind, version } from "../kind.ts";
import {
  MARKERS,
  markerSpecSchema,
  markerStatusSchema,
  NODE_PROBES,
  type NodePodProbe,
  nodeProbeSpecSchema,
  nodeProbeStatusSchema,
  type PodProbeMarker,
} from "./schema.ts";

export const markerKind: Kind<PodProbeMarker> = {
  resource: MARKERS,
  description: "A PodProbeMarker runs probes of your own in pods, and shows the results as labels and conditions.",
  versions: [version("v1alpha1", markerSpecSchema, markerStatusSchema)],
  columns: [countColumn("MATCHED", ".status.matchedPods", "Pods that it covers."), AGE_COLUMN],
};

export const nodeProbeKind: Kind<NodePodProbe> = {
  resource: NODE_PROBES,
  description: "A NodePodProbe lists the probes that the node of its name runs, and their results.",
  versions: [version("v1alpha1", nodeProbeSpecSchema, nodeProbeStatusSchema)],
  columns: [AGE_COLUMN],
};
