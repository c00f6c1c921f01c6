import type { WorkloadRef } from "#api/rollout/schema";
import { splitApiVersion } from "#kube/resource";
import { deploymentKind } from "./deployment.ts";
import type { WorkloadKind } from "./kind.ts";
import {
  advancedDaemonSetKind,
  advancedStatefulSetKind,
  cloneSetKind,
  daemonSetKind,
  statefulSetKind,
} from "./revisioned.ts";

export const WORKLOAD_KINDS: readonly WorkloadKind[] = [
  deploymentKind,
  cloneSetKind,
  statefulSetKind,
  daemonSetKind,
  advancedStatefulSetKind,
  advancedDaemonSetKind,
];

/** The version is ignored: it names the same objects. */
export function kindFor(ref: WorkloadRef | undefined): WorkloadKind | undefined {
  const { group } = splitApiVersion(ref?.apiVersion ?? "");
  return WORKLOAD_KINDS.find(({ resource }) => resource.kind === ref?.kind && resource.group === group);
}

/** Equal for all references to one workload. */
export function workloadKey(namespace: string | undefined, ref: WorkloadRef | undefined): string {
  return [namespace, splitApiVersion(ref?.apiVersion ?? "").group, ref?.kind, ref?.name].join("/");
}
