/** Ends a job's sidecars once its main containers are done. */
import { RESTARTS, SIDECAR_TERMINATED } from "#api/restart/schema";
import { findCondition } from "#kube/conditions";
import { isTerminating, timestamp } from "#kube/objects";
import { controllerReference, PODS } from "#kube/resource";
import { type Action, type ActionType, act, create } from "#runtime/actions";
import { type Plan, type PlanContext, waitReason } from "#runtime/plan";
import type { View } from "#runtime/view";
import { isAgentless } from "#workload/agent/nodes";
import { containerStatus, isFinished, type Pod, type PodContainer, patchPod } from "#workload/pod/pod";
import { nodeSource, restartSource } from "#workload/sources";
import { terminationName } from "./plan.ts";

const STOPPING_SIDECARS = waitReason("StoppingSidecars", "see `trimtab why` for that ContainerRecreateRequest");

const EVENTS = { done: "SidecarTerminator", failed: "FailedSidecarTerminator" };
const STOP_SIDECARS: ActionType = { what: "stop sidecars", past: "stopped", ...EVENTS };
const SWAP_IMAGES: ActionType = { what: "change the image of sidecars", ...EVENTS };
const SET_PHASE: ActionType = { what: "set the phase of pod" };
const reason = "the pod's main containers have ended";

export function hasJobSidecars({ spec }: Pod): boolean {
  return spec.restartPolicy !== "Always" && spec.containers.some(({ jobSidecar }) => jobSidecar);
}

function namesOf(containers: readonly PodContainer[]): string[] {
  return containers.map(({ name }) => name);
}

/** A pod's sidecars can need two requests: first the ordinary ones, then those whose exit code is ignored. */
function requestStop(pod: Pod, sidecars: readonly PodContainer[], view: View): Plan {
  const { namespace, uid } = pod.metadata;
  const names = namesOf(sidecars);
  const [first, second] = [terminationName(uid), `${terminationName(uid)}-rest`];
  const earlier = [first, second].flatMap((name) => view.get(restartSource, { namespace, name }) ?? []);
  const asked = earlier.find(({ spec }) => spec.containers.some(({ name }) => names.includes(name)))?.metadata.name;
  if (asked) {
    const message = `request ${asked} has not ended container ${names.join(", ")}`;
    return { waits: [{ reason: STOPPING_SIDECARS, subject: asked, message, passive: true }] };
  }
  const name = earlier.some(({ metadata }) => metadata.name === first) ? second : first;
  const request = {
    metadata: { namespace, name, ownerReferences: [controllerReference(PODS, pod)] },
    spec: {
      podName: pod.metadata.name,
      containers: names.map((each) => ({ name: each })),
      strategy: { forceRecreate: true, failurePolicy: "Ignore" },
    },
  };
  return { actions: [act(STOP_SIDECARS, names.join(", "), reason, create(RESTARTS, request))] };
}

function swapImages(pod: Pod, sidecars: readonly PodContainer[]): Action[] {
  const containers = sidecars.flatMap(({ name, image, jobSidecar }) =>
    jobSidecar?.image && jobSidecar.image !== image ? [{ name, image: jobSidecar.image }] : [],
  );
  const write = patchPod(pod, { spec: { containers } }, "version");
  return containers.length > 0 ? [act(SWAP_IMAGES, namesOf(containers).join(", "), reason, write)] : [];
}

function decidePhase(pod: Pod, succeeded: boolean, now: number): Action {
  const phase = succeeded ? "Succeeded" : "Failed";
  const conditions = [{ type: SIDECAR_TERMINATED, status: "True", lastTransitionTime: timestamp(now) }];
  const write = patchPod(pod, { status: { phase, conditions } }, "version", "status");
  return { ...act(SET_PHASE, pod.metadata.name, reason, write), what: `set the phase ${phase} on pod` };
}

export function planTermination(pod: Pod, { view, now }: PlanContext): Plan {
  const { containers, restartPolicy, nodeName } = pod.spec;
  const exitOf = ({ name }: PodContainer): number | undefined => containerStatus(pod, name)?.exitCode;
  const isDone = (each: PodContainer): boolean =>
    restartPolicy === "Never" ? exitOf(each) !== undefined : exitOf(each) === 0;
  const main = containers.filter(({ jobSidecar }) => !jobSidecar);
  const reported = containers.every(({ name }) => containerStatus(pod, name));
  if (!hasJobSidecars(pod) || isTerminating(pod) || pod.status.phase === "Pending" || !reported) return {};
  if (main.length === 0 || !main.every(isDone)) return {};
  const running = containers.filter((each) => each.jobSidecar && exitOf(each) === undefined);
  if (isAgentless(view.get(nodeSource, { name: nodeName }))) return { actions: swapImages(pod, running) };
  const stoppable = running.filter(({ jobSidecar }) => jobSidecar?.stop);
  const ordinary = stoppable.filter(({ jobSidecar }) => !jobSidecar?.ignoreExit);
  if (stoppable.length === 0) return {};
  if (ordinary.length > 0) return requestStop(pod, ordinary, view);
  // Until the kubelet has taken the phase over, it may write Running back, and would then go by the sidecar's exit code.
  if (isFinished(pod) && findCondition(pod.status.conditions, SIDECAR_TERMINATED))
    return requestStop(pod, stoppable, view);
  const succeeded = main.every((each) => exitOf(each) === 0);
  return { actions: [decidePhase(pod, succeeded, now)] };
}
