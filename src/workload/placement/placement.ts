/** Steering pods to the nodes of a subset, and telling when one cannot be scheduled there. */
import type { NodeTerm, PreferredTerm, Toleration } from "#api/topology";
import { findCondition } from "#kube/conditions";
import { compact } from "#kube/json";
import { isTerminating, type PodSpec, type PodTemplate } from "#kube/objects";
import type { Pod } from "../pod/pod.ts";
import { strategicMerge } from "../templates/strategic-merge.ts";

export interface Placement {
  readonly required?: NodeTerm;
  readonly preferred?: readonly PreferredTerm[];
  readonly tolerations?: readonly Toleration[];
  readonly patch?: object;
}

function joined<T>(first: readonly T[] | undefined, second: readonly T[] | undefined): readonly T[] | undefined {
  return second?.length ? [...(first ?? []), ...second] : first;
}

export function isEmptyTerm(term: NodeTerm | undefined): boolean {
  return !term?.matchExpressions?.length && !term?.matchFields?.length;
}

/** Terms are alternatives, so the subset's requirements go into every one. */
export function requiredTerms(spec: Partial<PodSpec>, required: NodeTerm | undefined): readonly NodeTerm[] {
  const own = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  if (isEmptyTerm(required)) return own;
  return (own.length > 0 ? own : [{}]).map((term: NodeTerm) => ({
    matchExpressions: joined(term.matchExpressions, required?.matchExpressions),
    matchFields: joined(term.matchFields, required?.matchFields),
  }));
}

/** A pod or template with what the subset defines, and nothing else. Throws `BadPatch`. */
export function placed<T extends PodTemplate>(pod: T, { required, preferred, tolerations, patch }: Placement): T {
  const { spec } = pod;
  const own = spec.affinity?.nodeAffinity;
  const nodeAffinity = compact({
    ...own,
    preferredDuringSchedulingIgnoredDuringExecution: joined(
      own?.preferredDuringSchedulingIgnoredDuringExecution,
      preferred,
    ),
    ...(!isEmptyTerm(required) && {
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: requiredTerms(spec, required) },
    }),
  });
  const affinity = nodeAffinity ? { ...spec.affinity, nodeAffinity } : spec.affinity;
  return strategicMerge(
    { ...pod, spec: { ...spec, affinity, tolerations: joined(spec.tolerations, tolerations) } },
    patch,
  );
}

/** When the pod counts as stuck if nothing changes. Undefined unless the scheduler has found no node for it. */
export function stuckAt(pod: Pod, criticalSeconds: number): number | undefined {
  const scheduled = findCondition(pod.status.conditions, "PodScheduled");
  const homeless = pod.status.phase === "Pending" && !pod.spec.nodeName && !isTerminating(pod);
  return homeless && scheduled?.status === "False" && scheduled.reason === "Unschedulable"
    ? Date.parse(pod.metadata.creationTimestamp) + criticalSeconds * 1000
    : undefined;
}

export function isStuck(pod: Pod, criticalSeconds: number, now: number): boolean {
  return (stuckAt(pod, criticalSeconds) ?? Infinity) <= now;
}
