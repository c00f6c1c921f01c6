/** Whether the kubelet has done what an in-place update asked. Readiness is not part of it. */

import { GATE_CONDITION } from "#api/keys";
import { findCondition } from "#kube/conditions";
import { normalizeImage } from "#kube/image";
import { entry } from "#kube/objects";
import { sameComputeResources } from "#kube/pod-resources";
import { type Wait, waitReason } from "#runtime/plan";
import { lastingContainers } from "../pod/containers.ts";
import { containerStatus, type Pod } from "../pod/pod.ts";
import { AWAITING_NODE_AGENT, ENDS_BY_ITSELF, RESTARTING } from "../status/wait-reasons.ts";
import type { LastStatus, UpdateState } from "./state.ts";
import { resourceChanges } from "./verdict.ts";

export const CANNOT_RESIZE = {
  Deferred: waitReason("ResizeDeferred", "free resources on the node, or delete the pod"),
  Infeasible: waitReason("ResizeInfeasible", "ask for less, or delete the pod"),
};
const RESIZING = waitReason("Resizing", ENDS_BY_ITSELF);

export function runsSpecImage(pod: Pod, name: string, last: LastStatus): boolean {
  const wanted = lastingContainers(pod.spec).find((container) => container.name === name)?.image;
  const status = containerStatus(pod, name);
  if (wanted === undefined) return true;
  if (!status) return false;
  // A runtime may report any name that it has for an image, so a pinned digest or the node agent's word counts too.
  const pinned = normalizeImage((status.imageID ?? "").replace(/^[\w-]+:\/\//, "")) === normalizeImage(wanted);
  const reported = normalizeImage(pinned || status.observed?.runsSpec ? wanted : (status.image ?? ""));
  const superseded = last.supersededImages?.map(normalizeImage) ?? [];
  if (reported !== normalizeImage(wanted)) return status.imageID !== last.imageID && !superseded.includes(reported);
  // After a quick revert the status may still describe the container that the kubelet is about to replace.
  const { observedGeneration } = pod.status;
  return (
    superseded.length === 0 || observedGeneration === undefined || observedGeneration >= (pod.metadata.generation ?? 0)
  );
}

/** A container's present spec is not waited for if an `unsent` resize is to replace it. */
export function resizeWait(pod: Pod, unsent?: UpdateState["nextContainerResources"]): Wait | undefined {
  // A container that has not started will start with the new values.
  const behind = pod.spec.containers.find(({ name, resources }) => {
    const status = containerStatus(pod, name);
    if (resourceChanges(resources, entry(unsent, name))) return false;
    return (
      status !== undefined && !(status.waiting && !status.imageID) && !sameComputeResources(resources, status.resources)
    );
  });
  if (!behind) return undefined;
  const subject = pod.metadata.name;
  const pending = findCondition(pod.status.conditions, "PodResizePending");
  const obstacle = pending?.status === "True" ? pending.reason : pod.status.resize;
  if (obstacle !== "Infeasible" && obstacle !== "Deferred") {
    return { reason: RESIZING, subject, message: `container ${behind.name} of pod ${subject} is being resized` };
  }
  const message = `the node cannot resize pod ${subject}${obstacle === "Deferred" ? " yet" : ""}: ${pending?.message ?? obstacle}`;
  return { reason: CANNOT_RESIZE[obstacle], subject, message, event: "Warning" };
}

/** The node agent restarts containers only while the gate is closed, so a later edit by hand is no unfinished update. */
export function envWait(pod: Pod): Wait | undefined {
  if (findCondition(pod.status.conditions, GATE_CONDITION.inPlaceUpdate)?.status !== "False") return undefined;
  const behind = pod.status.containerStatuses.find(({ observed }) => observed?.env && observed.env !== "current");
  if (!behind) return undefined;
  const subject = pod.metadata.name;
  const container = `container ${behind.name} of pod ${subject}`;
  if (behind.waiting || behind.observed?.env === "stale") {
    const message = `${container} has not started with its new env${behind.waiting ? ` (${behind.waiting})` : ""}`;
    return { reason: RESTARTING, subject, message };
  }
  const message =
    behind.observed?.env === "unread"
      ? `the node agent has not read the env of ${container}; its image needs env or cat`
      : `the node agent on ${pod.spec.nodeName} has not reported ${container}; is it running there?`;
  return { reason: AWAITING_NODE_AGENT, subject, message };
}

/** What the batches applied so far still wait for, or undefined when they are done. */
export function unfinished(pod: Pod, state: UpdateState): Wait | undefined {
  const subject = pod.metadata.name;
  const [name] =
    Object.entries(state.lastContainerStatuses ?? {}).find(([each, last]) => !runsSpecImage(pod, each, last)) ?? [];
  // The resize comes last, so that one which the node holds up is known to be all that is left.
  if (name === undefined) {
    const forEnv = state.updateEnvFromMetadata ? envWait(pod) : undefined;
    return forEnv ?? (state.updateResources ? resizeWait(pod, state.nextContainerResources) : undefined);
  }
  const waiting = containerStatus(pod, name)?.waiting;
  const message = `container ${name} of pod ${subject} has not started with its new image${waiting ? ` (${waiting})` : ""}`;
  return { reason: RESTARTING, subject, message };
}
