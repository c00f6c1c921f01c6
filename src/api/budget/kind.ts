import { countColumn, type Kind, version } from "../kind.ts";
import { fromV1alpha1, toV1alpha1, v1alpha1Path } from "./convert.ts";
import { alphaSpecSchema, BUDGET_ALIASES, BUDGETS, type Budget, specSchema, statusSchema } from "./schema.ts";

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
    version("v1alpha1", alphaSpecSchema, statusSchema, {
      toStored: fromV1alpha1,
      fromStored: toV1alpha1,
      fieldPath: v1alpha1Path,
    }),
    version("v1beta1", specSchema, statusSchema),
  ],
  columns,
};

/** Its plural and singular differ from the real kind's, so that kubectl never takes one for the other. */
export const budgetAliasKind: Kind<Budget> = {
  resource: BUDGET_ALIASES,
  singular: "podunavailablebudgetalias",
  description:
    "An older spelling. It owns a policy.kruise.io PodUnavailableBudget of the same name and shows its status.",
  versions: [version("v1alpha1", alphaSpecSchema, statusSchema)],
  columns,
};
