import jsonPatch from "fast-json-patch";
import { isObject } from "#kube/json";
import { PATCH_TYPES } from "#kube/patch";

/** The lists that a strategic merge patch merges, by the key that identifies an item. */
const MERGE_KEYS = {
  containers: "name",
  initContainers: "name",
  ephemeralContainers: "name",
  env: "name",
  volumes: "name",
  webhooks: "name",
  conditions: "type",
  ownerReferences: "uid",
};

function mergeList(old, items, key) {
  const result = [...old];
  for (const item of items) {
    const at = result.findIndex((each) => each[key] === item[key]);
    if (item.$patch === "delete") result.splice(at, at < 0 ? 0 : 1);
    else if (at < 0) result.push(merge({}, item, true));
    else result[at] = merge(result[at], item, true);
  }
  return result;
}

function merge(target, patch, strategic) {
  if (!isObject(patch)) return patch;
  const result = isObject(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    const pruned = strategic && /^\$deleteFromPrimitiveList\/(.*)/.exec(key)?.[1];
    if (pruned) result[pruned] = result[pruned]?.filter((item) => !value.includes(item));
    else if (value === null) delete result[key];
    else if (strategic && key === "finalizers") result[key] = [...new Set([...(result[key] ?? []), ...value])];
    else if (strategic && Array.isArray(value) && Object.hasOwn(MERGE_KEYS, key))
      result[key] = mergeList(result[key] ?? [], value, MERGE_KEYS[key]);
    else result[key] = merge(result[key], value, strategic);
  }
  return result;
}

/** The patched object. The original is left alone. */
export function applyPatch(object, patch, contentType) {
  if (contentType === PATCH_TYPES.json) return jsonPatch.applyPatch(object, patch, true, false).newDocument;
  return merge(object, patch, contentType === PATCH_TYPES.strategic);
}
