/** The pod as the manager caches it: only what some plan reads, so reading anything else does not compile. */

import type { NamedPort } from "#api/handlers";
import {
  ANNOTATION,
  BARRIER_SUFFIX,
  BARRIER_VARIABLE,
  GATE_CONDITION,
  LABEL,
  LIVENESS_VARIABLE,
  TERMINATOR_VARIABLE,
} from "#api/keys";
import { cutManagedFields } from "#kube/client/managed-fields";
import { findCondition, isTrue } from "#kube/conditions";
import { parseInt32 } from "#kube/int-or-percent";
import { compact } from "#kube/json";
import { pinnedNode } from "#kube/node-fit";
import type {
  Container,
  ContainerStatus,
  KubeObject,
  PodCondition,
  PodStatus,
  Resources,
  StringMap,
  WholePod,
} from "#kube/objects";
import { isTerminating, keyOf } from "#kube/objects";
import { PODS } from "#kube/resource";
import { type Patch, patch } from "#runtime/actions";
import { interner } from "#runtime/cache/interner";
import { earliest } from "#runtime/plan";
import type { Index, Source } from "#runtime/view";
import { type Observation, observe } from "../in-place/runtime-report.ts";
import { nativeSidecarStatuses } from "./containers.ts";
import { type EphemeralState, slimEphemeral } from "./ephemeral.ts";

export interface PodContainer extends Pick<Container, "name" | "image" | "resources" | "resizePolicy"> {
  /** From the container's launch barrier, if it has one. */
  readonly launchPriority?: number;
  readonly namedPorts?: readonly NamedPort[];
  /** Admission has moved its liveness probe into its env, for the node agent. */
  readonly sealedLiveness?: true;
  /** Set on a sidecar that is to end with its job. */
  readonly jobSidecar?: { readonly stop: boolean; readonly ignoreExit: boolean; readonly image?: string };
}

export interface PodContainerStatus
  extends Pick<ContainerStatus, "name" | "image" | "imageID" | "ready" | "restartCount" | "resources"> {
  /** Why it is not running, such as `ImagePullBackOff`. */
  readonly waiting?: string;
  /** It waits for its launch barrier. Only the kubelet's message tells that from other configuration errors. */
  readonly atBarrier?: true;
  /** Set once it has ended. */
  readonly exitCode?: number;
  /** Why it has ended, such as `Error`. */
  readonly ended?: string;
  /** Set if this run of it, or the one before, was killed for lack of memory. */
  readonly oomKill?: { readonly startedAt?: string; readonly finishedAt?: string };
  /** From the node agent's report, on a pod that has been updated in place. */
  readonly observed?: Observation;
}

/** Of the annotations, only those of `isKeptAnnotation` are present. */
export interface Pod extends KubeObject {
  readonly ephemeral?: readonly EphemeralState[];
  readonly spec: {
    readonly nodeName?: string;
    readonly restartPolicy?: string;
    /** Until it is bound: the one node that its affinity allows, if there is only one. */
    readonly pinnedNode?: string;
    /** Condition types. */
    readonly readinessGates: readonly string[];
    readonly containers: readonly PodContainer[];
    readonly initContainers?: readonly Pick<Container, "name" | "image" | "resources" | "restartPolicy">[];
    /** Pod-level resources, if it has any. */
    readonly resources?: Resources;
    /** Names of the claims that it mounts. */
    readonly claims: readonly string[];
  };
  readonly status: {
    readonly phase: string;
    /** Why the node ended it, such as `Evicted`. */
    readonly reason?: string;
    readonly podIP?: string;
    /** Its init containers are done. */
    readonly initialized?: boolean;
    /** It has not been ready since it started. */
    readonly neverReady?: boolean;
    /** While the pod is not Ready: the latest start of a container that is in its first run. */
    readonly lastStart?: string;
    readonly observedGeneration?: number;
    /** The resize's state before Kubernetes 1.33, which reports it in conditions. */
    readonly resize?: string;
    readonly conditions: readonly Pick<PodCondition, "type" | "status" | "reason" | "message" | "lastTransitionTime">[];
    readonly containerStatuses: readonly PodContainerStatus[];
    /** Those of its native sidecars, if it has any. */
    readonly sidecarStatuses?: readonly PodContainerStatus[];
    /** Summed over its init containers. */
    readonly initRestarts?: number;
    /** The init containers that have restarted, have failed or cannot start. */
    readonly troubledInits?: readonly PodContainerStatus[];
  };
}

type Share = ReturnType<typeof interner>;

const UNREAD_CONDITIONS = new Set(["Initialized", "PodReadyToStartContainers"]);
const OTHER_ANNOTATIONS = new Set<string>([
  ANNOTATION.deletionCost,
  ANNOTATION.legacyInPlaceState,
  ANNOTATION.legacyInPlaceGrace,
]);

const UPDATE_RECORDS = [ANNOTATION.inPlaceState, ANNOTATION.legacyInPlaceState, ANNOTATION.sidecarUpdateState];

export function isKeptAnnotation(key: string): boolean {
  if (key === ANNOTATION.runtimeContainers) return false;
  return key.includes("kruise.io/") || key.includes("trimtab.io/") || OTHER_ANNOTATIONS.has(key);
}

/** Not shared: most hold a time, and the interner would keep those of pods that are long gone. */
function slimAnnotations(annotations: StringMap | undefined): StringMap | undefined {
  const marked = annotations?.[ANNOTATION.probeAnnotations]?.split(",");
  const kept = Object.entries(annotations ?? {}).filter(([key]) => isKeptAnnotation(key) || marked?.includes(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

function jobSidecarOf(env: Container["env"]): PodContainer["jobSidecar"] {
  const valueOf = (wanted: string): string | undefined => env?.findLast(({ name }) => name === wanted)?.value;
  const stop = valueOf(TERMINATOR_VARIABLE.stop)?.toLowerCase() === "true";
  const image = valueOf(TERMINATOR_VARIABLE.image) || undefined;
  if (!stop && !image) return undefined;
  return { stop, image, ignoreExit: stop && valueOf(TERMINATOR_VARIABLE.ignoreExit)?.toLowerCase() === "true" };
}

function slimContainer({ name, image, resources, resizePolicy, env, ports }: Container): PodContainer {
  const barrier = env?.find((variable) => variable.name === BARRIER_VARIABLE)?.valueFrom?.configMapKeyRef?.key;
  const named = ports?.flatMap(({ name: port, containerPort }) => (port ? [{ name: port, containerPort }] : []));
  return {
    name,
    image,
    resources,
    resizePolicy,
    launchPriority: parseInt32(barrier?.replace(/^p_/, "")),
    namedPorts: named?.length ? named : undefined,
    sealedLiveness: env?.some((variable) => variable.name === LIVENESS_VARIABLE) || undefined,
    jobSidecar: jobSidecarOf(env),
  };
}

/** The kubelet's first report sets both times, and the condition's moves only when it changes. */
function wasNeverReady({ phase = "Pending", startTime = "", conditions }: PodStatus): boolean {
  const ready = findCondition(conditions, "Ready");
  if (ready?.status === "True") return false;
  return phase === "Pending" || Date.parse(ready?.lastTransitionTime ?? "") <= Date.parse(startTime) + 1000;
}

function isAtBarrier({ state }: ContainerStatus): boolean {
  const { reason, message = "" } = state?.waiting ?? {};
  return reason === "CreateContainerConfigError" && message.replace(/" not found$/, "").endsWith(BARRIER_SUFFIX);
}

function lastStartOf({ conditions, containerStatuses = [] }: PodStatus): string | undefined {
  if (isTrue(conditions, "Ready")) return undefined;
  return containerStatuses
    .filter(({ restartCount }) => restartCount === 0)
    .flatMap(({ state }) => state?.running?.startedAt ?? [])
    .sort()
    .at(-1);
}

function slimContainerStatus(whole: ContainerStatus, observed?: Observation): PodContainerStatus {
  const { name, image, imageID, ready, restartCount, resources, state, lastState } = whole;
  const killed = [state, lastState].find((each) => each?.terminated?.reason === "OOMKilled")?.terminated;
  const oomKill = killed && { startedAt: killed.startedAt, finishedAt: killed.finishedAt };
  const why = {
    waiting: state?.waiting?.reason,
    atBarrier: isAtBarrier(whole) || undefined,
    exitCode: state?.terminated?.exitCode,
    ended: state?.terminated?.reason,
  };
  return { name, image, imageID, ready, restartCount, resources, ...why, oomKill, observed };
}

function slimStatus(whole: WholePod, share: Share): Pod["status"] {
  const { metadata, status = {} } = whole;
  const observed = UPDATE_RECORDS.some((key) => metadata.annotations?.[key]) ? observe(whole) : undefined;
  const conditions = (status.conditions ?? []).filter(({ type }) => !UNREAD_CONDITIONS.has(type));
  const containers = (status.containerStatuses ?? []).map((each) =>
    slimContainerStatus(each, observed?.get(each.name)),
  );
  const sidecars = nativeSidecarStatuses(whole).map((each) => slimContainerStatus(each, observed?.get(each.name)));
  const inits = status.initContainerStatuses
    ?.map((each) => slimContainerStatus(each))
    .filter((each) => each.restartCount > 0 || each.exitCode || isInTrouble(each));
  return {
    phase: status.phase ?? "Pending",
    reason: status.reason,
    podIP: status.podIP,
    initialized: isTrue(status.conditions, "Initialized"),
    neverReady: wasNeverReady(status),
    lastStart: lastStartOf(status),
    observedGeneration: status.observedGeneration,
    resize: status.resize,
    conditions: conditions.map(({ type, status: value, reason, message, lastTransitionTime }) =>
      // Only the time of becoming ready is ever read, and without a time a condition is shared by most pods.
      type === "Ready"
        ? { type, status: value, reason, message, lastTransitionTime }
        : share({ type, status: value, reason, message, lastTransitionTime: undefined }),
    ),
    containerStatuses: share(containers),
    sidecarStatuses: sidecars.length > 0 ? share(sidecars) : undefined,
    initRestarts: status.initContainerStatuses?.reduce((sum, { restartCount }) => sum + restartCount, 0),
    troubledInits: inits?.length ? inits : undefined,
  };
}

export function slimPod(whole: WholePod, share: Share = (value) => value): Pod {
  const { metadata, spec } = whole;
  return {
    metadata: {
      name: metadata.name,
      namespace: share(metadata.namespace),
      uid: metadata.uid,
      resourceVersion: metadata.resourceVersion,
      generation: metadata.generation,
      creationTimestamp: metadata.creationTimestamp,
      deletionTimestamp: metadata.deletionTimestamp,
      labels: metadata.labels,
      annotations: slimAnnotations(metadata.annotations),
      finalizers: share(metadata.finalizers),
      ownerReferences: share(metadata.ownerReferences),
    },
    spec: {
      nodeName: share(spec.nodeName),
      restartPolicy: share(spec.restartPolicy),
      pinnedNode: spec.nodeName ? undefined : pinnedNode(spec),
      readinessGates: share((spec.readinessGates ?? []).map(({ conditionType }) => conditionType)),
      containers: share(spec.containers.map(slimContainer)),
      initContainers: share(
        spec.initContainers?.map(({ name, image, resources, restartPolicy }) => ({
          name,
          image,
          resources,
          restartPolicy,
        })),
      ),
      resources: compact({ ...spec.resources?.limits, ...spec.resources?.requests }) && share(spec.resources),
      claims: share((spec.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? [])),
    },
    status: slimStatus(whole, share),
    ...(spec.ephemeralContainers && { ephemeral: slimEphemeral(whole) }),
  };
}

export const podSource: Source<Pod> = {
  resource: PODS,
  trim: cutManagedFields,
  slimmer() {
    const share = interner();
    return (whole) => slimPod(whole as WholePod, share);
  },
};

/** By `namespace/name` of each claim that the pod mounts. */
export const byClaim: Index<Pod> = ({ metadata: { namespace }, spec }) =>
  spec.claims.map((name) => keyOf({ namespace, name }));

export const byNode: Index<Pod> = ({ spec }) => (spec.nodeName ? [spec.nodeName] : []);

export function isFinished(pod: Pod): boolean {
  return pod.status.phase === "Succeeded" || pod.status.phase === "Failed";
}

/** Neither terminating nor finished. */
export function isActive(pod: Pod): boolean {
  return !isTerminating(pod) && !isFinished(pod);
}

/** The API server's copy of a static pod. */
export function isMirror(pod: WholePod): boolean {
  return pod.metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined;
}

/** It waits for more than its turn to start. */
export function isInTrouble({ waiting }: Pick<PodContainerStatus, "waiting">): boolean {
  return Boolean(waiting) && waiting !== "ContainerCreating" && waiting !== "PodInitializing";
}

/** Of a regular container or a native sidecar. */
export function containerStatus({ status }: Pod, name: string): PodContainerStatus | undefined {
  const named = (each: PodContainerStatus): boolean => each.name === name;
  return status.containerStatuses.find(named) ?? status.sidecarStatuses?.find(named);
}

/** Of the regular containers and the native sidecars. */
export function containerStatuses({ status }: Pod): readonly PodContainerStatus[] {
  return status.sidecarStatuses ? [...status.containerStatuses, ...status.sidecarStatuses] : status.containerStatuses;
}

/** A strategic merge patch. One to `status` may carry labels and annotations too, which saves a write. */
export function patchPod(pod: Pod, body: object, guard: Patch["guard"], subresource?: "status" | "resize"): Patch {
  return patch(PODS, pod, body, { type: "strategic", guard, subresource });
}

/** When the pod's `Ready` condition became true, or undefined if it is not. */
export function readySince(pod: Pod): number | undefined {
  const ready = findCondition(pod.status.conditions, "Ready");
  return ready?.status === "True" ? Date.parse(ready.lastTransitionTime ?? pod.metadata.creationTimestamp) : undefined;
}

/** The gate is checked too, because the kubelet takes a moment to turn a closed gate into `Ready=False`. */
export function isReady({ status }: Pod): boolean {
  const gate = findCondition(status.conditions, GATE_CONDITION.inPlaceUpdate);
  return (
    status.phase === "Running" &&
    findCondition(status.conditions, "Ready")?.status === "True" &&
    (gate?.status ?? "True") === "True"
  );
}

/** The time from which the pod counts as available if nothing changes, or undefined if waiting alone will not do. */
export function availableAt(pod: Pod, minReadySeconds: number): number | undefined {
  const state = pod.metadata.labels?.[LABEL.lifecycleState];
  if (!isReady(pod) || (state && state !== "Normal")) return undefined;
  return minReadySeconds > 0 ? (readySince(pod) ?? 0) + minReadySeconds * 1000 : 0;
}

export function isAvailable(pod: Pod, minReadySeconds: number, now: number): boolean {
  return (availableAt(pod, minReadySeconds) ?? Infinity) <= now;
}

/** When the next of the pods becomes available through waiting alone. */
export function nextAvailableAt(pods: readonly Pod[], minReadySeconds: number, now: number): number | undefined {
  return earliest(pods.map((pod) => availableAt(pod, minReadySeconds)).filter((time = 0) => time > now));
}
