import {
  AGE_COLUMN,
  countColumn,
  type Kind,
  REPLICAS_SCALE,
  TEMPLATE_COLUMNS,
  version,
  WORKLOAD_CATEGORIES,
} from "../kind.ts";
import { fromV1alpha1, toV1alpha1 } from "./convert.ts";
import type { AdvancedStatefulSet } from "./schema.ts";
import { ADVANCED_STATEFUL_SETS, alphaSpecSchema, specSchema, statusSchema } from "./schema.ts";

export const advancedStatefulSetKind: Kind<AdvancedStatefulSet> = {
  resource: ADVANCED_STATEFUL_SETS,
  description:
    "An Advanced StatefulSet runs numbered pods with claims of their own, and can update them in place and several at a time.",
  shortNames: ["sts", "asts"],
  categories: WORKLOAD_CATEGORIES,
  versions: [
    version("v1alpha1", alphaSpecSchema, statusSchema, { toStored: fromV1alpha1, fromStored: toV1alpha1 }),
    version("v1beta1", specSchema, statusSchema),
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
