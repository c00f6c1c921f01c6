/** A kubelet as a pure function of the pod and the time. */
import { BARRIER_VARIABLE } from "#api/keys";
import type { Server } from "#kube/client/discovery";
import { type Condition, findCondition, isTrue, transition } from "#kube/conditions";
import type { Container, ContainerStatus, PodStatus, StringMap, WholePod } from "#kube/objects";
import { entry, timestamp } from "#kube/objects";
import { COMPUTE_RESOURCES, sameComputeResources } from "#kube/pod-resources";
import { parseQuantity } from "#kube/quantity";
import { earliest } from "#runtime/plan";
import { type ContainerContext, type ContainerStep, ended, sleepSeconds, stepContainer } from "./containers.ts";

export const CAPACITY = { cpu: "64", memory: "256Gi", "ephemeral-storage": "1Ti", pods: "1000" } as const;

export interface KubeletInput {
  readonly now: number;
  readonly server: Server;
  /** Used if the pod has no address yet. */
  readonly podIP: string;
  /** The data of a launch barrier in the pod's namespace. No other ConfigMap or Secret is needed to start. */
  barrier?(this: void, name: string): StringMap | undefined;
}

export interface KubeletOutput {
  readonly status: PodStatus;
  readonly wakeAt?: number;
  /** The containers of a terminating pod have ended, so its object can go. */
  readonly release?: boolean;
}

function fitsNode({ spec }: WholePod): boolean {
  return COMPUTE_RESOURCES.every((name) => {
    const requested = spec.containers.reduce(
      (sum, { resources }) => sum + (parseQuantity(resources?.requests?.[name] ?? "0")?.nanos ?? 0n),
      0n,
    );
    return requested <= (parseQuantity(CAPACITY[name])?.nanos ?? 0n);
  });
}

function phaseOf(init: readonly ContainerStatus[], regular: readonly ContainerStatus[], initialized: boolean): string {
  if (!initialized && init.some(({ state }) => state?.terminated?.exitCode)) return "Failed";
  if (regular.every(({ state }) => state?.terminated))
    return regular.some(({ state }) => state?.terminated?.exitCode) ? "Failed" : "Succeeded";
  return regular.every(({ containerID }) => containerID) ? "Running" : "Pending";
}

function conditionsOf(
  pod: WholePod,
  facts: { phase: string; initialized: boolean; containersReady: boolean; infeasible: boolean },
  now: number,
): Condition[] {
  const old = pod.status?.conditions ?? [];
  const gatesOpen = (pod.spec.readinessGates ?? []).every(({ conditionType }) => isTrue(old, conditionType));
  const condition = (type: string, holds: boolean, reason?: string): Condition =>
    transition(
      old,
      {
        ...findCondition(old, type),
        type,
        status: holds ? "True" : "False",
        reason: holds && facts.phase !== "Succeeded" ? undefined : reason,
        message: undefined,
      },
      now,
    );
  const resize = {
    type: "PodResizePending",
    status: "True",
    reason: "Infeasible",
    message: "Node didn't have enough capacity",
  };
  const end = facts.phase === "Succeeded" ? "PodCompleted" : facts.phase === "Failed" ? "PodFailed" : undefined;
  const own = [
    condition("Initialized", facts.initialized, facts.initialized ? end : "ContainersNotInitialized"),
    condition(
      "Ready",
      facts.containersReady && gatesOpen,
      end ?? (facts.containersReady ? "ReadinessGatesNotReady" : "ContainersNotReady"),
    ),
    condition("ContainersReady", facts.containersReady, end ?? "ContainersNotReady"),
    condition("PodScheduled", true),
    ...(facts.infeasible ? [transition(old, { ...findCondition(old, resize.type), ...resize }, now)] : []),
  ];
  const kept = old
    .filter(({ type }) => type !== resize.type || facts.infeasible)
    .map((each) => findCondition(own, each.type) ?? each);
  return [...kept, ...own.filter(({ type }) => !findCondition(old, type))];
}

/** A deleted pod lives on for as long as its preStop hooks sleep, within its grace period. */
function stopsAt({ metadata, spec }: WholePod): number | undefined {
  if (!metadata.deletionTimestamp) return undefined;
  const grace = metadata.deletionGracePeriodSeconds ?? 0;
  const hooks = spec.containers.map(
    ({ lifecycle }) => lifecycle?.preStop?.sleep?.seconds ?? sleepSeconds(lifecycle?.preStop?.exec?.command) ?? 0,
  );
  return Date.parse(metadata.deletionTimestamp) + (Math.min(Math.max(...hooks), grace) - grace) * 1000;
}

function barrierHolds({ env }: Container, { barrier }: KubeletInput): ContainerContext["blocked"] {
  const needed = env?.find(({ name }) => name === BARRIER_VARIABLE)?.valueFrom?.configMapKeyRef;
  return needed && entry(barrier?.(needed.name ?? ""), needed.key) === undefined
    ? { reason: "CreateContainerConfigError", message: `no key ${needed.key} in ConfigMap ${needed.name}` }
    : undefined;
}

function stepContainers(
  pod: WholePod,
  input: KubeletInput,
): { init: ContainerStep[]; regular: ContainerStep[]; initialized: boolean } {
  const { spec, status } = pod;
  const restartPolicy = spec.restartPolicy ?? "Always";
  const base = { pod, now: input.now, reportsResources: input.server.podResize, fits: fitsNode(pod) };
  let initialized = true;
  const step = (container: Container, known: readonly ContainerStatus[] | undefined, policy: string): ContainerStep => {
    const blocked = initialized ? barrierHolds(container, input) : { reason: "PodInitializing" };
    return stepContainer(
      container,
      known?.find(({ name }) => name === container.name),
      { ...base, restartPolicy: policy, blocked },
    );
  };
  const init = (spec.initContainers ?? []).map((container) => {
    const sidecar = container.restartPolicy === "Always";
    const result = step(
      container,
      status?.initContainerStatuses,
      sidecar ? "Always" : restartPolicy === "Never" ? "Never" : "OnFailure",
    );
    const done = result.status.state?.terminated?.exitCode === 0;
    initialized &&= sidecar ? !!result.status.containerID : done;
    return sidecar ? result : { ...result, status: { ...result.status, ready: done } };
  });
  return {
    init,
    regular: spec.containers.map((container) => step(container, status?.containerStatuses, restartPolicy)),
    initialized,
  };
}

/** They start once the pod is initialized, and never again. */
function stepEphemeral(pod: WholePod, now: number, initialized: boolean): ContainerStep[] | undefined {
  const blocked = initialized ? undefined : { reason: "PodInitializing" };
  return pod.spec.ephemeralContainers?.map((container) => {
    const known = pod.status?.ephemeralContainerStatuses?.find(({ name }) => name === container.name);
    const around = { pod, now, restartPolicy: "Never", reportsResources: false, fits: true, blocked };
    const { status, wakeAt } = stepContainer(container, known, around);
    return { status: { ...status, ready: false }, wakeAt };
  });
}

export function runPod(pod: WholePod, input: KubeletInput): KubeletOutput {
  const { now } = input;
  const old = pod.status ?? {};
  const stopTime = stopsAt(pod);
  if (stopTime !== undefined && now >= stopTime) return { status: old, release: true };
  if (old.phase === "Succeeded" || old.phase === "Failed") return { status: old, release: stopTime !== undefined };
  if (stopTime !== undefined) return { status: old, wakeAt: stopTime };
  const { init, regular, initialized } = stepContainers(pod, input);
  const [initStatuses = [], statuses = []] = [init, regular].map((steps) => steps.map(({ status }) => status));
  const phase = phaseOf(initStatuses, statuses, initialized);
  const finished = phase === "Succeeded" || phase === "Failed";
  const containersReady = [...initStatuses, ...statuses].every(({ ready }) => ready);
  const infeasible = statuses.some(({ name, resources }) => {
    return (
      resources &&
      !fitsNode(pod) &&
      !sameComputeResources(resources, pod.spec.containers.find((c) => c.name === name)?.resources)
    );
  });
  const ephemeral = stepEphemeral(pod, now, initialized);
  const podIP = old.podIP ?? input.podIP;
  return {
    status: {
      ...old,
      phase,
      podIP,
      podIPs: [{ ip: podIP }],
      startTime: old.startTime ?? timestamp(now),
      observedGeneration: input.server.minor >= 34 ? pod.metadata.generation : undefined,
      conditions: conditionsOf(pod, { phase, initialized, containersReady, infeasible }, now),
      initContainerStatuses:
        init.length > 0 ? initStatuses.map((status) => (finished ? ended(status, 0, now) : status)) : undefined,
      containerStatuses: statuses.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
      ephemeralContainerStatuses: ephemeral?.map(({ status }) => status),
    },
    wakeAt: earliest([...init, ...regular, ...(ephemeral ?? [])].map(({ wakeAt }) => wakeAt)),
  };
}
