/** Applies an update's changes to the pod, one launch priority at a time. */

import { compact } from "#kube/json";
import { entry, timestamp } from "#kube/objects";
import { combinePatches } from "#kube/patch";
import type { Patch } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { lastingContainers, nativeSidecars } from "../pod/containers.ts";
import { containerStatus, type Pod, patchPod } from "../pod/pod.ts";
import { containersOf, type LastStatus, record, type UpdateState } from "./state.ts";
import type { InPlaceChanges } from "./verdict.ts";

export type UpdateContext = Pick<Context, "now" | "server"> & Partial<Pick<Context, "gates">>;

function metadataKeys({ envMetadata }: InPlaceChanges, container: string): string[] {
  const { labels = {}, annotations = {} } = entry(envMetadata, container) ?? {};
  return [
    ...Object.keys(labels).map((key) => `label ${key}`),
    ...Object.keys(annotations).map((key) => `annotation ${key}`),
  ];
}

/** The next containers to update: the highest launch priority left, those with none, and any that share a changed key. */
function nextBatch(pod: Pod, changes: InPlaceChanges): Set<string> {
  const names = containersOf(changes);
  const priorityOf = (name: string): number | undefined =>
    pod.spec.containers.find((c) => c.name === name)?.launchPriority;
  const highest = Math.max(...names.flatMap((name) => priorityOf(name) ?? []));
  const batch = new Set(names.filter((name) => (priorityOf(name) ?? highest) === highest));
  // A set's iteration also visits what is added during it.
  for (const member of batch) {
    const keys = metadataKeys(changes, member);
    for (const name of names) if (metadataKeys(changes, name).some((key) => keys.includes(key))) batch.add(name);
  }
  return batch;
}

function select(changes: InPlaceChanges, wanted: (container: string) => boolean): InPlaceChanges {
  const pick = <T>(map: Readonly<Record<string, T>> | undefined): Record<string, T> | undefined =>
    compact(Object.fromEntries(Object.entries(map ?? {}).filter(([name]) => wanted(name))));
  return { images: pick(changes.images), resources: pick(changes.resources), envMetadata: pick(changes.envMetadata) };
}

/** What the containers that get `images` run now. `unreached` has their entries from earlier, unfinished updates. */
export function statusesBefore(
  pod: Pod,
  unreached: UpdateState["lastContainerStatuses"],
  images: InPlaceChanges["images"],
): UpdateState["lastContainerStatuses"] {
  const switched = lastingContainers(pod.spec).flatMap(({ name, image = "" }): [string, LastStatus][] => {
    const status = containerStatus(pod, name);
    if (!status || entry(images, name) === undefined) return [];
    const earlier = entry(unreached ?? undefined, name);
    return [
      [
        name,
        {
          imageID: status.imageID,
          supersededImages: earlier && [...(earlier.supersededImages ?? []), image].slice(-5),
        },
      ],
    ];
  });
  return compact({ ...unreached, ...Object.fromEntries(switched) }) ?? null;
}

export function containersPatch(pod: Pod, { images, resources }: InPlaceChanges): object | undefined {
  const changed = containersOf({ images, resources }).map((name) => ({
    name,
    image: entry(images, name),
    resources: entry(resources, name),
  }));
  const sidecars = nativeSidecars(pod.spec).map(({ name }) => name);
  const listed = (native: boolean): object[] | undefined => {
    const items = changed.filter(({ name }) => sidecars.includes(name) === native);
    return items.length > 0 ? items : undefined;
  };
  const spec = compact({ containers: listed(false), initContainers: listed(true) });
  return spec && { spec };
}

/** The writes for the next batch of `changes`. `extra` is a further part of the first one. */
export function applyBatch(
  pod: Pod,
  state: UpdateState,
  changes: InPlaceChanges,
  moment: UpdateContext,
  extra?: object,
): Patch[] {
  const members = nextBatch(pod, changes);
  const [batch, later] = [select(changes, (name) => members.has(name)), select(changes, (name) => !members.has(name))];
  const containers = [...members].sort();
  const next: UpdateState = {
    ...state,
    lastContainerStatuses: statusesBefore(pod, state.lastContainerStatuses, batch.images),
    nextContainerImages: later.images,
    nextContainerRefMetadata: later.envMetadata,
    nextContainerResources: later.resources,
    preCheckBeforeNext: containersOf(later).length > 0 ? { containersRequiredReady: containers } : undefined,
    containerBatchesRecord: [...(state.containerBatchesRecord ?? []), { timestamp: timestamp(moment.now), containers }],
  };
  const envMetadata = Object.values(batch.envMetadata ?? {}).map(({ labels, annotations }) => ({
    metadata: { labels, annotations },
  }));
  if (!batch.resources || !moment.server.podResize) {
    const metadata = combinePatches(changes.metadataPatch, ...envMetadata, extra);
    return [patchPod(pod, combinePatches(metadata, containersPatch(pod, batch), record(pod, next)), "version")];
  }
  // The resize subresource cannot carry the state, so the state lists the whole batch as pending until it has been
  // sent. The resize goes first: if it is refused, no container has changed.
  const pending: UpdateState = {
    ...state,
    nextContainerImages: changes.images,
    nextContainerRefMetadata: changes.envMetadata,
    nextContainerResources: changes.resources,
  };
  return [
    patchPod(pod, combinePatches(changes.metadataPatch, extra, record(pod, pending)), "version"),
    patchPod(pod, combinePatches(containersPatch(pod, { resources: batch.resources })), "uid", "resize"),
    patchPod(
      pod,
      combinePatches(...envMetadata, containersPatch(pod, { images: batch.images }), record(pod, next)),
      "uid",
    ),
  ];
}
