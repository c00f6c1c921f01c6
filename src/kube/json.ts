export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function isList(value: unknown): value is readonly unknown[] {
  return Array.isArray(value);
}

/** Equality of JSON values: key order is irrelevant, and an undefined property is an absent one. */
export function jsonEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (isList(a)) return isList(b) && a.length === b.length && a.every((item, i) => jsonEqual(item, b[i]));
  if (!isObject(a) || !isObject(b)) return false;
  for (const key in a) if (!jsonEqual(a[key], Object.hasOwn(b, key) ? b[key] : undefined)) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

/** True if `whole` has everything in `part`. Lists must have the same length. */
export function jsonContains(whole: unknown, part: unknown): boolean {
  if (isList(part))
    return isList(whole) && whole.length === part.length && part.every((p, i) => jsonContains(whole[i], p));
  if (!isObject(part)) return part === undefined || whole === part;
  return isObject(whole) && Object.keys(part).every((key) => jsonContains(whole[key], part[key]));
}

/** The paths at which two values differ, such as `containers[0].env`. */
export function differences(a: unknown, b: unknown, path: string): string[] {
  if (jsonEqual(a, b)) return [];
  if (isList(a) && isList(b) && a.length === b.length)
    return a.flatMap((item, i) => differences(item, b[i], `${path}[${i}]`));
  if (!isObject(a) || !isObject(b)) return [path];
  return Object.keys({ ...a, ...b }).flatMap((key) => differences(a[key], b[key], `${path}.${key}`));
}

export function firstDifference(a: unknown, b: unknown, path: string): string | undefined {
  return differences(a, b, path)[0];
}

/** A deep copy without undefined properties. */
export function jsonCopy<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
}

/** Undefined for text that is not JSON. */
export function parseJson(text: string | undefined): unknown {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}

const DEEPEST_USER_JSON = 100;

/** For JSON inside a string that others can write. It also refuses nesting that would overflow the stack later. */
export function parseUserJson(text: string | undefined): unknown {
  const mayBeDeep = text !== undefined && text.length > 2 * DEEPEST_USER_JSON;
  return mayBeDeep && nestsDeeperThan(Buffer.from(text), DEEPEST_USER_JSON) ? undefined : parseJson(text);
}

/** Compares by UTF-16 code unit, so the order is the same in every locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** Compact JSON with the escapes that Go's encoder adds, for bytes that are hashed. */
export function goJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /[<>&\u2028\u2029]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** `goJson` with keys sorted at every depth. */
export function sortedJson(value: unknown): string {
  if (isList(value)) return `[${value.map(sortedJson).join(",")}]`;
  if (!isObject(value)) return goJson(value ?? null);
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  return `{${keys
    .sort(compareText)
    .map((key) => `${goJson(key)}:${sortedJson(value[key])}`)
    .join(",")}}`;
}

/** The object without its undefined properties, or undefined when nothing is left. */
export function compact<T extends object>(value: T): T | undefined {
  const kept = Object.entries(value).filter(([, item]) => item !== undefined);
  return kept.length > 0 ? (Object.fromEntries(kept) as T) : undefined;
}

/** Whether JSON text nests deeper than `limit`. It runs before parsing, so that nothing recursive meets such input. */
export function nestsDeeperThan(text: Uint8Array, limit: number): boolean {
  let depth = 0;
  for (let i = 0; i < text.length; i++) {
    const byte = text[i];
    if (byte === 0x22) {
      for (i++; i < text.length && text[i] !== 0x22; i++) if (text[i] === 0x5c) i++;
    } else if (byte === 0x5b || byte === 0x7b) {
      if (++depth > limit) return true;
    } else if (byte === 0x5d || byte === 0x7d) depth--;
  }
  return false;
}
