import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, countColumn, type Kind, TEMPLATE_COLUMNS } from "../kind.ts";
import { fromV1alpha1, toV1alpha1 } from "./convert.ts";
import { type AdvancedDaemonSet, alphaSpecSchema, alphaStatusSchema, specSchema, statusSchema } from "./schema.ts";

export const ADVANCED_DAEMON_SETS = resource<AdvancedDaemonSet>("apps.kruise.io/v1beta1", "DaemonSet", "daemonsets");

export const advancedDaemonSetKind: Kind<AdvancedDaemonSet> = {
  resource: ADVANCED_DAEMON_SETS,
  description:
    "An Advanced DaemonSet runs one pod on each node, and can update them in place, in stages or on chosen nodes.",
  shortNames: ["daemon", "ads"],
  versions: [
    {
      name: "v1alpha1",
      fields: { spec: alphaSpecSchema, status: alphaStatusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1 },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  columns: [
    countColumn("DESIRED", ".status.desiredNumberScheduled", "Nodes that should have a pod."),
    countColumn("CURRENT", ".status.currentNumberScheduled", "Nodes that have one."),
    countColumn("READY", ".status.numberReady", "Nodes whose pod is ready."),
    countColumn("UP-TO-DATE", ".status.updatedNumberScheduled", "Nodes whose pod has the present template."),
    countColumn("AVAILABLE", ".status.numberAvailable", "Nodes whose pod is available."),
    AGE_COLUMN,
    ...TEMPLATE_COLUMNS,
  ],
};
