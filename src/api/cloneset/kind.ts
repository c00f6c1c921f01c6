import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, countColumn, type Kind, REPLICAS_SCALE, TEMPLATE_COLUMNS, wideColumn } from "../kind.ts";
import { fromV1alpha1, toV1alpha1, v1alpha1Path } from "./convert.ts";
import { alphaSpecSchema, type CloneSet, specSchema, statusSchema } from "./schema.ts";

export const CLONESETS = resource<CloneSet>("apps.kruise.io/v1beta1", "CloneSet", "clonesets");

export const cloneSetKind: Kind<CloneSet> = {
  resource: CLONESETS,
  description: "A CloneSet runs interchangeable pods, like a Deployment, and can update them in place.",
  shortNames: ["clone"],
  versions: [
    {
      name: "v1alpha1",
      fields: { spec: alphaSpecSchema, status: statusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1, fieldPath: v1alpha1Path },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  scale: REPLICAS_SCALE,
  columns: [
    countColumn("DESIRED", ".spec.replicas", "Pods wanted."),
    countColumn("UPDATED", ".status.updatedReplicas", "Pods on the update revision."),
    countColumn("UPDATED_READY", ".status.updatedReadyReplicas", "Ready pods on the update revision."),
    countColumn("UPDATED_AVAILABLE", ".status.updatedAvailableReplicas", "Available pods on the update revision."),
    countColumn("READY", ".status.readyReplicas", "Ready pods."),
    countColumn("TOTAL", ".status.replicas", "All pods."),
    AGE_COLUMN,
    ...TEMPLATE_COLUMNS,
    wideColumn("SELECTOR", ".status.labelSelector", "The set's selector."),
  ],
};
