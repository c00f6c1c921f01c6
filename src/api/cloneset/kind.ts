import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, type Column, type Kind } from "../kind.ts";
import { fromV1alpha1, toV1alpha1, v1alpha1Path } from "./convert.ts";
import { alphaSpecSchema, type CloneSet, specSchema, statusSchema } from "./schema.ts";

export const CLONESETS = resource<CloneSet>("apps.kruise.io/v1beta1", "CloneSet", "clonesets");

function count(name: string, jsonPath: string, description: string): Column {
  return { name, type: "integer", jsonPath, description };
}

function wide(name: string, jsonPath: string, description: string): Column {
  return { name, type: "string", jsonPath, description, priority: 1 };
}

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
  scale: {
    specReplicasPath: ".spec.replicas",
    statusReplicasPath: ".status.replicas",
    labelSelectorPath: ".status.labelSelector",
  },
  columns: [
    count("DESIRED", ".spec.replicas", "Pods wanted."),
    count("UPDATED", ".status.updatedReplicas", "Pods on the update revision."),
    count("UPDATED_READY", ".status.updatedReadyReplicas", "Ready pods on the update revision."),
    count("UPDATED_AVAILABLE", ".status.updatedAvailableReplicas", "Available pods on the update revision."),
    count("READY", ".status.readyReplicas", "Ready pods."),
    count("TOTAL", ".status.replicas", "All pods."),
    AGE_COLUMN,
    wide("CONTAINERS", ".spec.template.spec.containers[*].name", "The template's containers."),
    wide("IMAGES", ".spec.template.spec.containers[*].image", "The template's images."),
    wide("SELECTOR", ".status.labelSelector", "The set's selector."),
  ],
};
