import { RESTARTS } from "#api/restart/schema";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { DAEMON_SETS, NODES, PODS, REVISIONS } from "#kube/resource";
import { type Controller, type Feature, forObject, on } from "#runtime/feature";
import { allow, READ } from "#runtime/permissions";
import { itself } from "#runtime/view";
import { budgetSource } from "#workload/budget/coverage";
import { SPEND_PERMISSIONS } from "#workload/budget/spend";
import { podSource } from "#workload/pod/pod";
import { restartSource } from "#workload/sources";
import { mayNeedAdoption, planAdoption } from "./adoption.ts";
import { byFailingNamespace, byRequestNamespace, hasEverFailed, planRestarts } from "./plan.ts";

/** Its keys are namespaces. It needs no gate: pods that have lost their probes depend on it after the gate is off. */
const restartController: Controller = {
  name: "livenessprobe-controller",
  enabled: ({ gates }) => gates.KruiseDaemon,
  triggers: [
    on(podSource, (pod) => (hasEverFailed(pod) ? [pod.metadata.namespace ?? ""] : [])),
    on(restartSource, byRequestNamespace, { onDemand: true }),
    on(
      budgetSource,
      ({ metadata: { namespace = "" } }, view) =>
        view.find(podSource, byFailingNamespace, namespace).length > 0 ? [namespace] : [],
      {
        matters: (old, next) => old.status?.observedGeneration !== next.status?.observedGeneration,
        onDemand: true,
      },
    ),
  ],
  plan: planRestarts,
};

const adoptionController: Controller = {
  name: "livenessprobe-adoption-controller",
  enabled: ({ gates }) => gates.EnhancedLivenessProbe,
  for: on(podSource, (pod) => (mayNeedAdoption(pod) ? itself(pod) : [])),
  plan: forObject(podSource, planAdoption),
};

export const liveness: Feature = {
  controllers: [restartController, adoptionController],
  optionalGates: ["EnhancedLivenessProbe"],
  permissions: [
    ...SPEND_PERMISSIONS,
    allow(RESTARTS, [...READ, "create"]),
    allow(PODS, READ),
    allow(PODS, ["patch"], "status"),
    allow(PODS, ["update"], "finalizers"),
    allow(NODES, READ),
    allow(REVISIONS, READ),
    allow(DAEMON_SETS, ["get"]),
    allow(SIDECARSETS, ["get"]),
  ],
};
