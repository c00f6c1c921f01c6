/** The ReplicaSet as it is cached. Clusters keep ten for each Deployment, so a template is only kept as its identity. */

import { LABEL } from "../../api/keys.ts";
import { RELEASE_ANNOTATIONS } from "../../api/rollout/keys.ts";
import type { Condition } from "../../kube/conditions.ts";
import { digest } from "../../kube/hash.ts";
import { withEntries } from "../../kube/meta.ts";
import { REPLICA_SETS } from "../../kube/resource.ts";
import type { KubeObject, LabelSelector, PodTemplate, StringMap, WholeReplicaSet } from "../../kube/types.ts";
import type { Source } from "../../runtime/source.ts";
import { annotationsWhere, slimMetadata } from "../sources.ts";
import { meaningOf } from "../templates/canonical-form.ts";

export const REPLICA_SET_ANNOTATION = {
  revision: "deployment.kubernetes.io/revision",
  desiredReplicas: "deployment.kubernetes.io/desired-replicas",
  maxReplicas: "deployment.kubernetes.io/max-replicas",
} as const;

export interface ReplicaSet extends KubeObject {
  readonly templateId: string;
  /** Kubernetes has copied a release's annotations to it from the Deployment. */
  readonly marked?: true;
  readonly spec: {
    readonly replicas: number;
    readonly minReadySeconds?: number;
    readonly selector: LabelSelector;
    readonly template: { readonly metadata: { readonly labels?: StringMap } };
  };
  readonly status: {
    readonly observedGeneration?: number;
    readonly readyReplicas?: number;
    readonly conditions?: readonly Condition[];
  };
}

/** A Deployment's template, from that of one of its ReplicaSets. */
export function withoutHashLabel(template: PodTemplate): PodTemplate {
  const labels = template.metadata?.labels;
  if (labels?.[LABEL.templateHash] === undefined) return template;
  return {
    ...template,
    metadata: { ...template.metadata, labels: withEntries(labels, { [LABEL.templateHash]: undefined }) },
  };
}

/** Equal for a Deployment's template and that of its ReplicaSet. It fits in a name and in a label. */
export function templateIdOf(template: PodTemplate): string {
  return digest(meaningOf(withoutHashLabel(template)).text);
}

export function slimReplicaSet({ metadata, spec, status }: WholeReplicaSet): ReplicaSet {
  const { generation, labels } = metadata;
  const annotations = annotationsWhere(metadata, (key) => key.startsWith("deployment.kubernetes.io/"));
  return {
    metadata: slimMetadata(metadata, { generation, labels, annotations }),
    templateId: templateIdOf(spec.template),
    marked: RELEASE_ANNOTATIONS.some((key) => metadata.annotations?.[key] !== undefined) || undefined,
    spec: {
      replicas: spec.replicas ?? 1,
      minReadySeconds: spec.minReadySeconds,
      selector: spec.selector,
      template: { metadata: { labels: spec.template.metadata?.labels } },
    },
    status: {
      observedGeneration: status?.observedGeneration,
      readyReplicas: status?.readyReplicas,
      conditions: status?.conditions,
    },
  };
}

export const replicaSetSource: Source<ReplicaSet> = {
  resource: REPLICA_SETS,
  slimmer: () => (whole) => slimReplicaSet(whole as WholeReplicaSet),
};
