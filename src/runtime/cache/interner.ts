const GENERATION_SIZE = 20_000;

/**
 * Returns one shared copy of equal JSON values. It remembers two generations and forgets what neither has used, so
 * its own size is bounded however many distinct values pass through.
 */
export function interner(): <T>(value: T) => T {
  let young = new Map<string, unknown>();
  let old = young;
  return <T>(value: T): T => {
    if (value === undefined) return value;
    const key = JSON.stringify(value);
    const known = young.get(key);
    if (known !== undefined) return known as T;
    if (young.size >= GENERATION_SIZE) [old, young] = [young, new Map<string, unknown>()];
    const shared = (old.get(key) ?? value) as T;
    young.set(key, shared);
    return shared;
  };
}
