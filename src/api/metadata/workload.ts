/** Annotations on workloads and jobs. */
import { parseInt32, scaled } from "#kube/int-or-percent";
import type { JsonObject } from "#kube/json";
import { ANNOTATION } from "../keys.ts";
import { open } from "../schema.ts";
import { annotation, int32Annotation, jsonAnnotation, timeAnnotation } from "./reader.ts";

export const PRE_DOWNLOAD_TIMEOUT = int32Annotation(ANNOTATION.preDownloadTimeout);

export const PRE_DOWNLOAD_MIN_READY = annotation(
  ANNOTATION.preDownloadMinReady,
  "a whole number or a percentage",
  (text) => parseInt32(text) ?? (scaled(text, 0, "up") === undefined ? undefined : text),
);

export const SCHEDULED_AT = timeAnnotation(ANNOTATION.scheduledAt);

export const SUBSET_PATCH = jsonAnnotation<JsonObject>(ANNOTATION.subsetPatch, "the subset's patch", open(""));
