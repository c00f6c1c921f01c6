import { expect, test } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { ANNOTATION, LABEL } from "#api/keys";
import { PODS } from "#kube/resource";
import { contextOf, meta, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { BUDGET_KINDS } from "./budget-kinds.ts";
import { planGenerated } from "./plan.ts";

test("a budget whose pods are still linked to it stays, and says why", () => {
  const labels = { app: "web" };
  const budgets = [
    { metadata: meta("web-deployment", { labels: { [LABEL.generated]: "true" } }), spec: {} },
    { metadata: meta("mine"), spec: { selector: { matchLabels: labels } } },
  ];
  const pod = podOf("web-a", { labels, annotations: { [ANNOTATION.relatedBudget]: "web-deployment" } });
  const view = viewOf([
    [BUDGETS, budgets],
    [PODS, [pod]],
  ]);
  const plan = planGenerated(BUDGET_KINDS[0], "shop/web-deployment", contextOf({ view }));
  expect(plan).toMatchObject({ actions: [], waits: [{ reason: { name: "Relinking" } }] });
});
