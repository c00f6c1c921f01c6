/** What SidecarSets record on a pod, in OpenKruise's formats. Budgets read it too. */
import { ANNOTATION, SIDECAR_VERSION } from "#api/keys";
import { isList, isObject, type JsonObject, parseJson } from "#kube/json";
import { type DraftMeta, entry } from "#kube/objects";
import { runsSpecImage } from "../in-place/completion.ts";
import type { LastStatus } from "../in-place/state.ts";
import type { Pod } from "./pod.ts";

interface Annotated {
  readonly metadata: DraftMeta;
}

export function injectedSets({ metadata }: Annotated): string[] {
  return metadata.annotations?.[ANNOTATION.sidecarsInjected]?.split(",").filter(Boolean) ?? [];
}

/** An annotation that holds a JSON object with one key for each set or sidecar. Undefined if it is unreadable. */
export function recordsIn({ metadata }: Annotated, annotation: string): JsonObject | undefined {
  const text = metadata.annotations?.[annotation];
  const value = text ? parseJson(text) : {};
  return isObject(value) ? value : undefined;
}

function lastStatusesIn(record: unknown): [string, LastStatus][] {
  const statuses = isObject(record) && isObject(record.lastContainerStatuses) ? record.lastContainerStatuses : {};
  return Object.entries(statuses).map(([name, last]) => {
    const { imageID, supersededImages: images } = isObject(last) ? last : ({} as JsonObject);
    const supersededImages = isList(images) ? images.map(String) : undefined;
    return [name, { imageID: typeof imageID === "string" ? imageID : undefined, supersededImages }];
  });
}

/** What each container that a set has changed ran before. With no name, for all sets. */
export function lastSidecarStatuses(pod: Pod, set?: string): [string, LastStatus][] {
  const records = recordsIn(pod, ANNOTATION.sidecarUpdateState) ?? {};
  return (set === undefined ? Object.values(records) : [entry(records, set)]).flatMap(lastStatusesIn);
}

/** The sidecars that have not started with the image they were given. With no name, those of all sets. */
export function laggingSidecars(pod: Pod, set?: string): string[] {
  return lastSidecarStatuses(pod, set).flatMap(([name, last]) => (runsSpecImage(pod, name, last) ? [] : [name]));
}

/** The version that a twin of a hot sidecar was given. An idle twin has `0` once it has been reset. */
export function twinVersion({ metadata }: Annotated, twin: string): string {
  return metadata.annotations?.[SIDECAR_VERSION.own + twin] ?? "0";
}
