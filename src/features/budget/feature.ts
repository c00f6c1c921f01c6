import { budgetAliasKind, budgetKind } from "../../api/budget/kind.ts";
import { BUDGET_ALIASES, BUDGETS } from "../../api/budget/schema.ts";
import { PODS } from "../../kube/resource.ts";
import { webhooksOf } from "../../runtime/admission/webhook.ts";
import { type Feature, on } from "../../runtime/feature.ts";
import { allow, READ } from "../../runtime/permissions.ts";
import { budgetSource } from "../../workload/budget/coverage.ts";
import { budgetsAreOn } from "../../workload/budget/reservation.ts";
import { SPEND_PERMISSIONS } from "../../workload/budget/spend.ts";
import { REPLICATED_SOURCES } from "../../workload/owners/controllers.ts";
import { aliasRules, budgetRules } from "./admission.ts";
import { aliasController } from "./alias.ts";
import { planKey } from "./plan.ts";
import { TRIGGERS } from "./triggers.ts";

export const budget: Feature = {
  kinds: [budgetKind, budgetAliasKind],
  controllers: [
    {
      name: "podunavailablebudget-controller",
      inDryRun: "always",
      enabled: budgetsAreOn,
      for: on(budgetSource),
      triggers: TRIGGERS,
      plan: planKey,
    },
    aliasController,
  ],
  webhooks: [...webhooksOf(budgetKind, budgetRules), ...webhooksOf(budgetAliasKind, aliasRules)],
  optionalGates: ["PodUnavailableBudgetUpdateGate"],
  permissions: [
    ...SPEND_PERMISSIONS,
    allow(BUDGETS, ["create", "patch"]),
    allow(BUDGET_ALIASES, READ),
    allow(BUDGET_ALIASES, ["patch"], "status"),
    allow(PODS, [...READ, "patch"]),
    ...REPLICATED_SOURCES.map(({ resource }) => allow(resource, READ)),
    { apiGroups: ["*"], resources: ["*/scale"], verbs: ["get"] },
  ],
};
