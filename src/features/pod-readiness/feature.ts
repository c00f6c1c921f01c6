/** Opens the `KruisePodReady` gate of pods that ask for it and have no workload of ours to do so. */

import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { controllerOf, isTerminating } from "#kube/objects";
import { PODS, splitApiVersion } from "#kube/resource";
import { type ActionType, act } from "#runtime/actions";
import { type Feature, forObject, on } from "#runtime/feature";
import { allow, READ } from "#runtime/permissions";
import { itself } from "#runtime/view";
import { type Pod, patchPod, podSource } from "#workload/pod/pod";
import { initialisePodReady } from "#workload/pod/readiness-gates";

const OPEN_GATE: ActionType = { what: "open the readiness gate of pod" };

/** Controllers of these kinds open their pods' gate themselves, in a write that they make anyway. */
const SELF_SERVING = [CLONESETS, ADVANCED_STATEFUL_SETS, ADVANCED_DAEMON_SETS];

function opening(pod: Pod, now: number): object | undefined {
  const patch = isTerminating(pod) ? undefined : initialisePodReady(pod, now);
  const owner = patch && controllerOf(pod);
  const served =
    owner &&
    SELF_SERVING.some(({ kind, group }) => kind === owner.kind && group === splitApiVersion(owner.apiVersion).group);
  return served ? undefined : patch;
}

export const podReadiness: Feature = {
  controllers: [
    {
      name: "pod-readiness-controller",
      inDryRun: "always",
      for: on(podSource, (pod) => (opening(pod, 0) ? itself(pod) : [])),
      plan: forObject(podSource, (pod, { now }) => {
        const patch = opening(pod, now);
        // A plan with no owner lets the runtime forget the key. Otherwise it would keep state for every pod.
        if (!patch) return { owner: undefined };
        const write = patchPod(pod, patch, "version", "status");
        return {
          actions: [act(OPEN_GATE, pod.metadata.name, "nobody holds it", write)],
        };
      }),
    },
  ],
  permissions: [allow(PODS, READ), allow(PODS, ["patch"], "status")],
};
