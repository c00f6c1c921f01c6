import { RESTARTS, type Restart } from "#api/restart/schema";
import { waitReason } from "#runtime/plan";
import { podSource } from "#workload/pod/pod";
import type { Inspector } from "#workload/status/inspector";

const RESTART_FAILED = waitReason("RestartFailed", "see the agent's log on the pod's node, and make a new request");

export const restartInspector: Inspector<Restart> = {
  resource: RESTARTS,
  podsOf: ({ metadata: { namespace }, spec }, view) =>
    [view.get(podSource, { namespace, name: spec?.podName }) ?? []].flat(),
  facts: ({ status }) =>
    (status?.containerRecreateStates ?? [])
      .filter(({ phase }) => phase === "Failed")
      .map(({ name, message }) => ({
        reason: RESTART_FAILED,
        message: `container ${name} was not restarted: ${message}`,
      })),
};
