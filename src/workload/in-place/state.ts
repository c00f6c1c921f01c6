/** The two annotations that record an in-place update on its pod. Their formats are OpenKruise's. */
import { ANNOTATION } from "#api/keys";
import { type Grace, UPDATE_GRACE, UPDATE_STATE, type UpdateState } from "#api/metadata/pod";
import { type MetadataField, read, textOf } from "#api/metadata/reader";
import { isObject, parseUserJson } from "#kube/json";
import type { Pod } from "../pod/pod.ts";
import type { InPlaceChanges } from "./verdict.ts";

export type { Grace, LastStatus, UpdateState } from "#api/metadata/pod";

function firstOf<T>(fields: readonly MetadataField<T>[], { metadata }: Pod): T | "unreadable" | undefined {
  const field = fields.find((each) => textOf(each, metadata) !== undefined);
  return field && (read(field, metadata) ?? "unreadable");
}

export function readState(pod: Pod): UpdateState | "unreadable" | undefined {
  return firstOf(UPDATE_STATE, pod);
}

export function readGrace(pod: Pod): Grace | "unreadable" | undefined {
  return firstOf(UPDATE_GRACE, pod);
}

/** The part of a patch that stores the state and, if given, the grace. It removes whatever they supersede. */
export function record(pod: Pod, state: UpdateState | undefined, grace?: Grace): object {
  const superseded = [
    ANNOTATION.inPlaceGrace,
    ANNOTATION.legacyInPlaceGrace,
    ...(state ? [ANNOTATION.legacyInPlaceState] : []),
  ];
  const annotations = {
    ...Object.fromEntries(
      superseded.filter((key) => pod.metadata.annotations?.[key] !== undefined).map((key) => [key, null]),
    ),
    ...(state && { [ANNOTATION.inPlaceState]: JSON.stringify(state) }),
    ...(grace && { [ANNOTATION.inPlaceGrace]: JSON.stringify(grace) }),
  };
  return { metadata: { annotations } };
}

export function graceFor(revision: string, changes: InPlaceChanges, graceSeconds: number): Grace {
  return {
    revision,
    containerImages: changes.images,
    containerRefMetadata: changes.envMetadata,
    containerResources: changes.resources,
    metaDataPatch: changes.metadataPatch && Buffer.from(JSON.stringify(changes.metadataPatch)).toString("base64"),
    updateEnvFromMetadata: changes.envMetadata && true,
    graceSeconds,
  };
}

export function changesInGrace(grace: Grace): InPlaceChanges {
  const patch = grace.metaDataPatch ? parseUserJson(Buffer.from(grace.metaDataPatch, "base64").toString()) : undefined;
  // The patch is sent with our authority, so nothing but labels, annotations and finalizers is taken from it.
  const allowed = Object.entries(isObject(patch) && isObject(patch.metadata) ? patch.metadata : {}).filter(([key]) =>
    /^(labels|annotations|(\$\w+\/)?finalizers)$/.test(key),
  );
  return {
    images: grace.containerImages,
    resources: grace.containerResources,
    envMetadata: grace.containerRefMetadata,
    metadataPatch: allowed.length > 0 ? { metadata: Object.fromEntries(allowed) } : undefined,
  };
}

export function laterChanges(state: UpdateState): InPlaceChanges {
  return {
    images: state.nextContainerImages,
    resources: state.nextContainerResources,
    envMetadata: state.nextContainerRefMetadata,
  };
}

/** The containers that the changes touch, sorted. */
export function containersOf({ images, resources, envMetadata }: InPlaceChanges): string[] {
  return Object.keys({ ...images, ...resources, ...envMetadata }).sort();
}
