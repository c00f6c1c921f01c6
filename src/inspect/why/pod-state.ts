/** What a pod's own status says is wrong with it. */
import { GATE_CONDITION } from "../../api/keys.ts";
import { findCondition, isTrue } from "../../kube/conditions.ts";
import { timestamp } from "../../kube/meta.ts";
import type { ContainerStatus, Node, WholePod } from "../../kube/types.ts";
import type { Fact } from "./cause.ts";

const ON_ITS_WAY = ["ContainerCreating", "PodInitializing"];

const sentence = (...parts: readonly (string | undefined)[]): string => parts.filter(Boolean).join(": ");

function ending({ metadata }: WholePod): Fact | undefined {
  const { deletionTimestamp, deletionGracePeriodSeconds = 0, finalizers = [] } = metadata;
  if (!deletionTimestamp) return undefined;
  const since = timestamp(Date.parse(deletionTimestamp) - deletionGracePeriodSeconds * 1000);
  return finalizers.length > 0
    ? { reason: "Finalizer", message: `it is deleted, but kept by the finalizer ${finalizers.join(", ")}`, since }
    : { reason: "Terminating", message: "it is shutting down", since };
}

function broken(
  { name, state, lastState, restartCount }: ContainerStatus,
  image: string | undefined,
): Fact | undefined {
  const { reason = "", message } = state?.waiting ?? {};
  const last = state?.terminated ?? lastState?.terminated;
  if (/Image/.test(reason)) return { reason, message: sentence(`container ${name} cannot pull ${image}`, message) };
  if (reason === "CrashLoopBackOff" || state?.terminated?.exitCode) {
    const ended = `container ${name} exits with code ${last?.exitCode} (${last?.reason}), after ${restartCount} restarts`;
    return { reason: reason || "ContainerFailed", message: ended };
  }
  return reason && !ON_ITS_WAY.includes(reason)
    ? { reason, message: sentence(`container ${name} cannot start`, message ?? reason) }
    : undefined;
}

function unready({ spec, status = {} }: WholePod): Fact | undefined {
  const statuses = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  const imageOf = ({ name }: ContainerStatus): string | undefined =>
    [...(spec.initContainers ?? []), ...spec.containers].find((container) => container.name === name)?.image;
  const [fault] = statuses.flatMap((each) => broken(each, imageOf(each)) ?? []);
  if (fault) return fault;
  if (status.phase === "Failed")
    return { reason: "PodFailed", message: sentence("it has failed", status.reason, status.message) };
  const behind = statuses.find(({ ready }) => !ready);
  if (behind?.state?.running) return { reason: "NotReady", message: `container ${behind.name} runs, but is not ready` };
  if (behind ?? statuses.length === 0)
    return { reason: "Starting", message: `its containers have not started on ${spec.nodeName}` };
  const closed = spec.readinessGates?.find(
    ({ conditionType }) => !isTrue(status.conditions, conditionType),
  )?.conditionType;
  if (!closed) return undefined;
  const { message } = findCondition(status.conditions, closed) ?? {};
  const ours = closed === GATE_CONDITION.inPlaceUpdate;
  return {
    reason: ours ? "UpdateGate" : "ReadinessGate",
    message: sentence(`its readiness gate ${closed} is not True`, message),
  };
}

export function podState(pod: WholePod, node: Node | undefined): Fact | undefined {
  const { metadata, spec, status = {} } = pod;
  const health = findCondition(node?.status?.conditions, "Ready");
  if (status.phase === "Succeeded" && !metadata.deletionTimestamp) return undefined;
  if (health && health.status !== "True")
    return {
      reason: "NodeNotReady",
      message: sentence(`its node ${spec.nodeName} is not ready`, health.message),
      since: health.lastTransitionTime,
    };
  if (metadata.deletionTimestamp) return ending(pod);
  if (!spec.nodeName) {
    const { message = "no scheduler has looked at it" } = findCondition(status.conditions, "PodScheduled") ?? {};
    return { reason: "Unschedulable", message: `it has no node: ${message}`, since: metadata.creationTimestamp };
  }
  const fact = isTrue(status.conditions, "Ready") ? undefined : unready(pod);
  return (
    fact && {
      ...fact,
      since: findCondition(status.conditions, "Ready")?.lastTransitionTime ?? metadata.creationTimestamp,
    }
  );
}
