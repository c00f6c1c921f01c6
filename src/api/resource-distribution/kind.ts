import { countColumn, type Kind, version } from "../kind.ts";
import type { Distribution, DistributionV1alpha1 } from "./schema.ts";
import { alphaSpecSchema, alphaStatusSchema, DISTRIBUTIONS, specSchema, statusSchema } from "./schema.ts";

function fromV1alpha1(alpha: DistributionV1alpha1): Distribution {
  const { spec, status } = alpha;
  const { namespaceLabelSelector: namespaceSelector, ...targets } = spec?.targets ?? {};
  const conditions = status?.conditions?.map(({ failedNamespace, ...rest }) => ({
    ...rest,
    failedNamespaces: failedNamespace,
  }));
  return {
    ...alpha,
    // The schema lets an object have no spec.
    spec: spec?.targets ? { ...spec, targets: { ...targets, namespaceSelector } } : spec,
    status: status && { ...status, conditions },
  };
}

function toV1alpha1(stored: Distribution): DistributionV1alpha1 {
  const { spec, status } = stored;
  const { namespaceSelector: namespaceLabelSelector, ...targets } = spec?.targets ?? {};
  const conditions = status?.conditions?.map(({ failedNamespaces, ...rest }) => ({
    ...rest,
    failedNamespace: failedNamespaces,
  }));
  return {
    ...stored,
    spec: spec?.targets ? { ...spec, targets: { ...targets, namespaceLabelSelector } } : spec,
    status: status && { ...status, conditions },
  };
}

function fieldPath(stored: string): string {
  return stored.replace(/^spec\.targets\.namespaceSelector/, "spec.targets.namespaceLabelSelector");
}

export const distributionKind: Kind<Distribution> = {
  resource: DISTRIBUTIONS,
  description: "A ResourceDistribution keeps a copy of one Secret or ConfigMap in many namespaces.",
  shortNames: ["distributor"],
  versions: [
    version("v1alpha1", alphaSpecSchema, alphaStatusSchema, {
      toStored: fromV1alpha1,
      fromStored: toV1alpha1,
      fieldPath,
    }),
    version("v1beta1", specSchema, statusSchema),
  ],
  columns: [
    countColumn("TOTAL", ".status.desired", "Target namespaces."),
    countColumn("SUCCEED", ".status.succeeded", "Targets that have a current copy."),
    countColumn("FAILED", ".status.failed", "Targets that lack one."),
  ],
};
