import { advancedDaemonSetKind } from "../../api/daemonset/kind.ts";
import { ADVANCED_DAEMON_SETS, type AdvancedDaemonSet } from "../../api/daemonset/schema.ts";
import { NODES, PODS, REVISIONS } from "../../kube/resource.ts";
import { webhooksOf } from "../../runtime/admission/webhook.ts";
import { type Controller, type Feature, on, underWay } from "../../runtime/feature.ts";
import { allow, allowReconciling, READ } from "../../runtime/permissions.ts";
import { preDownloadTrigger } from "../../workload/in-place/pre-download.ts";
import { podsAwaitingGates } from "../../workload/lifecycle/sync-pod.ts";
import { adopterKeys, revisionTrigger } from "../../workload/owners/adoption.ts";
import { POD_OWNER_PERMISSIONS } from "../../workload/owners/permissions.ts";
import { nodeTrigger } from "../../workload/placement/node-pods.ts";
import { podSource } from "../../workload/pod/pod.ts";
import { advancedDaemonSetSource } from "../../workload/sources.ts";
import { forWorkload } from "../../workload/status/gauges.ts";
import { daemonSetRules } from "./admission.ts";
import { BY_SCHEDULER } from "./create.ts";
import { planDaemonSet } from "./plan.ts";
import { policyOf } from "./policy.ts";

/** One that is paused, has reached its partition or updates only chosen nodes is at rest. */
function rollingOut(set: AdvancedDaemonSet): string | undefined {
  const { updatedNumberScheduled: updated = 0, desiredNumberScheduled = 0 } = set.status ?? {};
  if (desiredNumberScheduled === 0) return undefined;
  const { replicas, partition, paused, method, selector } = policyOf(set, desiredNumberScheduled);
  const resting = paused || selector || method === "OnDelete" || updated >= replicas - partition;
  return resting ? undefined : `has updated ${updated} of ${replicas - partition} nodes`;
}

const controller: Controller = {
  name: "daemonset-controller",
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
