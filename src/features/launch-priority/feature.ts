import { ANNOTATION } from "#api/keys";
import { CONFIG_MAPS, PODS } from "#kube/resource";
import { type Feature, forObject, on, ownerKeys, underWay } from "#runtime/feature";
import { allow, MANAGE, READ } from "#runtime/permissions";
import { itself } from "#runtime/view";
import { type Pod, podSource } from "#workload/pod/pod";
import { barrierSource, hasBarrier, planBarrier } from "./barrier.ts";

function launching(pod: Pod): string | undefined {
  const waits = hasBarrier(pod) && pod.metadata.annotations?.[ANNOTATION.launchCompleted] !== "true";
  return waits ? "has containers that wait for their turn to start" : undefined;
}

export const launchPriority: Feature = {
  controllers: [
    {
      name: "container-launch-priority-controller",
      for: on(podSource, (pod) => (hasBarrier(pod) ? itself(pod) : [])),
      triggers: [on(barrierSource, (barrier) => ownerKeys(PODS, barrier), { onDemand: true })],
      plan: forObject(podSource, planBarrier),
    },
  ],
  removal: { underWay: [underWay(podSource, launching)] },
  // Changing an owner reference takes the right to delete, on clusters that enforce that.
  permissions: [allow(PODS, [...READ, "patch"]), allow(CONFIG_MAPS, MANAGE)],
};
