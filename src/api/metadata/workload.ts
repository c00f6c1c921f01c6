/** Annotations on workloads and jobs. */
import { parseInt32, scaled } from "#kube/int-or-percent";
import type { JsonObject } from "#kube/json";
import type { ClaimTemplate } from "#kube/objects";
import { ANNOTATION } from "../keys.ts";
import { flag, integer, list, object, open, optional, text } from "../schema.ts";
import { annotation, int32Annotation, jsonAnnotation, timeAnnotation } from "./reader.ts";

export const PRE_DOWNLOAD_TIMEOUT = int32Annotation(ANNOTATION.preDownloadTimeout);

export const PRE_DOWNLOAD_MIN_READY = annotation(
  ANNOTATION.preDownloadMinReady,
  "a whole number or a percentage",
  (text) => parseInt32(text) ?? (scaled(text, 0, "up") === undefined ? undefined : text),
);

/** On a revision. As on the workload, all but a template's name is the server's to judge when a claim is made. */
export const CLAIM_TEMPLATES = jsonAnnotation<readonly ClaimTemplate[]>(
  ANNOTATION.claimTemplates,
  "the claim templates that the revision mounts",
  list("", object("", { metadata: object("", { name: text() }) })),
);

export const PROGRESS_DEADLINE = annotation(
  ANNOTATION.progressDeadline,
  "a whole number of seconds, above 0",
  (text) => {
    const seconds = parseInt32(text) ?? 0;
    return seconds > 0 ? seconds : undefined;
  },
);

export interface MigrationRecord {
  /** The kind that gets the pods. */
  readonly to: string;
  /** The pods of both workloads together. */
  readonly total: number;
  /** This workload's size and template as the migration last saw them, so that another writer's change shows. */
  readonly replicas: number;
  readonly template: string;
  /** The migration has ended, and left this workload with no pods. */
  readonly emptied?: boolean;
}

export const MIGRATION = jsonAnnotation<MigrationRecord>(
  ANNOTATION.migration,
  "a migration between two workloads",
  object("", { to: text(), total: integer(""), replicas: integer(""), template: text(), emptied: optional(flag("")) }),
);

export const SCHEDULED_AT = timeAnnotation(ANNOTATION.scheduledAt);

export const SUBSET_PATCH = jsonAnnotation<JsonObject>(ANNOTATION.subsetPatch, "the subset's patch", open(""));
