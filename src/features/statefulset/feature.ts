import { advancedStatefulSetKind } from "#api/statefulset/kind";
import { ADVANCED_STATEFUL_SETS, type AdvancedStatefulSet } from "#api/statefulset/schema";
import type { KubeObject } from "#kube/objects";
import { CLAIMS, NODES, PODS, REVISIONS } from "#kube/resource";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Controller, type Feature, on, ownerKeys, underWay } from "#runtime/feature";
import { allow, allowReconciling, MANAGE, READ } from "#runtime/permissions";
import { type Index, itself, type View } from "#runtime/view";
import { preDownloadTrigger } from "#workload/in-place/pre-download";
import { podsAwaitingGates } from "#workload/lifecycle/sync-pod";
import { revisionTrigger } from "#workload/owners/adoption";
import { POD_OWNER_PERMISSIONS } from "#workload/owners/permissions";
import { podSource } from "#workload/pod/pod";
import { advancedStatefulSetSource, claimSource } from "#workload/sources";
import { forWorkload } from "#workload/status/gauges";
import { claimName } from "#workload/templates/claim-templates";
import { statefulSetRules } from "./admission.ts";
import { STORAGE_CLASSES } from "./expansion.ts";
import { planStatefulSet } from "./plan.ts";
import { policyOf } from "./policy.ts";

/** Indexes a set by the prefixes that its pods' and claims' names have before the ordinal. */
const byStem: Index<AdvancedStatefulSet> = ({ metadata: { namespace, name }, spec }) =>
  [
    name,
    ...(spec?.volumeClaimTemplates ?? []).flatMap((template) => (template.metadata ? [claimName(template, name)] : [])),
  ].map((stem) => `${namespace}/${stem}`);

/** Names matter more than owners here: an orphan may be adopted, and a stranger may hold a name that the set needs. */
function setsOf(object: KubeObject, view: View): string[] {
  const { namespace, name } = object.metadata;
  const named = view.find(advancedStatefulSetSource, byStem, `${namespace}/${name.slice(0, name.lastIndexOf("-"))}`);
  return [...named.flatMap(itself), ...ownerKeys(ADVANCED_STATEFUL_SETS, object)];
}

/** Describes an update that is under way. A set that is paused, or has reached its partition, has none. */
function rollingOut(set: AdvancedStatefulSet): string | undefined {
  const { updatedReplicas = 0, currentRevision, updateRevision } = set.status ?? {};
  const { replicas, partition, paused, method } = policyOf(set);
  return paused ||
    method === "OnDelete" ||
    currentRevision === updateRevision ||
    updatedReplicas >= replicas - partition
    ? undefined
    : `has updated ${updatedReplicas} of ${replicas - partition} pods`;
}

const controller: Controller = {
  name: "statefulset-controller",
  statusIsReport: true,
  shardable: true,
  inDryRun: "always",
  for: on(advancedStatefulSetSource),
  triggers: [
    on(podSource, setsOf),
    on(claimSource, setsOf),
    revisionTrigger(advancedStatefulSetSource),
    preDownloadTrigger(ADVANCED_STATEFUL_SETS),
  ],
  plan: forWorkload(advancedStatefulSetSource, planStatefulSet),
};

export const statefulSet: Feature = {
  kinds: [advancedStatefulSetKind],
  controllers: [controller],
  webhooks: webhooksOf(advancedStatefulSetKind, statefulSetRules),
  removal: {
    underWay: [podsAwaitingGates(ADVANCED_STATEFUL_SETS), underWay(advancedStatefulSetSource, rollingOut)],
    dependents: [PODS, CLAIMS, REVISIONS],
  },
  optionalGates: ["StatefulSetStartOrdinal", "StatefulSetAutoResizePVCGate"],
  permissions: [
    ...allowReconciling(ADVANCED_STATEFUL_SETS),
    ...POD_OWNER_PERMISSIONS,
    // Clusters that enforce owner-reference permissions let only those who may delete an object change its owners.
    allow(CLAIMS, MANAGE),
    allow(NODES, READ),
    allow(STORAGE_CLASSES, ["get", "list"]),
  ],
};
