/** The workload that a subset should have. */
import { ANNOTATION, LABEL } from "#api/keys";
import type { Subset, UnitedDeployment, WorkloadSpec } from "#api/united-deployment/schema";
import type { IntOrPercent } from "#kube/int-or-percent";
import { compact } from "#kube/json";
import type { StringMap } from "#kube/objects";
import { type Placement, placed } from "#workload/placement/placement";
import { type SubsetTemplate, takesPartition } from "./workload-kinds.ts";

export interface SubsetOrder {
  readonly subset: Subset;
  readonly revision: string;
  readonly replicas: number;
  readonly partition: number;
  readonly maxUnavailable?: IntOrPercent;
}

export interface Rendered {
  readonly metadata: { readonly labels: StringMap; readonly annotations: StringMap };
  readonly spec: WorkloadSpec;
}

export function placementOf({ nodeSelectorTerm, tolerations, patch }: Subset): Placement {
  return { required: nodeSelectorTerm, tolerations, patch };
}

/** Throws `BadPatch`. */
export function render(
  { spec: { selector } }: UnitedDeployment,
  subsetTemplate: SubsetTemplate,
  order: SubsetOrder,
): Rendered {
  const { metadata, spec } = subsetTemplate.template;
  const { subset, revision, replicas, partition, maxUnavailable } = order;
  const { strategyField } = subsetTemplate.subsetKind;
  const ours = { [LABEL.subsetName]: subset.name, [LABEL.unitedRevision]: revision };
  const pod = { ...spec.template.metadata, labels: { ...spec.template.metadata?.labels, ...ours } };
  const settings = compact({ partition: takesPartition(subsetTemplate) ? partition : undefined, maxUnavailable });
  const strategy = spec[strategyField];
  // Older servers drop a StatefulSet's partition when they default the type.
  const type = strategy?.type || "RollingUpdate";
  const annotations = {
    ...metadata?.annotations,
    [ANNOTATION.subsetPatch]: subset.patch ? JSON.stringify(subset.patch) : "",
    ...(maxUnavailable !== undefined && { [ANNOTATION.subsetMaxUnavailable]: String(maxUnavailable) }),
  };
  return {
    metadata: { labels: { ...metadata?.labels, ...selector.matchLabels, ...ours }, annotations },
    spec: {
      ...spec,
      replicas,
      selector: { ...selector, matchLabels: { ...selector.matchLabels, [LABEL.subsetName]: subset.name } },
      template: placed({ ...spec.template, metadata: pod }, placementOf(subset)),
      [strategyField]: settings
        ? { ...strategy, type, rollingUpdate: { ...strategy?.rollingUpdate, ...settings } }
        : strategy,
    },
  };
}
