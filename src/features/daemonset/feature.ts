import { advancedDaemonSetKind } from "#api/daemonset/kind";
import { ADVANCED_DAEMON_SETS, type AdvancedDaemonSet } from "#api/daemonset/schema";
import { NODES, PODS, REVISIONS } from "#kube/resource";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Controller, type Feature, on, underWay } from "#runtime/feature";
import { allow, allowReconciling, READ } from "#runtime/permissions";
import { preDownloadTrigger } from "#workload/in-place/pre-download";
import { podsAwaitingGates } from "#workload/lifecycle/sync-pod";
import { adopterKeys, revisionTrigger } from "#workload/owners/adoption";
import { POD_OWNER_PERMISSIONS } from "#workload/owners/permissions";
import { nodeTrigger } from "#workload/placement/node-pods";
import { podSource } from "#workload/pod/pod";
import { advancedDaemonSetSource } from "#workload/sources";
import { forWorkload } from "#workload/status/gauges";
import { daemonSetRules } from "./admission.ts";
import { BY_SCHEDULER } from "./create.ts";
import { planDaemonSet } from "./plan.ts";
import { policyOf } from "./policy.ts";

/** Describes an update that is under way. A set that is paused, at its partition or limited by a selector has none. */
function rollingOut(set: AdvancedDaemonSet): string | undefined {
  const { updatedNumberScheduled: updated = 0, desiredNumberScheduled = 0 } = set.status ?? {};
  if (desiredNumberScheduled === 0) return undefined;
  const { replicas, partition, paused, method, selector } = policyOf(set, desiredNumberScheduled);
  const resting = paused || selector || method === "OnDelete" || updated >= replicas - partition;
  return resting ? undefined : `has updated ${updated} of ${replicas - partition} nodes`;
}

const controller: Controller = {
  name: "daemonset-controller",
  statusIsReport: true,
  shardable: true,
  inDryRun: "always",
  for: on(advancedDaemonSetSource),
  triggers: [
    on(podSource, (pod, view) => adopterKeys(advancedDaemonSetSource, pod, view)),
    nodeTrigger(advancedDaemonSetSource),
    revisionTrigger(advancedDaemonSetSource),
    preDownloadTrigger(ADVANCED_DAEMON_SETS),
  ],
  plan: forWorkload(advancedDaemonSetSource, planDaemonSet, ({ status }) => ({
    desired: status?.desiredNumberScheduled,
    updated: status?.updatedNumberScheduled,
    available: status?.numberAvailable,
  })),
};

export const daemonSet: Feature = {
  kinds: [advancedDaemonSetKind],
  controllers: [controller],
  webhooks: webhooksOf(advancedDaemonSetKind, daemonSetRules),
  removal: {
    underWay: [podsAwaitingGates(ADVANCED_DAEMON_SETS), underWay(advancedDaemonSetSource, rollingOut)],
    dependents: [PODS, REVISIONS],
  },
  flags: [BY_SCHEDULER],
  optionalGates: ["PreDownloadImageForDaemonSetUpdate"],
  permissions: [...allowReconciling(ADVANCED_DAEMON_SETS), ...POD_OWNER_PERMISSIONS, allow(NODES, READ)],
};
