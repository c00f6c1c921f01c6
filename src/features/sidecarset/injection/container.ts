/** The container that a sidecar becomes in one pod. */
import { INJECTED_VARIABLE } from "#api/keys";
import type { Sidecar, Transfer } from "#api/sidecarset/schema";
import { metadataPath, plainContainer } from "#api/sidecarset/settings";
import { compareText } from "#kube/json";
import { type Container, entry, type PodTemplate } from "#kube/objects";

type Variable = NonNullable<Container["env"]>[number];

/** `own`, then each of `more` whose identity has not come up yet. */
export function appendNew<T>(own: readonly T[] | undefined, more: readonly T[], identity: (item: T) => unknown): T[] {
  const seen = new Set(own?.map(identity));
  return [...(own ?? []), ...more.filter((item) => !seen.has(identity(item)) && seen.add(identity(item)))];
}

function variablesOf(container: Container | undefined, names: readonly string[]): Variable[] {
  return names.flatMap((wanted) => container?.env?.findLast(({ name }) => name === wanted) ?? []);
}

function transferred(transfer: Transfer, pod: PodTemplate): Variable[] {
  const { sourceContainerName, sourceContainerNameFrom, envName = "", envNames = [] } = transfer;
  const path = metadataPath(sourceContainerNameFrom?.fieldRef?.fieldPath ?? "");
  const source = path ? entry(pod.metadata?.[path.map], path.key) : sourceContainerName;
  const container = pod.spec.containers.find(({ name }) => name === source);
  return variablesOf(container, [envName, ...envNames].sort(compareText));
}

function isInjected({ env }: Container): boolean {
  return env?.some(({ name, value }) => name === INJECTED_VARIABLE && value === "true") ?? false;
}

function variablesOfMounts(container: Container): Variable[] {
  const uses = container.volumeMounts?.flatMap(({ subPathExpr = "" }) => [...subPathExpr.matchAll(/\$\(([^()]+)\)/g)]);
  return variablesOf(container, uses?.map(([, name = ""]) => name) ?? []);
}

export function containerFor(sidecar: Sidecar, pod: PodTemplate): Container {
  const apps = pod.spec.containers.filter((container) => !isInjected(container));
  const mountsFrom = sidecar.shareVolumePolicy?.type === "enabled" ? apps : [];
  const devicesFrom = sidecar.shareVolumeDevicePolicy?.type === "enabled" ? apps : [];
  const [ownMounts, ownDevices] = [sidecar.volumeMounts ?? [], sidecar.volumeDevices ?? []];
  // A path holds one mount or one device.
  const attached = appendNew<(typeof ownMounts | typeof ownDevices)[number]>(
    [...ownMounts, ...ownDevices],
    [...mountsFrom.flatMap((app) => app.volumeMounts ?? []), ...devicesFrom.flatMap((app) => app.volumeDevices ?? [])],
    (item) => ("mountPath" in item ? item.mountPath : item.devicePath),
  );
  const [mounts, devices] = [
    attached.filter((item) => "mountPath" in item),
    attached.filter((item) => "devicePath" in item),
  ];
  const copied = [
    ...(sidecar.transferEnv ?? []).flatMap((transfer) => transferred(transfer, pod)),
    ...mountsFrom.flatMap(variablesOfMounts),
  ];
  return {
    ...plainContainer(sidecar),
    env: appendNew([...(sidecar.env ?? []), { name: INJECTED_VARIABLE, value: "true" }], copied, ({ name }) => name),
    volumeMounts: mounts.length > 0 ? mounts : undefined,
    volumeDevices: devices.length > 0 ? devices : undefined,
  };
}
