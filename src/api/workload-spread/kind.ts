import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, type Kind } from "../kind.ts";
import {
  alphaSpecSchema,
  specSchema,
  statusSchema,
  type WorkloadSpread,
  type WorkloadSpreadV1alpha1,
} from "./schema.ts";

export const WORKLOAD_SPREADS = resource<WorkloadSpread>("apps.kruise.io/v1beta1", "WorkloadSpread", "workloadspreads");

function fromV1alpha1(alpha: WorkloadSpreadV1alpha1): WorkloadSpread {
  // The schema lets an object have no spec.
  if (!alpha.spec?.subsets) return alpha;
  const subsets = alpha.spec.subsets.map(({ requiredNodeSelectorTerm, preferredNodeSelectorTerms, ...subset }) => {
    return {
      ...subset,
      requiredNodeSelector: requiredNodeSelectorTerm,
      preferredNodeSelector: preferredNodeSelectorTerms,
    };
  });
  return { ...alpha, spec: { ...alpha.spec, subsets } };
}

function toV1alpha1(stored: WorkloadSpread): WorkloadSpreadV1alpha1 {
  if (!stored.spec?.subsets) return stored;
  const subsets = stored.spec.subsets.map(({ requiredNodeSelector, preferredNodeSelector, ...subset }) => {
    return {
      ...subset,
      requiredNodeSelectorTerm: requiredNodeSelector,
      preferredNodeSelectorTerms: preferredNodeSelector,
    };
  });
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
    {
      name: "v1alpha1",
      fields: { spec: alphaSpecSchema, status: statusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1, fieldPath },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  columns: [
    { name: "WorkloadName", type: "string", jsonPath: ".spec.targetRef.name", description: "The target's name." },
    { name: "WorkloadKind", type: "string", jsonPath: ".spec.targetRef.kind", description: "The target's kind." },
    {
      name: "Adaptive",
      type: "boolean",
      jsonPath: '.spec.scheduleStrategy.type[?(@ == "Adaptive")]',
      description: "Whether the strategy is Adaptive.",
    },
    { ...AGE_COLUMN, name: "Age" },
  ],
};
