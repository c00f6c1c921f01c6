import { budgetKind } from "../../api/budget/kind.ts";
import { allow, type Feature, READ } from "../../runtime/feature.ts";
import { REPLICATED_SOURCES } from "../../workload/controllers.ts";

export const budget: Feature = {
  kinds: [budgetKind],
  permissions: REPLICATED_SOURCES.map(({ resource }) => allow(resource, READ)),
};
