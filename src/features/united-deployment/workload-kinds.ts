/** The four kinds of workload that a subset can be, and how they differ. */

import { DEFAULT_MAX_UNAVAILABLE } from "#api/cloneset/defaults";
import { LABEL } from "#api/keys";
import type { TemplateKey, Templates, WorkloadSpec, WorkloadTemplate } from "#api/united-deployment/schema";
import type { Condition } from "#kube/conditions";
import { scaled } from "#kube/int-or-percent";
import type { KubeObject } from "#kube/objects";
import { DEPLOYMENTS, type Resource, STATEFUL_SETS } from "#kube/resource";
import { type Source, source } from "#runtime/view";
import { DEFAULT_PACE } from "#workload/native/deployment";
import { advancedStatefulSetSource, cloneSetSource } from "#workload/sources";

export interface SubsetWorkload extends KubeObject {
  readonly spec: WorkloadSpec;
  readonly status?: {
    readonly observedGeneration?: number;
    readonly replicas?: number;
    readonly readyReplicas?: number;
    readonly updatedReplicas?: number;
    readonly updateRevision?: string;
    readonly conditions?: readonly Condition[];
  };
}

export interface SubsetKind {
  readonly key: TemplateKey;
  /** What people call the kind. */
  readonly title: string;
  readonly source: Source<SubsetWorkload>;
  readonly strategyField: "strategy" | "updateStrategy";
  readonly defaultMaxUnavailable: number | string;
  /** For the kinds whose spec is mostly fixed: the fields that may change. */
  readonly mutable?: readonly string[];
}

/** Caches only the workloads that carry a subset label, with all their fields. */
function labelled(resource: Resource): Source<SubsetWorkload> {
  const selector = { matchExpressions: [{ key: LABEL.subsetName, operator: "Exists" }] };
  return source(resource as Resource<SubsetWorkload>, { selector });
}

export const NATIVE_STATEFUL_SET: SubsetKind = {
  key: "statefulSetTemplate",
  title: "StatefulSet",
  source: labelled(STATEFUL_SETS),
  strategyField: "updateStrategy",
  defaultMaxUnavailable: 1,
  mutable: ["template", "updateStrategy", "minReadySeconds", "ordinals", "persistentVolumeClaimRetentionPolicy"],
};

export const CLONESET: SubsetKind = {
  key: "cloneSetTemplate",
  title: "CloneSet",
  source: cloneSetSource,
  strategyField: "updateStrategy",
  defaultMaxUnavailable: DEFAULT_MAX_UNAVAILABLE,
};

export const DEPLOYMENT: SubsetKind = {
  key: "deploymentTemplate",
  title: "Deployment",
  source: labelled(DEPLOYMENTS),
  strategyField: "strategy",
  defaultMaxUnavailable: DEFAULT_PACE,
};

export const SUBSET_KINDS: readonly SubsetKind[] = [
  NATIVE_STATEFUL_SET,
  {
    key: "advancedStatefulSetTemplate",
    title: "Advanced StatefulSet",
    source: advancedStatefulSetSource,
    strategyField: "updateStrategy",
    defaultMaxUnavailable: 1,
    mutable: ["template", "updateStrategy"],
  },
  CLONESET,
  DEPLOYMENT,
];

export interface SubsetTemplate {
  readonly subsetKind: SubsetKind;
  readonly template: WorkloadTemplate;
}

/** Undefined unless there is exactly one template. */
export function subsetTemplateOf(templates: Templates | undefined): SubsetTemplate | undefined {
  const found = SUBSET_KINDS.flatMap((subsetKind) => {
    const template = templates?.[subsetKind.key];
    return template ? [{ subsetKind, template }] : [];
  });
  return found.length === 1 ? found[0] : undefined;
}

export function takesPartition({ subsetKind, template }: SubsetTemplate): boolean {
  return subsetKind === CLONESET || (subsetKind !== DEPLOYMENT && template.spec.updateStrategy?.type !== "OnDelete");
}

/** How many pods the template lets an update take down, in a workload of this size. */
export function unavailableAllowed({ subsetKind, template }: SubsetTemplate, size: number): number {
  const written = template.spec[subsetKind.strategyField]?.rollingUpdate?.maxUnavailable;
  return scaled(written ?? subsetKind.defaultMaxUnavailable, size, subsetKind === DEPLOYMENT ? "down" : "up") ?? 0;
}

/** How many old pods the workload itself leaves alone. */
export function heldBack(subsetTemplate: SubsetTemplate, partition: number): number {
  const { paused, updateStrategy } = subsetTemplate.template.spec;
  if (paused || updateStrategy?.type === "OnDelete" || updateStrategy?.rollingUpdate?.paused) return Infinity;
  return takesPartition(subsetTemplate) ? partition : 0;
}
