/** The two annotations that record an in-place update on its pod. Their formats are OpenKruise's. */
import { ANNOTATION } from "#api/keys";
import { flag, integer, list, object, open, optional, stringMap, text } from "#api/schema";
import { shapeProblems } from "#api/schema-check";
import { isObject, parseJson } from "#kube/json";
import type { Pod } from "../pod/pod.ts";
import type { InPlaceChanges } from "./verdict.ts";

export interface LastStatus {
  readonly imageID?: string;
  /** Our addition: images of earlier updates that the container may still start before it gets to this one. */
  readonly supersededImages?: readonly string[];
}

export interface UpdateState {
  readonly revision: string;
  readonly updateTimestamp: string;
  /** For each container whose image has been switched, what it ran before. */
  readonly lastContainerStatuses: Readonly<Record<string, LastStatus>> | null;
  readonly updateEnvFromMetadata?: true;
  readonly updateResources?: true;
  readonly updateImages?: true;
  readonly nextContainerImages?: InPlaceChanges["images"];
  readonly nextContainerRefMetadata?: InPlaceChanges["envMetadata"];
  readonly nextContainerResources?: InPlaceChanges["resources"];
  readonly preCheckBeforeNext?: { readonly containersRequiredReady?: readonly string[] };
  readonly containerBatchesRecord?: readonly { readonly timestamp: string; readonly containers: readonly string[] }[];
}

export interface Grace {
  readonly revision: string;
  readonly containerImages?: InPlaceChanges["images"];
  readonly containerRefMetadata?: InPlaceChanges["envMetadata"];
  readonly containerResources?: InPlaceChanges["resources"];
  /** Base64. */
  readonly metaDataPatch?: string;
  readonly updateEnvFromMetadata?: true;
  readonly graceSeconds?: number;
}

const objectMap = optional({ ...open(""), additionalProperties: { type: "object" } });

const STATE_SHAPE = object("", {
  revision: text(),
  updateTimestamp: optional(text()),
  lastContainerStatuses: objectMap,
  updateResources: optional(flag("")),
  nextContainerImages: optional(stringMap("")),
  nextContainerRefMetadata: objectMap,
  nextContainerResources: objectMap,
  preCheckBeforeNext: optional(object("", { containersRequiredReady: optional(list("", text())) })),
  containerBatchesRecord: optional(list("", open(""))),
});

const GRACE_SHAPE = object("", {
  revision: text(),
  containerImages: optional(stringMap("")),
  containerRefMetadata: objectMap,
  containerResources: objectMap,
  metaDataPatch: optional(text()),
  graceSeconds: optional(integer("")),
});

/** Anyone who can annotate a pod can break these, so they are checked before they are trusted. */
function read<T>(written: string | undefined, shape: object): T | "unreadable" | undefined {
  if (written === undefined) return undefined;
  const value = parseJson(written);
  if (!isObject(value)) return "unreadable";
  const present = Object.fromEntries(Object.entries(value).filter(([, item]) => item !== null));
  return shapeProblems(shape, present, "").length === 0 ? (value as T) : "unreadable";
}

export function readState({ metadata: { annotations } }: Pod): UpdateState | "unreadable" | undefined {
  return read(annotations?.[ANNOTATION.inPlaceState] ?? annotations?.[ANNOTATION.legacyInPlaceState], STATE_SHAPE);
}

export function readGrace({ metadata: { annotations } }: Pod): Grace | "unreadable" | undefined {
  return read(annotations?.[ANNOTATION.inPlaceGrace] ?? annotations?.[ANNOTATION.legacyInPlaceGrace], GRACE_SHAPE);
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
  const patch = grace.metaDataPatch ? parseJson(Buffer.from(grace.metaDataPatch, "base64").toString()) : undefined;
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
