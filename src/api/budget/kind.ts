import { resource } from "../../kube/resource.ts";
import { countColumn, type Kind } from "../kind.ts";
import { fromV1alpha1, toV1alpha1, v1alpha1Path } from "./convert.ts";
import { alphaSpecSchema, type Budget, specSchema, statusSchema } from "./schema.ts";

const KIND = "PodUnavailableBudget";

export const BUDGETS = resource<Budget>("policy.kruise.io/v1beta1", KIND, "podunavailablebudgets");
export const BUDGET_ALIASES = resource<Budget>("apps.kruise.io/v1alpha1", KIND, "podunavailablebudgetaliases");

const columns = [
  countColumn("Allowed", ".status.unavailableAllowed", "Pods that may be disrupted now."),
  countColumn("Current", ".status.currentAvailable", "Available pods."),
  countColumn("Desired", ".status.desiredAvailable", "Pods that must stay available."),
  countColumn("Total", ".status.totalReplicas", "Pods that there should be."),
];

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
