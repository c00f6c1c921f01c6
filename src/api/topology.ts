/** Spec fragments that WorkloadSpread and UnitedDeployment share. */
import type * as k8s from "@kubernetes/client-node";
import type { JsonObject } from "#kube/json";
import type { Wire } from "#kube/objects";
import { integer, leaf, list, object, open, optional, type Schema, text } from "./schema.ts";

export type NodeTerm = Wire<k8s.V1NodeSelectorTerm>;
export type PreferredTerm = Wire<k8s.V1PreferredSchedulingTerm>;
export type Toleration = Wire<k8s.V1Toleration>;

export const SCHEDULABLE = "Schedulable";

export function nodeTermSchema(description: string): Schema<NodeTerm> {
  const requirement = object("One requirement on a node.", {
    key: text("The label's key, or the field's path."),
    operator: text("In, NotIn, Exists, DoesNotExist, Gt or Lt."),
    values: optional(list("The values to compare with.", text())),
  });
  return leaf({
    ...object(description, {
      matchExpressions: optional(list("Requirements on the node's labels.", requirement)),
      matchFields: optional(list("Requirements on the node's name, as metadata.name.", requirement)),
    }),
    "x-kubernetes-map-type": "atomic",
  });
}

export const tolerationsSchema = list(
  "Added to the tolerations of the subset's pods.",
  object("A taint to tolerate, written as in a pod.", {
    key: optional(text("The taint's key. Empty, with Exists, stands for every taint.")),
    operator: optional(text("Equal (the default) or Exists.")),
    value: optional(text("The taint's value.")),
    effect: optional(text("NoSchedule, PreferNoSchedule or NoExecute. Empty stands for all.")),
    tolerationSeconds: optional(integer("How long a NoExecute taint is tolerated.", "int64")),
  }),
);

export const patchSchema: Schema<JsonObject> = open(
  "A strategic merge patch for the subset's pods, with metadata and spec. It is applied last, so it wins.",
);

export const strategyTypeSchema = text(
  "Fixed (the default) leaves pods pending that cannot be scheduled. Adaptive moves on to later subsets.",
  { enum: ["Adaptive", "Fixed", ""] },
);
