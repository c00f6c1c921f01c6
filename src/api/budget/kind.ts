import { resource } from "../../kube/resource.ts";
import type { Column, Kind } from "../kind.ts";
import { fromV1alpha1, toV1alpha1, v1alpha1Path } from "./convert.ts";
import { alphaSpecSchema, type Budget, specSchema, statusSchema } from "./schema.ts";

const KIND = "PodUnavailableBudget";

export const BUDGETS = resource<Budget>("policy.kruise.io/v1beta1", KIND, "podunavailablebudgets");
export const BUDGET_ALIASES = resource<Budget>("apps.kruise.io/v1alpha1", KIND, "podunavailablebudgetaliases");

const columns = [
  { name: "Allowed", jsonPath: ".status.unavailableAllowed", description: "Pods that may be disrupted now." },
  { name: "Current", jsonPath: ".status.currentAvailable", description: "Available pods." },
  { name: "Desired", jsonPath: ".status.desiredAvailable", description: "Pods that must stay available." },
  { name: "Total", jsonPath: ".status.totalReplicas", description: "Pods that there should be." },
].map((column): Column => ({ ...column, type: "integer" }));

export const budgetKind: Kind<Budget> = {
  resource: BUDGETS,
  description:
    "A PodUnavailableBudget limits how many pods may be down through deletion, eviction and update together.",
  shortNames: ["pub"],
  versions: [
    {
      name: "v1alpha1",
      fields: { spec: alphaSpecSchema, status: statusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1, fieldPath: v1alpha1Path },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  columns,
};

/** Its plural and singular differ from the real kind's, so that kubectl never takes one for the other. */
export const budgetAliasKind: Kind<Budget> = {
  resource: BUDGET_ALIASES,
  singular: "podunavailablebudgetalias",
  description:
    "An older spelling. It owns a policy.kruise.io PodUnavailableBudget of the same name and shows its status.",
  versions: [{ name: "v1alpha1", fields: { spec: alphaSpecSchema, status: statusSchema } }],
  columns,
};
