/** The hash annotations of a pod: for each set, which sidecars the pod has. */
import type { SIDECAR_RECORDS } from "#api/metadata/pod";
import { isNative } from "#api/sidecarset/settings";
import { compareText, isObject, type JsonObject } from "#kube/json";
import { type DraftMeta, entry, timestamp } from "#kube/objects";
import { recordsIn } from "#workload/pod/sidecars";
import { HASH_KEYS, type SidecarRevision } from "./history.ts";

interface Annotated {
  readonly metadata: DraftMeta;
}

/** Early OpenKruise releases wrote the bare hash. */
function expanded(record: unknown): JsonObject {
  return isObject(record) ? record : { hash: record };
}

export function hashRecord(
  pod: Annotated,
  annotation: keyof typeof SIDECAR_RECORDS,
  set: string,
): { hash?: string; revision?: string } {
  const { hash, controllerRevision } = expanded(entry(recordsIn(pod, annotation), set));
  const text = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);
  return { hash: text(hash), revision: text(controllerRevision) };
}

/** The annotation's text with one key changed, or removed if the value is undefined. */
export function withRecord(records: JsonObject | undefined, key: string, value: unknown): string {
  const entries = Object.entries({ ...records, [key]: value }).sort(([a], [b]) => compareText(a, b));
  return JSON.stringify(Object.fromEntries(entries));
}

/** The annotations that must change for the pod to say that it has this revision. */
export function hashAnnotations(
  pod: Annotated,
  set: string,
  revision: SidecarRevision,
  now: number,
): Record<string, string> {
  const { containers = [], initContainers = [] } = revision.content;
  const sidecarList = [...containers, ...initContainers.filter(isNative)].map(({ name }) => name).sort(compareText);
  const annotations: Record<string, string> = {};
  for (const which of ["full", "withoutImage"] as const) {
    const [key, hash] = [HASH_KEYS[which], revision.hashes[which]];
    const controllerRevision = which === "full" ? revision.name : undefined;
    const old = hashRecord(pod, key, set);
    if (old.hash === hash && old.revision === controllerRevision) continue;
    const others = Object.entries(recordsIn(pod, key) ?? {}).map(([name, each]) => [name, expanded(each)] as const);
    const record = { updateTimestamp: timestamp(now), hash, sidecarSetName: set, sidecarList, controllerRevision };
    annotations[key] = withRecord(Object.fromEntries(others), set, record);
  }
  return annotations;
}
