import type { KubeObject } from "#kube/objects";
import { resource } from "#kube/resource";
import { labelSelector, type TypeOf } from "../fields.ts";
import { integer, intOrPercent, list, mapOf, object, optional, text, time } from "../schema.ts";

export const OPERATIONS = ["DELETE", "UPDATE", "EVICT", "RESIZE"] as const;
export type GuardedOperation = (typeof OPERATIONS)[number];

const commonFields = {
  selector: optional(labelSelector("Covers the pods with these labels. Give this or targetRef. It cannot change.")),
  targetRef: optional(
    object("Covers the pods of this workload. Give this or selector. It cannot change.", {
      apiVersion: optional(text("The workload's group, with or without a version.")),
      kind: optional(text("The workload's kind.")),
      name: optional(text("The workload's name.")),
    }),
  ),
  maxUnavailable: optional(intOrPercent("How many pods may be unavailable. A percentage of the total rounds up.")),
  minAvailable: optional(intOrPercent("How many pods must stay available. A percentage of the total rounds up.")),
};

const SPEC = "Which pods are covered, and how many of them may be down.";

export const alphaSpecSchema = object(SPEC, commonFields);

export const specSchema = object(SPEC, {
  ...commonFields,
  ignoredPodSelector: optional(labelSelector("Pods with these labels are counted, but may always be disrupted.")),
  protectOperations: optional(
    list("What is guarded. By default DELETE, UPDATE and EVICT.", text(undefined, { enum: OPERATIONS })),
  ),
  protectTotalReplicas: optional(integer("The total to use, instead of the workloads' replicas.")),
});

export const statusSchema = object("How much of the budget is left.", {
  observedGeneration: optional(integer("The generation that these numbers are for.", "int64")),
  totalReplicas: integer("How many pods there should be."),
  desiredAvailable: integer("How many pods must stay available."),
  currentAvailable: integer("How many pods are available."),
  unavailableAllowed: integer("How many more pods may be disrupted now."),
  disruptedPods: optional(mapOf("Pods whose deletion or eviction has been admitted.", time("When it was admitted."))),
  unavailablePods: optional(mapOf("Pods whose update or resize has been admitted.", time("When it was admitted."))),
});

export type BudgetSpec = TypeOf<typeof specSchema>;
export type BudgetStatus = TypeOf<typeof statusSchema>;
export type TargetRef = NonNullable<BudgetSpec["targetRef"]>;

/** A PodUnavailableBudget. The schema lets one have no spec. */
export interface Budget extends KubeObject {
  readonly spec?: BudgetSpec;
  readonly status?: BudgetStatus;
}

export const BUDGETS = resource<Budget>("policy.kruise.io/v1beta1", "PodUnavailableBudget", "podunavailablebudgets");
export const BUDGET_ALIASES = resource<Budget>(
  "apps.kruise.io/v1alpha1",
  "PodUnavailableBudget",
  "podunavailablebudgetaliases",
);
