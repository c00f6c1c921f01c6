import type { Kind } from "#api/kind";
import { broadcastJobInspector } from "#features/broadcast-job/inspect";
import { budgetInspectors } from "#features/budget/inspect";
import { cloneSetInspector } from "#features/cloneset/inspect";
import { cronJobInspector } from "#features/cron-job/inspect";
import { daemonSetInspector } from "#features/daemonset/inspect";
import { ephemeralJobInspector } from "#features/ephemeral-job/inspect";
import { flowControlInspector } from "#features/flow-control/inspect";
import { imageInspectors } from "#features/images/inspect";
import { launchOrderAudit } from "#features/launch-priority/inspect";
import { livenessFacts } from "#features/liveness/inspect";
import { meshInspector } from "#features/mesh/inspect";
import { podStateInspector } from "#features/persistent-pod-state/inspect";
import { readinessGateAudit } from "#features/pod-readiness/inspect";
import { markerInspector, nodeProbeInspector } from "#features/probes/inspect";
import { distributionInspector } from "#features/resource-distribution/inspect";
import { restartInspector } from "#features/restart/inspect";
import { historyInspector } from "#features/rollout/history/inspect";
import { rolloutInspectors } from "#features/rollout/inspect";
import { sidecarSetInspector } from "#features/sidecarset/inspect";
import { statefulSetInspector } from "#features/statefulset/inspect";
import { unitedDeploymentInspector } from "#features/united-deployment/inspect";
import { workloadSpreadInspector } from "#features/workload-spread/inspect";
import { DAEMON_SETS, DEPLOYMENTS, type Resource, STATEFUL_SETS, sameResource } from "#kube/resource";
import { FEATURES } from "#manager/features";
import { kindsIn } from "#runtime/feature";
import type { Inspector } from "#workload/status/inspector";
import type { PodAudit } from "#workload/status/omission";

/** They are listed here and not in their features, so that the manager's bundle does not carry them. */
export const INSPECTORS: readonly Inspector[] = [
  cloneSetInspector,
  statefulSetInspector,
  podStateInspector,
  daemonSetInspector,
  broadcastJobInspector,
  cronJobInspector,
  ephemeralJobInspector,
  sidecarSetInspector,
  ...imageInspectors,
  markerInspector,
  nodeProbeInspector,
  restartInspector,
  ...budgetInspectors,
  flowControlInspector,
  ...rolloutInspectors,
  historyInspector,
  workloadSpreadInspector,
  unitedDeploymentInspector,
  meshInspector,
  distributionInspector,
];

/** The last two features have no kind, and so no inspector. */
export const POD_AUDITS: readonly PodAudit[] = [
  ...INSPECTORS.flatMap(({ audit }) => audit ?? []),
  launchOrderAudit,
  readinessGateAudit,
];

export { hasSavedProbes, unrunProbes } from "#features/liveness/inspect";

/** For `why`: what is amiss in a pod although it may be ready. */
export const POD_FACTS = [livenessFacts];

export const RELEASE_KINDS = INSPECTORS.flatMap(({ resource, release }) => (release ? [{ resource, ...release }] : []));

/** Kubernetes' own workloads that `why` and `plan` take. */
export const NATIVE_WORKLOADS = [
  { resource: DEPLOYMENTS, shortNames: ["deploy"] },
  { resource: STATEFUL_SETS, shortNames: ["sts"] },
  { resource: DAEMON_SETS, shortNames: ["ds"] },
];

export const KINDS: readonly Kind[] = kindsIn(FEATURES);

export function kindNamed(group: string, name: string): Kind | undefined {
  return KINDS.find(({ resource }) => resource.group === group && resource.kind === name);
}

export function inspectorOf(resource: Resource): Partial<Inspector> {
  return INSPECTORS.find((each) => sameResource(each.resource, resource)) ?? {};
}

export function isNative(resource: Resource): boolean {
  return NATIVE_WORKLOADS.some((each) => sameResource(each.resource, resource));
}
