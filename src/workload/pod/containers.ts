/** The containers that run for as long as their pod does: native sidecars, and the regular ones. */
import type { Container, ContainerStatus, WholePod } from "#kube/objects";

type InitContainer = Pick<Container, "restartPolicy">;

export function nativeSidecars<T extends InitContainer>(spec: { readonly initContainers?: readonly T[] }): T[] {
  return spec.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always") ?? [];
}

export function lastingContainers<Regular, Init extends InitContainer>(spec: {
  readonly containers: readonly Regular[];
  readonly initContainers?: readonly Init[];
}): readonly (Regular | Init)[] {
  return spec.initContainers ? [...spec.containers, ...nativeSidecars(spec)] : spec.containers;
}

export function nativeSidecarStatuses({ spec, status }: WholePod): ContainerStatus[] {
  const names = nativeSidecars(spec).map(({ name }) => name);
  return status?.initContainerStatuses?.filter(({ name }) => names.includes(name)) ?? [];
}

export function lastingStatuses(pod: WholePod): ContainerStatus[] {
  return [...(pod.status?.containerStatuses ?? []), ...nativeSidecarStatuses(pod)];
}
