import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, countColumn, type Kind } from "../kind.ts";
import {
  markerSpecSchema,
  markerStatusSchema,
  type NodePodProbe,
  nodeProbeSpecSchema,
  nodeProbeStatusSchema,
  type PodProbeMarker,
} from "./schema.ts";

const VERSION = "apps.kruise.io/v1alpha1";

export const MARKERS = resource<PodProbeMarker>(VERSION, "PodProbeMarker", "podprobemarkers");
export const NODE_PROBES = resource<NodePodProbe>(VERSION, "NodePodProbe", "nodepodprobes", "Cluster");

export const markerKind: Kind<PodProbeMarker> = {
  resource: MARKERS,
  description: "A PodProbeMarker runs probes of your own in pods, and shows the results as labels and conditions.",
  versions: [{ name: "v1alpha1", fields: { spec: markerSpecSchema, status: markerStatusSchema } }],
  columns: [countColumn("MATCHED", ".status.matchedPods", "Pods that it covers."), AGE_COLUMN],
};

export const nodeProbeKind: Kind<NodePodProbe> = {
  resource: NODE_PROBES,
  description: "A NodePodProbe lists the probes that the node of its name runs, and their results.",
  versions: [{ name: "v1alpha1", fields: { spec: nodeProbeSpecSchema, status: nodeProbeStatusSchema } }],
  columns: [AGE_COLUMN],
};
