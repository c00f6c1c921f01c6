import { isList, isObject, type JsonObject, jsonEqual } from "./json.ts";
import { entry } from "./objects.ts";

export const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  strategic: "application/strategic-merge-patch+json",
  json: "application/json-patch+json",
  apply: "application/apply-patch+yaml",
} as const;

export type PatchType = keyof typeof PATCH_TYPES;

/** The merge patch (RFC 7386) that turns `before` into `after`, or undefined if they are equal. */
export function mergeDiff(before: object | undefined, after: object | undefined): JsonObject | undefined {
  const from: JsonObject = { ...before };
  const to: JsonObject = { ...after };
  const changes = Object.keys({ ...from, ...to }).flatMap((key): [string, unknown][] => {
    const [old, next] = [entry(from, key), entry(to, key)];
    if (jsonEqual(old ?? null, next ?? null)) return [];
    return [[key, isObject(old) && isObject(next) ? (mergeDiff(old, next) ?? {}) : (next ?? null)]];
  });
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

/** Applies a merge patch, leaving the target alone. */
export function mergePatch<T>(target: T, patch: unknown): T {
  if (!isObject(patch)) return patch as T;
  const merged = new Map(Object.entries(isObject(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else merged.set(key, mergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged) as T;
}

/** One patch with the effect of several. Objects merge, lists are joined, and otherwise the later value wins. */
export function combinePatches(...patches: readonly (object | undefined)[]): JsonObject {
  const combined: JsonObject = {};
  for (const [key, value] of patches.flatMap((patch): [string, unknown][] => Object.entries(patch ?? {}))) {
    const old = entry(combined, key);
    if (value === undefined || key === "__proto__") continue;
    if (Array.isArray(old) && Array.isArray(value)) combined[key] = [...(old as unknown[]), ...(value as unknown[])];
    else combined[key] = isObject(old) && isObject(value) ? combinePatches(old, value) : value;
  }
  return combined;
}

/** One `add` for each new item, or undefined if more was done to the list than inserting. */
function insertions(before: readonly unknown[], after: readonly unknown[], path: string): object[] | undefined {
  let kept = 0;
  const added = after.flatMap((value, i) => {
    if (kept === before.length || !jsonEqual(before[kept], value)) return [{ op: "add", path: `${path}/${i}`, value }];
    kept++;
    return [];
  });
  return kept === before.length ? added : undefined;
}

/** The JSON patch (RFC 6902) that turns `before` into `after`. The server pays for each operation, so there are few. */
export function jsonDiff(before: unknown, after: unknown, path = ""): readonly object[] {
  if (before === after) return [];
  if (before === undefined) return [{ op: "add", path, value: after }];
  if (after === undefined) return [{ op: "remove", path }];
  if (isObject(before) && isObject(after)) {
    return Object.keys({ ...before, ...after }).flatMap((key) =>
      jsonDiff(entry(before, key), entry(after, key), `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`),
    );
  }
  const replacement = [{ op: "replace", path, value: after }];
  if (!isList(before) || !isList(after)) return replacement;
  if (before.length !== after.length) return insertions(before, after, path) ?? replacement;
  return after.flatMap((item, i) => jsonDiff(before[i], item, `${path}/${i}`));
}
