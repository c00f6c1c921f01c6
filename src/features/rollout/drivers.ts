import type { WorkloadRef } from "../../api/rollout/schema.ts";
import { splitApiVersion } from "../../kube/resource.ts";
import { deploymentDriver } from "./deployment/driver.ts";
import type { Driver } from "./driver.ts";
import { advancedDaemonSetDriver } from "./drivers/advanced-daemonset.ts";
import { cloneSetDriver } from "./drivers/cloneset.ts";
import { daemonSetDriver } from "./drivers/daemonset.ts";
import { advancedStatefulSetDriver, statefulSetDriver } from "./drivers/statefulset.ts";

export const DRIVERS: readonly Driver[] = [
  deploymentDriver,
  cloneSetDriver,
  statefulSetDriver,
  daemonSetDriver,
  advancedStatefulSetDriver,
  advancedDaemonSetDriver,
];

/** The version is ignored: it names the same objects. */
export function driverFor(ref: WorkloadRef | undefined): Driver | undefined {
  const { group } = splitApiVersion(ref?.apiVersion ?? "");
  return DRIVERS.find(({ resource }) => resource.kind === ref?.kind && resource.group === group);
}

/** Equal for all references to one workload. */
export function workloadKey(namespace: string | undefined, ref: WorkloadRef | undefined): string {
  return [namespace, splitApiVersion(ref?.apiVersion ?? "").group, ref?.kind, ref?.name].join("/");
}
