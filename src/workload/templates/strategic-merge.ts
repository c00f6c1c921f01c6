/** Kubernetes' strategic merge patch, for pods and pod templates. */
import { isList, isObject, type JsonObject } from "#kube/json";
import { entry } from "#kube/objects";

const BY_NAME =
  "containers initContainers ephemeralContainers env volumes imagePullSecrets schedulingGates resourceClaims";
/** The lists that are merged, with the field that identifies an item. Any other list is replaced. */
const MERGE_KEYS: Readonly<Record<string, string>> = {
  ...Object.fromEntries(BY_NAME.split(" ").map((list) => [list, "name"])),
  volumeMounts: "mountPath",
  volumeDevices: "devicePath",
  ports: "containerPort",
  hostAliases: "ip",
  topologySpreadConstraints: "topologyKey",
  ownerReferences: "uid",
  conditions: "type",
};

/** The patch cannot be applied. */
export class BadPatch extends Error {
  constructor(path: string, why: string) {
    super(`${path || "the patch"} ${why}`);
  }
}

function listAt(object: JsonObject, key: string): readonly unknown[] | undefined {
  const value = entry(object, key);
  return isList(value) ? value : undefined;
}

/** Items that the patch names come in its order. One that it leaves alone stays ahead only of those it was ahead of. */
function interleave<T>(
  items: readonly T[],
  before: readonly unknown[],
  named: readonly unknown[],
  id: (item: T) => unknown,
): T[] {
  const rest = items.filter((item) => !named.includes(id(item)));
  const ordered = items
    .filter((item) => named.includes(id(item)))
    .sort((a, b) => named.indexOf(id(a)) - named.indexOf(id(b)));
  const merged = ordered.flatMap((item) => {
    const at = before.indexOf(id(item));
    const behind = rest.findIndex((other) => before.indexOf(id(other)) > at);
    return [...rest.splice(0, behind < 0 ? rest.length : behind), item];
  });
  return [...merged, ...rest];
}

function mergeList(
  old: readonly unknown[],
  patch: readonly unknown[],
  key: string,
  path: string,
  order = patch,
): unknown[] {
  const id = (item: unknown): unknown => (isObject(item) ? item[key] : undefined);
  const isReplace = (item: unknown): boolean => isObject(item) && item.$patch === "replace" && id(item) === undefined;
  let items = patch.some(isReplace) ? [] : [...old];
  for (const [i, item] of patch.entries()) {
    if (isReplace(item)) continue;
    if (!isObject(item) || id(item) === undefined) throw new BadPatch(`${path}[${i}]`, `needs a ${key}`);
    const at = items.findIndex((each) => id(each) === id(item));
    if (item.$patch === "delete") items = items.filter((each) => id(each) !== id(item));
    else items.splice(at < 0 ? items.length : at, 1, mergeObject(items[at], item, `${path}[${i}]`));
  }
  return interleave(items, old.map(id), order.map(id), id);
}

function mergeObject(target: unknown, patch: JsonObject, path: string): JsonObject {
  const { $patch: directive } = patch;
  if (directive === "delete") return {};
  if (directive !== undefined && directive !== "replace" && directive !== "merge")
    throw new BadPatch(path, `has an unknown $patch: ${JSON.stringify(directive)}`);
  const retained = listAt(patch, "$retainKeys");
  const base = isObject(target) && directive !== "replace" ? target : {};
  const merged = new Map(Object.entries(base).filter(([key]) => retained?.includes(key) ?? true));
  for (const [key, value] of Object.entries(patch)) {
    const [, pruned] = /^\$deleteFromPrimitiveList\/(.*)$/.exec(key) ?? [];
    const old = merged.get(pruned ?? key);
    const oldItems = isList(old) ? old : [];
    const [mergeKey, inner] = [entry(MERGE_KEYS, key), path ? `${path}.${key}` : key];
    if (pruned && isList(value))
      merged.set(
        pruned,
        oldItems.filter((item) => !value.includes(item)),
      );
    else if (key.startsWith("$")) continue;
    else if (value === null) merged.delete(key);
    else if (isObject(value) && !isList(old)) merged.set(key, mergeObject(old, value, inner));
    else if (isObject(old) || (isList(old) && !isList(value)))
      throw new BadPatch(inner, `must be ${isList(old) ? "a list" : "an object"}`);
    else if (isList(value) && mergeKey)
      merged.set(key, mergeList(oldItems, value, mergeKey, inner, listAt(patch, `$setElementOrder/${key}`)));
    else if (isList(value) && key === "finalizers")
      merged.set(
        key,
        interleave([...new Set([...oldItems, ...value])], oldItems, value, (item) => item),
      );
    else merged.set(key, value);
  }
  return Object.fromEntries(merged);
}

/** Throws `BadPatch`. Whether the result is a valid pod is for the server to say. */
export function strategicMerge<T extends object>(target: T, patch: unknown): T {
  if (patch === undefined || patch === null) return target;
  if (!isObject(patch)) throw new BadPatch("", "must be an object");
  return mergeObject(target, patch, "") as T;
}
