import { failuresIn, type LivenessFailure } from "#api/probes/liveness";
import { containerStatus, isActive, type Pod } from "./pod.ts";

/** The node agent's reports about containers that still run. */
export function livenessFailures(pod: Pod): LivenessFailure[] {
  return failuresIn(pod.status.conditions).filter(({ name, restartCount }) => {
    const status = containerStatus(pod, name);
    return isActive(pod) && status?.restartCount === restartCount && !status.waiting && status.exitCode === undefined;
  });
}
