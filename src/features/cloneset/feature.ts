import { cloneSetKind } from "#api/cloneset/kind";
import { CLONESETS, type CloneSet } from "#api/cloneset/schema";
import { jsonEqual } from "#kube/json";
import { controllerOf, type KubeObject } from "#kube/objects";
import { CLAIMS, NODES, PODS, REVISIONS } from "#kube/resource";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Controller, type Feature, on, ownerKeys, underWay } from "#runtime/feature";
import { allow, allowReconciling, MANAGE, READ } from "#runtime/permissions";
import { metricSpec } from "#runtime/telemetry/metrics";
import { byNamespace, itself, type View } from "#runtime/view";
import { preDownloadTrigger } from "#workload/in-place/pre-download";
import { IN_PLACE_UPDATES } from "#workload/in-place/under-way";
import { podsAwaitingGates } from "#workload/lifecycle/sync-pod";
import { adopterKeys, revisionTrigger } from "#workload/owners/adoption";
import { POD_OWNER_PERMISSIONS } from "#workload/owners/permissions";
import { type Pod, podSource } from "#workload/pod/pod";
import { claimSource, cloneSetSource } from "#workload/sources";
import { forWorkload } from "#workload/status/gauges";
import { cloneSetRules } from "./admission.ts";
import { instanceIdOf, podNameFor } from "./instances.ts";
import { planCloneSet } from "./plan.ts";
import { EXCLUDE_PREPARING_DELETE } from "./policy.ts";

const owners = (object: KubeObject): string[] => ownerKeys(CLONESETS, object);

/** A pod that was released still keeps its set from deleting the claims that it mounts. */
function setsOfPod(pod: Pod, view: View): string[] {
  const claims = pod.spec.claims.flatMap(
    (name) => view.get(claimSource, { namespace: pod.metadata.namespace, name }) ?? [],
  );
  return [...adopterKeys(cloneSetSource, pod, view), ...claims.flatMap(owners)];
}

/** An orphan wakes the sets that it is named after. */
function setsOfClaim(claim: KubeObject, view: View): string[] {
  const { namespace = "", name } = claim.metadata;
  const id = instanceIdOf(claim);
  const near = id === undefined || controllerOf(claim) ? [] : view.find(cloneSetSource, byNamespace, namespace);
  return [...owners(claim), ...near.filter((set) => name.endsWith(`-${podNameFor(set, id ?? "")}`)).flatMap(itself)];
}

/** Our own status writes need no new pass. Changes to the spec or metadata do, and so does an outdated status. */
function isNews({ metadata: old }: CloneSet, { metadata, status }: CloneSet): boolean {
  return (
    metadata.generation !== old.generation ||
    metadata.generation !== status?.observedGeneration ||
    metadata.deletionTimestamp !== old.deletionTimestamp ||
    !jsonEqual([metadata.labels, metadata.annotations], [old.labels, old.annotations])
  );
}

/** Describes an update that is under way. A set that is paused, or has reached its partition, has none. */
function rollingOut({ spec: { updateStrategy }, status }: CloneSet): string | undefined {
  const { updatedReplicas = 0, expectedUpdatedReplicas = 0, currentRevision, updateRevision } = status ?? {};
  const held = updateStrategy?.type === "OnDelete" || updateStrategy?.rollingUpdate?.paused;
  return held || currentRevision === updateRevision || updatedReplicas >= expectedUpdatedReplicas
    ? undefined
    : `has updated ${updatedReplicas} of ${expectedUpdatedReplicas} pods`;
}

const controller: Controller = {
  name: "cloneset-controller",
  statusIsReport: true,
  shardable: true,
  inDryRun: "always",
  for: on(cloneSetSource, itself, { matters: isNews }),
  triggers: [
    on(podSource, setsOfPod),
    on(claimSource, setsOfClaim),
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
