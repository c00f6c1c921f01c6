/** What SidecarSets record on a pod, in OpenKruise's formats. Budgets read it too. */

import { ANNOTATION, SIDECAR_VERSION } from "#api/keys";
import { SIDECAR_RECORDS } from "#api/metadata/pod";
import { read } from "#api/metadata/reader";
import { type JsonObject } from "#kube/json";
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
export function recordsIn({ metadata }: Annotated, annotation: keyof typeof SIDECAR_RECORDS): JsonObject | undefined {
  return metadata.annotations?.[annotation] ? read<JsonObject>(SIDECAR_RECORDS[annotation], metadata) : {};
}

/** What each container that a set has changed ran before. With no name, for all sets. */
export function lastSidecarStatuses({ metadata }: Pod, set?: string): [string, LastStatus][] {
  const records = read(SIDECAR_RECORDS[ANNOTATION.sidecarUpdateState], metadata) ?? {};
  const chosen = set === undefined ? Object.values(records) : [entry(records, set)];
  return chosen.flatMap((record) => Object.entries(record?.lastContainerStatuses ?? {}));
}

/** The sidecars that have not started with the image they were given. With no name, those of all sets. */
export function laggingSidecars(pod: Pod, set?: string): string[] {
  return lastSidecarStatuses(pod, set).flatMap(([name, last]) => (runsSpecImage(pod, name, last) ? [] : [name]));
}

/** The version that a twin of a hot sidecar was given. An idle twin has `0` once it has been reset. */
export function twinVersion({ metadata }: Annotated, twin: string): string {
  return metadata.annotations?.[SIDECAR_VERSION.own + twin] ?? "0";
}
