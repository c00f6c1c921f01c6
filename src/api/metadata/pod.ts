/** What is recorded on pods. The JSON formats are OpenKruise's. */
import type { JsonObject } from "#kube/json";
import type { Resources, StringMap } from "#kube/objects";
import type { TypeOf } from "../fields.ts";
import { ANNOTATION, LABEL } from "../keys.ts";
import { flag, integer, list, mapOf, object, open, optional, stringMap, text } from "../schema.ts";
import { annotation, int32Annotation, jsonAnnotation, type MetadataField, timeAnnotation } from "./reader.ts";

export interface LastStatus {
  readonly imageID?: string;
  /** Our addition: images of earlier updates that the container may still start before it gets to this one. */
  readonly supersededImages?: readonly string[];
}

/** New values, with null for a key that goes. */
export type EnvMetadata = Partial<Record<"labels" | "annotations", Readonly<Record<string, string | null>>>>;

type ByContainer<T> = Readonly<Record<string, T>>;

export interface UpdateState {
  readonly revision: string;
  readonly updateTimestamp: string;
  /** For each container whose image has been switched, what it ran before. */
  readonly lastContainerStatuses?: ByContainer<LastStatus> | null;
  readonly updateEnvFromMetadata?: true;
  readonly updateResources?: true;
  readonly updateImages?: true;
  readonly nextContainerImages?: StringMap;
  readonly nextContainerRefMetadata?: ByContainer<EnvMetadata>;
  readonly nextContainerResources?: ByContainer<Resources>;
  readonly preCheckBeforeNext?: { readonly containersRequiredReady?: readonly string[] };
  readonly containerBatchesRecord?: readonly { readonly timestamp: string; readonly containers: readonly string[] }[];
}

export interface Grace {
  readonly revision: string;
  readonly containerImages?: StringMap;
  readonly containerRefMetadata?: ByContainer<EnvMetadata>;
  readonly containerResources?: ByContainer<Resources>;
  /** Base64. */
  readonly metaDataPatch?: string;
  readonly updateEnvFromMetadata?: true;
  readonly graceSeconds?: number;
}

const texts = list("", text());
const lastStatuses = optional(mapOf("", object("", { imageID: optional(text()), supersededImages: optional(texts) })));
const envMetadata = optional(mapOf("", object("", { labels: optional(open("")), annotations: optional(open("")) })));
const resources = optional(mapOf("", object("", { limits: optional(open("")), requests: optional(open("")) })));

const STATE = object("", {
  revision: text(),
  updateTimestamp: optional(text()),
  lastContainerStatuses: lastStatuses,
  updateEnvFromMetadata: optional(flag("")),
  updateResources: optional(flag("")),
  updateImages: optional(flag("")),
  nextContainerImages: optional(stringMap("")),
  nextContainerRefMetadata: envMetadata,
  nextContainerResources: resources,
  preCheckBeforeNext: optional(object("", { containersRequiredReady: optional(texts) })),
  containerBatchesRecord: optional(list("", object("", { timestamp: optional(text()), containers: optional(texts) }))),
});

const GRACE = object("", {
  revision: text(),
  containerImages: optional(stringMap("")),
  containerRefMetadata: envMetadata,
  containerResources: resources,
  metaDataPatch: optional(text()),
  updateEnvFromMetadata: optional(flag("")),
  graceSeconds: optional(integer("")),
});

/** Each with the key that early OpenKruise releases wrote as its fallback. */
export const UPDATE_STATE = [ANNOTATION.inPlaceState, ANNOTATION.legacyInPlaceState].map((key) =>
  jsonAnnotation<UpdateState>(key, "an in-place update", STATE),
);
export const UPDATE_GRACE = [ANNOTATION.inPlaceGrace, ANNOTATION.legacyInPlaceGrace].map((key) =>
  jsonAnnotation<Grace>(key, "a pending in-place update", GRACE),
);

interface RefusalRecord {
  readonly revision: string;
  readonly message: string;
  readonly images?: StringMap;
  readonly resources?: ByContainer<Resources>;
  readonly tries?: number;
  readonly retryAt?: string;
}

/** Ours alone. */
export const UPDATE_REFUSED = jsonAnnotation<RefusalRecord>(
  ANNOTATION.updateRefused,
  "a refused in-place update",
  object("", {
    revision: text(),
    message: text(),
    images: optional(stringMap("")),
    resources,
    tries: optional(integer("")),
    retryAt: optional(text()),
  }),
);

const REPORT_ENTRY = object("", {
  name: text(),
  containerID: text(),
  restartCount: optional(integer("")),
  hashes: object("", { plainHash: optional(integer("")), extractedEnvFromMetadataHash: optional(integer("")) }),
});
export type ReportEntry = TypeOf<typeof REPORT_ENTRY>;

export const RUNTIME_REPORT = jsonAnnotation<{ readonly containers?: readonly ReportEntry[] }>(
  ANNOTATION.runtimeContainers,
  "the running containers",
  object("", { containers: optional(list("", REPORT_ENTRY)) }),
);

/** One key for each set or sidecar. Each record is judged by its own reader, so that one bad record loses no other. */
function records(key: string, what: string): MetadataField<JsonObject> {
  const field = jsonAnnotation<JsonObject>(key, what, open(""));
  return { ...field, parse: (written) => (written === "" ? {} : field.parse(written)) };
}

export const SIDECAR_RECORDS = {
  [ANNOTATION.sidecarHash]: records(ANNOTATION.sidecarHash, "each SidecarSet's revision"),
  [ANNOTATION.sidecarHashWithoutImage]: records(ANNOTATION.sidecarHashWithoutImage, "each SidecarSet's revision"),
  [ANNOTATION.sidecarWorking]: records(ANNOTATION.sidecarWorking, "each hot sidecar's working container"),
  [ANNOTATION.sidecarUpdateState]: jsonAnnotation<ByContainer<Pick<UpdateState, "lastContainerStatuses">>>(
    ANNOTATION.sidecarUpdateState,
    "each SidecarSet's update",
    mapOf("", object("", { lastContainerStatuses: lastStatuses })),
  ),
} as const;

/** The annotation that a WorkloadSpread's admission or adoption leaves on a pod. */
export interface SubsetMatch {
  readonly name: string;
  readonly subset: string;
  /** Its key in `creatingPods`, if the pod had no name yet when it was admitted. */
  readonly uid?: string;
}

export const SUBSET_MATCH = jsonAnnotation<SubsetMatch>(
  ANNOTATION.matchedSpread,
  "a WorkloadSpread's name and subset",
  object("", { name: text(), subset: text(), uid: optional(text()) }),
);

export const SPREAD_SURGE = jsonAnnotation<Readonly<Record<string, number>>>(
  ANNOTATION.spreadSurge,
  "a count for each subset",
  mapOf("", integer("")),
);

export const DELETION_COST = int32Annotation(ANNOTATION.deletionCost);
export const MARKED_DELETION_COST = int32Annotation(ANNOTATION.markedDeletionCost);
export const LIFECYCLE_TIME = timeAnnotation(ANNOTATION.lifecycleTimestamp);

export const EARLIER_FAILURES = annotation(ANNOTATION.earlierFailures, "GENERATION/COUNT", (written) => {
  const [, generation, count] = /^(\d+)\/(\d{1,9})$/.exec(written) ?? [];
  return count === undefined ? undefined : { generation: Number(generation), count: Number(count) };
});

const LIFECYCLE_STATES = [
  "PreparingNormal",
  "Normal",
  "PreparingUpdate",
  "Updating",
  "Updated",
  "PreparingDelete",
] as const;
export type LifecycleState = (typeof LIFECYCLE_STATES)[number];

export const LIFECYCLE_STATE: MetadataField<LifecycleState> = {
  side: "labels",
  key: LABEL.lifecycleState,
  expected: `one of ${LIFECYCLE_STATES.join(", ")}`,
  parse: (written) => LIFECYCLE_STATES.find((state) => state === written),
};
