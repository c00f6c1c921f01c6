/** The in-place protocol: starting an update, and carrying one on from whatever the pod records. */
import { ANNOTATION } from "#api/keys";
import { compact } from "#kube/json";
import { entry, type Resources, timestamp } from "#kube/objects";
import { combinePatches } from "#kube/patch";
import type { Patch } from "#runtime/actions";
import type { Settings } from "#runtime/context";
import { type PlanPart, waitReason } from "#runtime/plan";
import { containerStatus, type Pod, patchPod } from "../pod/pod.ts";
import { setInPlaceGate } from "../pod/readiness-gates.ts";
import { hashOf, revisionHashOf } from "../revisions/revisions.ts";
import { AWAITING_NODE_AGENT, GRACE_PERIOD } from "../status/wait-reasons.ts";
import { applyBatch, type UpdateContext } from "./batch.ts";
import { envWait, runsSpecImage, unfinished } from "./completion.ts";
import type { Grace, UpdateState } from "./state.ts";
import { changesInGrace, containersOf, graceFor, laterChanges, readGrace, readState, record } from "./state.ts";
import { type InPlaceChanges, resourceChanges } from "./verdict.ts";

const LAUNCH_ORDER = waitReason("LaunchOrder", "see why that container is not ready, with `kubectl describe pod NAME`");
const UNREADABLE_UPDATE_STATE = waitReason("UnreadableUpdateState", "remove that annotation, or delete the pod");

/** A node agent that is at work reports well within this time. */
const AGENT_TIMEOUT = 20_000;

export interface Update {
  /** As the state annotation should name it. */
  readonly revision: string;
  readonly changes: InPlaceChanges;
  readonly graceSeconds: number;
  /** The part of a patch that marks the pod as updated: its revision labels and lifecycle state. */
  readonly marks: object;
}

/** Why resizing in place is impossible here, or undefined. With no pod given, one that reports resources is assumed. */
export function resizeObstacle({ gates, server }: Pick<Settings, "gates" | "server">, pod?: Pod): string | undefined {
  if (!gates.InPlaceWorkloadVerticalScaling) return "the InPlaceWorkloadVerticalScaling gate is off";
  // From 1.27 to 1.31 there is no subresource, and kubelets report resources only where the feature is on.
  const reports = pod?.status.containerStatuses.some(({ resources }) => resources) ?? true;
  return server.podResize || (server.minor >= 27 && server.minor < 32 && reports)
    ? undefined
    : "this cluster cannot resize pods";
}

/** What is left of the changes for this pod: its own containers only, and no value that it has already. */
function outstanding(pod: Pod, changes: InPlaceChanges): InPlaceChanges {
  const images = pod.spec.containers.flatMap(({ name, image }): [string, string][] => {
    const wanted = entry(changes.images, name);
    return wanted === undefined || wanted === image ? [] : [[name, wanted]];
  });
  const resources = pod.spec.containers.flatMap(({ name, resources: present }): [string, Resources][] => {
    const wanted = resourceChanges(present, entry(changes.resources, name));
    return wanted ? [[name, wanted]] : [];
  });
  return { ...changes, images: compact(Object.fromEntries(images)), resources: compact(Object.fromEntries(resources)) };
}

/** True unless every container keeps running through the changes. */
export function restartsContainers(pod: Pod, { images, resources, envMetadata }: InPlaceChanges): boolean {
  const restartsOnResize = pod.spec.containers.some(({ name, resizePolicy }) => {
    const { limits, requests } = entry(resources, name) ?? {};
    return resizePolicy?.some(
      (p) => p.restartPolicy === "RestartContainer" && p.resourceName in { ...limits, ...requests },
    );
  });
  return images !== undefined || envMetadata !== undefined || restartsOnResize;
}

export function isInGrace(pod: Pod): boolean {
  return readGrace(pod) !== undefined;
}

/** The changes, on top of whatever an earlier update of this pod has yet to apply. */
function withPendingWork(pod: Pod, earlier: UpdateState | undefined, changes: InPlaceChanges): InPlaceChanges {
  const grace = readGrace(pod);
  const inGrace = grace && grace !== "unreadable" ? changesInGrace(grace) : undefined;
  return outstanding(pod, combinePatches(earlier && laterChanges(earlier), inGrace, changes));
}

function asPlainMetadata({ envMetadata, ...changes }: InPlaceChanges): InPlaceChanges {
  if (!envMetadata) return changes;
  const parts = Object.values(envMetadata).map((metadata) => ({ metadata }));
  return { ...changes, metadataPatch: combinePatches(changes.metadataPatch, ...parts) };
}

/** The writes that start an update. Only the first has a version guard, so the kubelet's writes cannot fail the rest. */
export function startUpdate(pod: Pod, update: Update, moment: UpdateContext): Patch[] {
  const read = readState(pod);
  const earlier = read === "unreadable" ? undefined : read;
  const tracksEnv = moment.gates?.InPlaceUpdateEnvFromMetadata ?? true;
  const changes = withPendingWork(pod, earlier, tracksEnv ? update.changes : asPlainMetadata(update.changes));
  const restarting = Object.entries(earlier?.lastContainerStatuses ?? {}).filter(
    ([name, last]) => !runsSpecImage(pod, name, last),
  );
  const resizing =
    earlier?.updateResources &&
    unfinished(pod, { ...earlier, lastContainerStatuses: null, updateEnvFromMetadata: undefined }) !== undefined;
  const state: UpdateState = {
    revision: update.revision,
    updateTimestamp: timestamp(moment.now),
    lastContainerStatuses: compact(Object.fromEntries(restarting)) ?? null,
    updateEnvFromMetadata: changes.envMetadata || (earlier?.updateEnvFromMetadata && envWait(pod)) ? true : undefined,
    updateResources: changes.resources || resizing ? true : undefined,
    updateImages: changes.images && true,
  };
  const close = restartsContainers(pod, changes) ? setInPlaceGate(pod, false, moment.now) : undefined;
  const grace = update.graceSeconds > 0 && graceFor(update.revision, changes, update.graceSeconds);
  const writes = grace
    ? [patchPod(pod, combinePatches(update.marks, record(pod, state, grace)), "version")]
    : applyBatch(pod, state, changes, moment, update.marks);
  if (!close) return writes;
  return [patchPod(pod, close, "version", "status"), ...writes.map((write): Patch => ({ ...write, guard: "uid" }))];
}

/** Where a pod's in-place update stands. Undefined from `progressOf` means that none is under way. */
export type UpdateProgress = { readonly writes: readonly Patch[]; readonly reason: string } | PlanPart;

function unreadable({ metadata: { name } }: Pod, annotation: string): UpdateProgress {
  const message = `annotation ${annotation} of pod ${name} cannot be read; remove it, or delete the pod`;
  return { waits: [{ reason: UNREADABLE_UPDATE_STATE, subject: name, message, event: "Warning" }] };
}

function afterGrace(pod: Pod, grace: Grace, known: UpdateState | undefined, moment: UpdateContext): UpdateProgress {
  const subject = pod.metadata.name;
  if (hashOf(grace.revision) !== revisionHashOf(pod)) {
    return {
      writes: [patchPod(pod, record(pod, undefined), "version")],
      reason: "its pending update is for another revision",
    };
  }
  const state = known ?? { revision: grace.revision, updateTimestamp: timestamp(0), lastContainerStatuses: null };
  // Timestamps are in whole seconds. One more second keeps the grace period from ending early.
  const wakeAt = Date.parse(state.updateTimestamp) + ((grace.graceSeconds ?? 0) + 1) * 1000;
  if (moment.now < wakeAt)
    return { waits: [{ reason: GRACE_PERIOD, subject, message: `pod ${subject} is draining` }], wakeAt };
  return {
    writes: applyBatch(pod, state, outstanding(pod, changesInGrace(grace)), moment),
    reason: "its grace period is over",
  };
}

export function progressOf(pod: Pod, moment: UpdateContext): UpdateProgress | undefined {
  const [state, grace] = [readState(pod), readGrace(pod)];
  if (state === "unreadable") return unreadable(pod, ANNOTATION.inPlaceState);
  if (grace === "unreadable") return unreadable(pod, ANNOTATION.inPlaceGrace);
  if (grace) return afterGrace(pod, grace, state, moment);
  if (!state) return undefined;
  // Turning the gate off is the way out for a cluster that has no node agent.
  const tracksEnv = moment.gates?.InPlaceUpdateEnvFromMetadata ?? true;
  const wait = unfinished(pod, tracksEnv ? state : { ...state, updateEnvFromMetadata: undefined });
  if (wait?.reason === AWAITING_NODE_AGENT) {
    const wakeAt = Date.parse(state.containerBatchesRecord?.at(-1)?.timestamp ?? state.updateTimestamp) + AGENT_TIMEOUT;
    return moment.now < wakeAt ? { waits: [wait], wakeAt } : { waits: [{ ...wait, event: "Warning" }] };
  }
  if (wait) return { waits: [wait] };
  if (containersOf(laterChanges(state)).length === 0) return undefined;
  const subject = pod.metadata.name;
  const unready = state.preCheckBeforeNext?.containersRequiredReady?.find((name) => !containerStatus(pod, name)?.ready);
  if (unready)
    return {
      waits: [{ reason: LAUNCH_ORDER, subject, message: `container ${unready} of pod ${subject} is not ready` }],
    };
  return {
    writes: applyBatch(pod, state, outstanding(pod, laterChanges(state)), moment),
    reason: "its next containers are due",
  };
}
