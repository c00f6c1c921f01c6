import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, countColumn, type Kind, REPLICAS_SCALE, TEMPLATE_COLUMNS } from "../kind.ts";
import { fromV1alpha1, toV1alpha1 } from "./convert.ts";
import { type AdvancedStatefulSet, alphaSpecSchema, specSchema, statusSchema } from "./schema.ts";

export const ADVANCED_STATEFUL_SETS = resource<AdvancedStatefulSet>(
  "apps.kruise.io/v1beta1",
  "StatefulSet",
  "statefulsets",
);

export const advancedStatefulSetKind: Kind<AdvancedStatefulSet> = {
  resource: ADVANCED_STATEFUL_SETS,
  description:
    "An Advanced StatefulSet runs numbered pods with claims of their own, and can update them in place and several at a time.",
  shortNames: ["sts", "asts"],
  versions: [
    {
      name: "v1alpha1",
      fields: { spec: alphaSpecSchema, status: statusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1 },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  scale: REPLICAS_SCALE,
  columns: [
    countColumn("DESIRED", ".spec.replicas", "Pods wanted."),
    countColumn("CURRENT", ".status.replicas", "All pods."),
    countColumn("UPDATED", ".status.updatedReplicas", "Pods on the update revision."),
    countColumn("READY", ".status.readyReplicas", "Ready pods."),
    AGE_COLUMN,
    ...TEMPLATE_COLUMNS,
  ],
};
