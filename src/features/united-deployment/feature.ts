import { unitedDeploymentKind } from "#api/united-deployment/kind";
import { UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import type { KubeObject } from "#kube/objects";
import { DEPLOYMENTS, PODS, REVISIONS, STATEFUL_SETS } from "#kube/resource";
import { matches } from "#kube/selector";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Controller, type Feature, on, ownerKeys } from "#runtime/feature";
import { allow, allowReconciling, MANAGE, READ } from "#runtime/permissions";
import { byNamespace, itself, type View } from "#runtime/view";
import { revisionTrigger } from "#workload/owners/adoption";
import { podSource } from "#workload/pod/pod";
import { unitedSource } from "#workload/sources";
import { forWorkload } from "#workload/status/gauges";
import { TEMPLATE_CHECK_PERMISSION } from "#workload/templates/admission";
import { unitedRules } from "./admission.ts";
import { subsetNameOf } from "./members.ts";
import { planUnited } from "./plan.ts";
import { SUBSET_KINDS } from "./workload-kinds.ts";

/** For a workload or a pod: its owner, and the UnitedDeployments that select it. */
function unitedOver(object: KubeObject, view: View): string[] {
  const { namespace = "", labels } = object.metadata;
  if (subsetNameOf(object) === undefined) return [];
  const selecting = view
    .find(unitedSource, byNamespace, namespace)
    .filter(({ spec }) => matches(spec?.selector, labels));
  return [...ownerKeys(UNITED_DEPLOYMENTS, object), ...selecting.flatMap(itself)];
}

const controller: Controller = {
  name: "uniteddeployment-controller",
  shardable: true,
  inDryRun: "always",
  for: on(unitedSource),
  triggers: [
    on(podSource, unitedOver),
    revisionTrigger(unitedSource),
    ...SUBSET_KINDS.map(({ source }) => on(source, unitedOver, { onDemand: true })),
  ],
  plan: forWorkload(unitedSource, planUnited, ({ spec, status }) => ({
    desired: spec?.replicas ?? status?.replicas,
    updated: status?.updatedReplicas,
    available: status?.readyReplicas,
  })),
};

export const unitedDeployment: Feature = {
  kinds: [unitedDeploymentKind],
  controllers: [controller],
  webhooks: webhooksOf(unitedDeploymentKind, unitedRules),
  removal: { dependents: [DEPLOYMENTS, STATEFUL_SETS, REVISIONS] },
  permissions: [
    ...allowReconciling(UNITED_DEPLOYMENTS),
    ...SUBSET_KINDS.map(({ source }) => allow(source.resource, MANAGE)),
    allow(PODS, [...READ, "patch", "delete"]),
    allow(REVISIONS, MANAGE),
    TEMPLATE_CHECK_PERMISSION,
  ],
};
