import { budgetAliasKind, budgetKind } from "#api/budget/kind";
import { BUDGET_ALIASES, BUDGETS } from "#api/budget/schema";
import { PODS } from "#kube/resource";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Feature, on } from "#runtime/feature";
import { allow, READ } from "#runtime/permissions";
import { budgetSource } from "#workload/budget/coverage";
import { budgetsAreOn } from "#workload/budget/reservation";
import { SPEND_PERMISSIONS } from "#workload/budget/spend";
import { REPLICATED_SOURCES } from "#workload/owners/controllers";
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
