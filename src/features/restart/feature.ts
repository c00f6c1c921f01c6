import { restartKind } from "#api/restart/kind";
import { isCompleted, RESTARTS, type Restart, UNREADY_ACQUIRED } from "#api/restart/schema";
import { keyOf } from "#kube/objects";
import { NODES, PODS } from "#kube/resource";
import { type Controller, type Feature, forObject, on, ownerKeys, underWay } from "#runtime/feature";
import { allow, MANAGE, READ } from "#runtime/permissions";
import { type Index, itself } from "#runtime/view";
import { SPEND_PERMISSIONS } from "#workload/budget/spend";
import { podSource } from "#workload/pod/pod";
import { restartSource } from "#workload/sources";
import { WEBHOOKS } from "./admission.ts";
import { planRequest } from "./plan.ts";
import { hasJobSidecars, planTermination } from "./terminator.ts";

const byOpenPod: Index<Restart> = (request) =>
  isCompleted(request) ? [] : [keyOf({ namespace: request.metadata.namespace, name: request.spec?.podName })];

const requestController: Controller = {
  name: "containerrecreaterequest-controller",
  enabled: ({ gates }) => gates.KruiseDaemon,
  for: on(restartSource),
  triggers: [
    on(podSource, ({ metadata }, view) => view.find(restartSource, byOpenPod, keyOf(metadata)).flatMap(itself)),
  ],
  plan: forObject(restartSource, planRequest),
};

const terminator: Controller = {
  name: "sidecarterminator-controller",
  enabled: ({ gates }) => gates.SidecarTerminator,
  for: on(podSource, (pod) => (hasJobSidecars(pod) ? itself(pod) : [])),
  triggers: [on(restartSource, (request) => ownerKeys(PODS, request), { matters: () => false })],
  plan: forObject(podSource, planTermination),
};

function holdsPod({ metadata, spec }: Restart): string | undefined {
  return metadata.finalizers?.includes(UNREADY_ACQUIRED) ? `holds pod ${spec.podName} unready` : undefined;
}

export const restart: Feature = {
  kinds: [restartKind],
  controllers: [requestController, terminator],
  webhooks: WEBHOOKS,
  optionalGates: ["SidecarTerminator"],
  removal: {
    underWay: [underWay(restartSource, holdsPod)],
    finalizers: [{ resource: RESTARTS, name: UNREADY_ACQUIRED }],
  },
  permissions: [
    ...SPEND_PERMISSIONS,
    allow(RESTARTS, MANAGE),
    allow(RESTARTS, ["patch"], "status"),
    allow(NODES, READ),
    allow(PODS, [...READ, "patch"]),
    allow(PODS, ["patch"], "status"),
    allow(PODS, ["update"], "finalizers"),
  ],
};
