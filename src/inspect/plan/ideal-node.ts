/** The node that a forecast assumes: every container starts, and becomes ready when told to. */

import { ANNOTATION, GATE_CONDITION } from "#api/keys";
import type { Hook, Lifecycle } from "#api/workload";
import { type Condition, findCondition, isTrue, transition } from "#kube/conditions";
import { pinnedNode } from "#kube/node-fit";
import type { Container, ContainerStatus, WholePod } from "#kube/objects";
import { restartsOnResize, sameComputeResources } from "#kube/pod-resources";
import { impliedEnvHash } from "#workload/in-place/runtime-report";
import { stateOf } from "#workload/lifecycle/hooks";
import { lastingContainers, lastingStatuses, nativeSidecars } from "#workload/pod/containers";
import { slimPod } from "#workload/pod/pod";

const OWN_GATES: readonly string[] = Object.values(GATE_CONDITION);

/** The containers that a change to a running pod restarts. */
export function restartedBy(old: WholePod, next: WholePod): string[] {
  return lastingContainers(next.spec)
    .filter((container) => {
      const before = lastingContainers(old.spec).find(({ name }) => name === container.name) ?? container;
      if (!next.spec.containers.includes(container)) return before.image !== container.image;
      return (
        before.image !== container.image ||
        restartsOnResize(before, container) ||
        impliedEnvHash(before, old.metadata) !== impliedEnvHash(container, next.metadata)
      );
    })
    .map(({ name }) => name);
}

function started({ name, image = "" }: Container, old: ContainerStatus | undefined): ContainerStatus {
  const restartCount = old ? old.restartCount + 1 : 0;
  const containerID = `forecast://${name}/${restartCount}`;
  return {
    name,
    image,
    imageID: `forecast://${image}`,
    containerID,
    restartCount,
    ready: false,
    state: { running: {} },
  };
}

/** `starting` names containers to start anew. With `release`, all become ready, and so do other controllers' gates. */
export function runIdeally(pod: WholePod, starting: readonly string[], release: boolean, now: number): WholePod {
  const { metadata, spec, status = {} } = pod;
  const known = lastingStatuses(pod);
  const run = (container: Container): ContainerStatus => {
    const old = known.find(({ name }) => name === container.name);
    const present = old && !starting.includes(container.name) ? old : started(container, old);
    const isOurs = present.containerID?.startsWith("forecast:") ?? false;
    // A resize is done together with the rest of its wave.
    const resources = release || present !== old ? (container.resources ?? {}) : old.resources;
    return { ...present, resources, ready: present.ready || (release && isOurs) };
  };
  const [statuses, sidecars] = [spec.containers.map(run), nativeSidecars(spec).map(run)];
  const finished = status.initContainerStatuses?.filter((each) => !known.includes(each)) ?? [];
  const gates = (spec.readinessGates ?? []).map(({ conditionType }) => conditionType);
  let conditions: readonly Condition[] = status.conditions ?? [];
  function set(type: string, holds: boolean): void {
    const next = transition(conditions, { type, status: holds ? "True" : "False" }, now);
    conditions = findCondition(conditions, type)
      ? conditions.map((each) => (each.type === type ? next : each))
      : [...conditions, next];
  }
  for (const type of [
    "PodScheduled",
    "Initialized",
    ...(release ? gates.filter((gate) => !OWN_GATES.includes(gate)) : []),
  ])
    set(type, true);
  set(
    "ContainersReady",
    [...statuses, ...sidecars].every(({ ready }) => ready),
  );
  set(
    "Ready",
    ["ContainersReady", ...gates].every((type) => isTrue(conditions, type)),
  );
  const report = spec.containers.map((container, i) => ({
    name: container.name,
    containerID: statuses[i]?.containerID ?? "",
    hashes: { extractedEnvFromMetadataHash: impliedEnvHash(container, metadata) },
  }));
  const annotations = {
    ...metadata.annotations,
    [ANNOTATION.runtimeContainers]: JSON.stringify({ containers: report }),
  };
  return {
    ...pod,
    metadata: { ...metadata, annotations },
    spec: { ...spec, nodeName: spec.nodeName ?? pinnedNode(spec) ?? "some-node" },
    status: {
      ...status,
      phase: "Running",
      observedGeneration: metadata.generation,
      conditions,
      containerStatuses: statuses,
      ...(sidecars.length > 0 && { initContainerStatuses: [...finished, ...sidecars] }),
    },
  };
}

/** The pod after the controller of the hook that it waits at has done its part. */
export function pastHook(pod: WholePod, { preNormal, inPlaceUpdate, preDelete }: Lifecycle): WholePod {
  const state = stateOf(slimPod(pod));
  const hook: Hook | undefined =
    state === "PreparingNormal" ? preNormal : state === "PreparingDelete" ? preDelete : inPlaceUpdate;
  const { labelsHandler = {}, finalizersHandler = [] } = hook ?? {};
  const adds = state === "PreparingNormal" || state === "Updated";
  const others = Object.entries(pod.metadata.labels ?? {}).filter(([key]) => !Object.hasOwn(labelsHandler, key));
  const finalizers = (pod.metadata.finalizers ?? []).filter((name) => !finalizersHandler.includes(name));
  return {
    ...pod,
    metadata: {
      ...pod.metadata,
      labels: { ...Object.fromEntries(others), ...(adds && labelsHandler) },
      finalizers: [...finalizers, ...(adds ? finalizersHandler : [])],
    },
  };
}

export function isResizing({ spec, status }: WholePod): boolean {
  return spec.containers.some(({ name, resources }) => {
    const running = status?.containerStatuses?.find((each) => each.name === name)?.resources;
    return running !== undefined && !sameComputeResources(resources, running);
  });
}
