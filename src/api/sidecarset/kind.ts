import { withEntries } from "../../kube/meta.ts";
import { resource } from "../../kube/resource.ts";
import { LABEL } from "../keys.ts";
import { AGE_COLUMN, countColumn, type Kind } from "../kind.ts";
import { alphaSpecSchema, type SidecarSet, type SidecarSetV1alpha1, specSchema, statusSchema } from "./schema.ts";

export const SIDECARSETS = resource<SidecarSet>("apps.kruise.io/v1beta1", "SidecarSet", "sidecarsets", "Cluster");

function fromV1alpha1(alpha: SidecarSetV1alpha1): SidecarSet {
  // The schema lets an object have no spec.
  if (!alpha.spec) return alpha;
  const { metadata } = alpha;
  const { namespace, ...spec } = alpha.spec;
  return {
    ...alpha,
    metadata: { ...metadata, labels: withEntries(metadata.labels, { [LABEL.customVersion]: undefined }) },
    spec: {
      ...spec,
      namespaceSelector: namespace ? { matchLabels: { [LABEL.namespaceName]: namespace } } : spec.namespaceSelector,
      customVersion: metadata.labels?.[LABEL.customVersion],
    },
  };
}

function toV1alpha1(stored: SidecarSet): SidecarSetV1alpha1 {
  if (!stored.spec) return stored;
  const { metadata } = stored;
  const { customVersion, ...spec } = stored.spec;
  const label = customVersion || (metadata.labels?.[LABEL.customVersion] ?? customVersion);
  return {
    ...stored,
    metadata: { ...metadata, labels: withEntries(metadata.labels, { [LABEL.customVersion]: label }) },
    spec,
  };
}

export const sidecarSetKind: Kind<SidecarSet> = {
  resource: SIDECARSETS,
  description: "A SidecarSet adds containers to the pods that it selects, and upgrades them in place.",
  versions: [
    {
      name: "v1alpha1",
      fields: { spec: alphaSpecSchema, status: statusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1 },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  columns: [
    countColumn("MATCHED", ".status.matchedPods", "Pods with the sidecars."),
    countColumn("UPDATED", ".status.updatedPods", "Pods with the latest ones."),
    countColumn("READY", ".status.readyPods", "Matched pods that are ready."),
    AGE_COLUMN,
  ],
};
