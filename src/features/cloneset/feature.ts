import { cloneSetKind } from "../../api/cloneset/kind.ts";
import { CLONESETS, type CloneSet } from "../../api/cloneset/schema.ts";
import { jsonEqual } from "../../kube/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { CLAIMS, NODES, PODS, REVISIONS } from "../../kube/resource.ts";
import { webhooksOf } from "../../runtime/admission/webhook.ts";
import { type Controller, type Feature, on, ownerKeys, underWay } from "../../runtime/feature.ts";
import { allow, allowReconciling, MANAGE, READ } from "../../runtime/permissions.ts";
import { metricSpec } from "../../runtime/telemetry/metrics.ts";
import { itself, type View } from "../../runtime/view.ts";
import { preDownloadTrigger } from "../../workload/in-place/pre-download.ts";
import { IN_PLACE_UPDATES } from "../../workload/in-place/under-way.ts";
import { podsAwaitingGates } from "../../workload/lifecycle/sync-pod.ts";
import { revisionTrigger } from "../../workload/owners/adoption.ts";
import { POD_OWNER_PERMISSIONS } from "../../workload/owners/permissions.ts";
import { type Pod, podSource } from "../../workload/pod/pod.ts";
import { claimSource, cloneSetSource } from "../../workload/sources.ts";
import { forWorkload } from "../../workload/status/gauges.ts";
import { cloneSetRules } from "./admission.ts";
import { planCloneSet } from "./plan.ts";
import { EXCLUDE_PREPARING_DELETE } from "./policy.ts";

const owners = (object: KubeObject): string[] => ownerKeys(CLONESETS, object);

/** A pod that was released still keeps its set from deleting the claims that it mounts. */
function setsOfPod(pod: Pod, view: View): string[] {
  const claims = pod.spec.claims.flatMap(
    (name) => view.get(claimSource, { namespace: pod.metadata.namespace, name }) ?? [],
  );
  return [pod, ...claims].flatMap(owners);
}

/** Our own status writes need no new pass, but a status that someone else changed the meaning of does. */
function isNews({ metadata: old }: CloneSet, { metadata, status }: CloneSet): boolean {
  return (
    metadata.generation !== old.generation ||
    metadata.generation !== status?.observedGeneration ||
    metadata.deletionTimestamp !== old.deletionTimestamp ||
    !jsonEqual([metadata.labels, metadata.annotations], [old.labels, old.annotations])
  );
}

/** One that is paused, or has reached its partition, is at rest. */
function rollingOut({ spec: { updateStrategy }, status }: CloneSet): string | undefined {
  const { updatedReplicas = 0, expectedUpdatedReplicas = 0, currentRevision, updateRevision } = status ?? {};
  const held = updateStrategy?.type === "OnDelete" || updateStrategy?.rollingUpdate?.paused;
  return held || currentRevision === updateRevision || updatedReplicas >= expectedUpdatedReplicas
    ? undefined
    : `has updated ${updatedReplicas} of ${expectedUpdatedReplicas} pods`;
}

const controller: Controller = {
  name: "cloneset-controller",
  shardable: true,
  inDryRun: "always",
  for: on(cloneSetSource, itself, { matters: isNews }),
  triggers: [
    on(podSource, setsOfPod),
    on(claimSource, owners),
    revisionTrigger(cloneSetSource),
    preDownloadTrigger(CLONESETS),
  ],
  plan: forWorkload(cloneSetSource, planCloneSet),
  missedWrites: metricSpec(
    "cloneset_scale_expectation_leakage",
    "Writes for a CloneSet that the watch did not deliver in time.",
    ["namespace", "name"],
  ),
};

export const cloneSet: Feature = {
  kinds: [cloneSetKind],
  controllers: [controller],
  webhooks: webhooksOf(cloneSetKind, cloneSetRules),
  removal: {
    underWay: [IN_PLACE_UPDATES, podsAwaitingGates(CLONESETS), underWay(cloneSetSource, rollingOut)],
    dependents: [PODS, CLAIMS, REVISIONS],
  },
  flags: [EXCLUDE_PREPARING_DELETE],
  optionalGates: [
    "InPlaceWorkloadVerticalScaling",
    "CloneSetPartitionRollback",
    "PreparingUpdateAsUpdate",
    "RecreatePodWhenChangeVCTInCloneSetGate",
  ],
  permissions: [
    ...allowReconciling(CLONESETS),
    allow(CLONESETS, ["patch"]),
    ...POD_OWNER_PERMISSIONS,
    // A claim that ends with its pod gets the pod as a blocking owner.
    allow(PODS, ["update"], "finalizers"),
    allow(CLAIMS, MANAGE),
    allow(NODES, READ),
  ],
};
