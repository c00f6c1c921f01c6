import { AGE_COLUMN, column, type Kind, version } from "../kind.ts";
import type { WorkloadSpread, WorkloadSpreadV1alpha1 } from "./schema.ts";
import { alphaSpecSchema, specSchema, statusSchema, WORKLOAD_SPREADS } from "./schema.ts";

function fromV1alpha1(alpha: WorkloadSpreadV1alpha1): WorkloadSpread {
  // The schema lets an object have no spec.
  if (!alpha.spec?.subsets) return alpha;
  const subsets = alpha.spec.subsets.map(({ requiredNodeSelectorTerm, preferredNodeSelectorTerms, ...subset }) => ({
    ...subset,
    requiredNodeSelector: requiredNodeSelectorTerm,
    preferredNodeSelector: preferredNodeSelectorTerms,
  }));
  return { ...alpha, spec: { ...alpha.spec, subsets } };
}

function toV1alpha1(stored: WorkloadSpread): WorkloadSpreadV1alpha1 {
  if (!stored.spec?.subsets) return stored;
  const subsets = stored.spec.subsets.map(({ requiredNodeSelector, preferredNodeSelector, ...subset }) => ({
    ...subset,
    requiredNodeSelectorTerm: requiredNodeSelector,
    preferredNodeSelectorTerms: preferredNodeSelector,
  }));
  return { ...stored, spec: { ...stored.spec, subsets } };
}

function fieldPath(stored: string): string {
  return stored.replace(".requiredNodeSelector", "$&Term").replace(".preferredNodeSelector", "$&Terms");
}

export const workloadSpreadKind: Kind<WorkloadSpread> = {
  resource: WORKLOAD_SPREADS,
  description: "A WorkloadSpread steers the new pods of a workload into ordered subsets of nodes, each with a limit.",
  shortNames: ["ws"],
  versions: [
    version("v1alpha1", alphaSpecSchema, statusSchema, { toStored: fromV1alpha1, fromStored: toV1alpha1, fieldPath }),
    version("v1beta1", specSchema, statusSchema),
  ],
  columns: [
    column("WorkloadName", ".spec.targetRef.name", "The target's name."),
    column("WorkloadKind", ".spec.targetRef.kind", "The target's kind."),
    column(
      "Adaptive",
      '.spec.scheduleStrategy.type[?(@ == "Adaptive")]',
      "Whether the strategy is Adaptive.",
      "boolean",
    ),
    { ...AGE_COLUMN, name: "Age" },
  ],
};
