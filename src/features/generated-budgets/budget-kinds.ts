/** The two kinds of budget that can be generated, and all in which they differ. */
import type { Budget } from "#api/budget/schema";
import { ANNOTATION } from "#api/keys";
import { apiVersionOf, resource } from "#kube/resource";
import type { Settings } from "#runtime/context";
import { type Source, source } from "#runtime/view";
import { budgetSource } from "#workload/budget/coverage";
import { budgetsAreOn } from "#workload/budget/reservation";
import type { Replicated } from "#workload/owners/controllers";
import { type BudgetedKind, effectiveStrategy } from "./workloads.ts";

const POLICY_V1_SINCE = 21;

export interface BudgetKind {
  readonly controller: string;
  readonly annotation: string;
  /** Typed as our budget: a PodDisruptionBudget has the same fields, as far as they are read here. */
  readonly source: Source<Budget>;
  /** Whether the server has this resource. */
  served(this: void, settings: Settings): boolean;
  /** Why none can be made. */
  obstacle?(settings: Settings, kind: BudgetedKind): string | undefined;
  /** The fields that the generator owns besides the value. One that is undefined is removed. */
  specFor(kind: BudgetedKind, workload: Replicated): NonNullable<Budget["spec"]>;
}

const PUB: BudgetKind = {
  controller: "pub-generator",
  annotation: ANNOTATION.generatePub,
  source: budgetSource,
  served: () => true,
  obstacle: (settings) => (budgetsAreOn(settings) ? undefined : "both PodUnavailableBudget gates are off"),
  specFor: ({ source: { resource: of } }, workload) => ({
    targetRef: { apiVersion: apiVersionOf(of), kind: of.kind, name: workload.metadata.name },
    selector: undefined,
    // Recreate deletes every pod before it makes any, so guarding deletions would deadlock it.
    protectOperations: effectiveStrategy(workload).type === "Recreate" ? ["EVICT", "UPDATE"] : undefined,
  }),
};

function pdb(version: "v1" | "v1beta1"): BudgetKind {
  return {
    controller: "pdb-generator",
    annotation: ANNOTATION.generatePdb,
    source: source(resource<Budget>(`policy/${version}`, "PodDisruptionBudget", "poddisruptionbudgets")),
    served: ({ server }) => server.minor >= POLICY_V1_SINCE === (version === "v1"),
    obstacle: (_, { unscalable }) =>
      unscalable &&
      `Kubernetes cannot count this kind's pods, and would refuse every eviction; use ${ANNOTATION.generatePub}`,
    specFor: (_, { spec }) => ({ selector: spec?.selector }),
  };
}

export const BUDGET_KINDS: readonly BudgetKind[] = [PUB, pdb("v1"), pdb("v1beta1")];
