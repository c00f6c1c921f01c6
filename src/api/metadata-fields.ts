/** Every label and annotation whose text we parse. The others are names, or flags that only `true` turns on. */

import type { DraftMeta } from "#kube/objects";
import { invalid, type Problem } from "#kube/problem";
import * as pod from "./metadata/pod.ts";
import { type MetadataField, textOf } from "./metadata/reader.ts";
import * as workload from "./metadata/workload.ts";
import { SAVED_PROBES } from "./probes/liveness.ts";
import { COPY_FROM, DISTRIBUTED_KEYS } from "./resource-distribution/keys.ts";
import { HOLD_RECORD } from "./rollout/hold.ts";
import { BLUE_GREEN_STRATEGY, CONTROL_INFO, SAVED_STRATEGY, WORKLOAD_REF } from "./rollout/records.ts";
import { COPY, ORIGINAL, OVERLAYS } from "./rollout/routing-records.ts";

/** On other kinds some of these keys hold other things: a SidecarSet has its bare hash. */
const ON_PODS: readonly MetadataField[] = [
  ...pod.UPDATE_STATE,
  ...pod.UPDATE_GRACE,
  ...Object.values(pod.SIDECAR_RECORDS),
  pod.UPDATE_REFUSED,
  pod.RUNTIME_REPORT,
  SAVED_PROBES,
  pod.SUBSET_MATCH,
  pod.SPREAD_SURGE,
  pod.DELETION_COST,
  pod.MARKED_DELETION_COST,
  pod.EARLIER_FAILURES,
  pod.LIFECYCLE_STATE,
  pod.LIFECYCLE_TIME,
];

const ON_OTHERS: readonly MetadataField[] = [
  ...Object.values(workload),
  HOLD_RECORD,
  SAVED_STRATEGY,
  BLUE_GREEN_STRATEGY,
  CONTROL_INFO,
  WORKLOAD_REF,
  OVERLAYS,
  ORIGINAL,
  COPY,
  COPY_FROM,
  DISTRIBUTED_KEYS,
];

export const METADATA_FIELDS = [...ON_PODS, ...ON_OTHERS];

/** The fields that cannot be read, leaving out those that `before` had in the same words. An empty one is as good as none. */
export function malformedIn(kind: string, metadata: DraftMeta, before?: DraftMeta): Problem[] {
  return (kind === "Pod" ? ON_PODS : ON_OTHERS).flatMap((field) => {
    if (field.onlyBeside && !metadata.labels?.[field.onlyBeside]) return [];
    const text = textOf(field, metadata);
    if (!text || (before && text === textOf(field, before)) || field.parse(text) !== undefined) return [];
    return [invalid(`metadata.${field.side}[${field.key}]`, text, `must be ${field.expected}`)];
  });
}
