/** Applies a SidecarSet's `patchPodMetadata` to a pod. */
import type { Content } from "#api/sidecarset/defaults";
import { patchesIn } from "#api/sidecarset/validate";
import { mergeJsonText } from "#kube/json-text";
import { entry, type StringMap } from "#kube/objects";

/** A pod cannot take a set's sidecars as it is. The message is for the pod's owner. */
export class Unfit extends Error {}

/** The annotations that the patches change. Throws `Unfit`. */
export function patchedAnnotations(content: Content, present: StringMap | undefined): StringMap {
  const changes = patchesIn(content).flatMap(({ key, value, policy }): [string, string][] => {
    const old = entry(present, key);
    if (policy === "Retain" && old !== undefined) return [];
    const next = policy === "MergePatchJson" && old ? mergeJsonText(old, value) : value;
    if (next === undefined) throw new Unfit(`annotation ${key} cannot be merged: both values must be JSON`);
    return next === old ? [] : [[key, next]];
  });
  return Object.fromEntries(changes);
}
