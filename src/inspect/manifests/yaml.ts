/** YAML and JSON as kubectl reads them, with the position of every field. */
import { isAlias, isMap, isScalar, isSeq, LineCounter, type Node, type Pair, type Scalar, type YAMLMap } from "yaml";
import { isList, isObject } from "#kube/json";
import { DEEPEST, MOST_DOCUMENTS, MOST_VALUES, MOST_VALUES_IN_FILE, type Position, TOO, Unreadable } from "./limits.ts";
import { composed } from "./syntax.ts";

export interface Parsed {
  readonly value: unknown;
  /** Of the field with this path, or of the nearest one around it that is written. */
  locate(this: void, path: string): Position;
  /** Keys that are given twice. The last counts. */
  readonly repeats: readonly (Position & { readonly key: string })[];
}

/** kubectl's parser follows YAML 1.1, except that it has no times and no numbers in base 60. */
function plainValue(text: string): unknown {
  if (/^(~|null|Null|NULL|)$/.test(text)) return null;
  if (/^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE)$/.test(text)) return true;
  if (/^(n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/.test(text)) return false;
  if (!/^[-+.\d]/.test(text)) return text;
  const [, sign, digits = ""] = /^([-+]?)(.*)$/s.exec(text.replaceAll("_", "")) ?? [];
  const octal = /^0[0-7]+$/.test(digits);
  if (!octal && !/^(0[xX][\da-fA-F]+|0[oO][0-7]+|0[bB][01]+|(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?)$/.test(digits))
    return text;
  const number = Number(octal ? `0o${digits}` : digits) * (sign === "-" ? -1 : 1);
  return Number.isFinite(number) ? number : text;
}

function scalarValue({ value, type, tag }: Scalar): unknown {
  const text = typeof value === "string" ? value : "";
  if (tag?.endsWith(":binary")) return Buffer.from(text, "base64").toString();
  return (tag ? /:(int|float|bool|null)$/.test(tag) : type === "PLAIN") ? plainValue(text) : text;
}

/** A map's last pair for each key, and the keys' lengths. It is made on the first look-up. */
const indexes = new WeakMap<YAMLMap, { pairs: Map<string, Pair<Node, Node>>; lengths: number[] }>();

/** The pair whose key a path begins with, as `key` or `[key]`. The longest, since a key may have dots of its own. */
function pairAt(map: YAMLMap<Node, Node>, path: string): { pair: Pair<Node, Node>; rest: string } | undefined {
  let index = indexes.get(map);
  if (!index) {
    const pairs = new Map(map.items.map((pair) => [isScalar(pair.key) ? String(pair.key.value) : "", pair]));
    index = { pairs, lengths: [...new Set([...pairs.keys()].map(({ length }) => length))].sort((a, b) => b - a) };
    indexes.set(map, index);
  }
  const bracket = Number(path.startsWith("["));
  for (const length of index.lengths) {
    const end = length + 2 * bracket;
    const fits = length > 0 && end <= path.length && ".[".includes(path.charAt(end));
    const pair = fits && index.pairs.get(path.slice(bracket, bracket + length));
    if (pair) return { pair, rest: path.slice(end) };
  }
  return undefined;
}

function locate(node: unknown, path: string, fallback: number): number {
  const rest = path.replace(/^\./, "");
  const [index, number] = /^\[(\d+)\]/.exec(rest) ?? [];
  if (isSeq<Node>(node) && index) {
    const item = node.items[Number(number)];
    return locate(item, rest.slice(index.length), item?.range?.[0] ?? fallback);
  }
  const found = isMap<Node, Node>(node) ? pairAt(node, rest) : undefined;
  return found ? locate(found.pair.value, found.rest, found.pair.key.range?.[0] ?? fallback) : fallback;
}

function read(root: Node | null, positionOf: (offset: number) => Position): Parsed & { readonly size: number } {
  const anchors = new Map<string, { readonly value: unknown; readonly size: number; readonly height: number }>();
  const repeats: (Position & { key: string })[] = [];
  let [size, deepest] = [0, 0];
  function convert(node: Node | null, depth: number): unknown {
    if (!node) return null;
    const refuse = (message: string): Unreadable => new Unreadable(positionOf(node.range?.[0] ?? 0), message);
    const target = isAlias(node) ? anchors.get(node.source) : undefined;
    if (isAlias(node) && !target) throw refuse("this alias has no anchor before it; if it is text, put it in quotes");
    const [sizeBefore, deepestBefore] = [size, deepest];
    // Long text counts too, or a few aliases of it could fill the memory.
    size += target?.size ?? 1 + (isScalar(node) ? String(node.value).length >> 6 : 0);
    deepest = depth + (target?.height ?? 0);
    if (size > MOST_VALUES) throw refuse(TOO.manyValues);
    if (deepest > DEEPEST) throw refuse(TOO.deep);
    let value = target?.value;
    if (isScalar(node)) value = scalarValue(node);
    else if (isSeq<Node>(node)) value = node.items.map((item) => convert(item, depth + 1));
    else if (isMap<Node, Node>(node)) {
      const [entries, written] = [new Map<string, unknown>(), new Set<string>()];
      for (const pair of node.items) {
        const [key, item] = [convert(pair.key, depth + 1), convert(pair.value, depth + 1)];
        const at = positionOf(pair.key?.range?.[0] ?? node.range?.[0] ?? 0);
        if (typeof key === "object")
          throw new Unreadable(at, "a key must be text; is this a template that has not been rendered?");
        if (key === "<<" && isScalar(pair.key) && pair.key.type === "PLAIN") {
          const merged = isList(item) ? item.toReversed() : [item];
          if (!merged.every(isObject)) throw new Unreadable(at, "only maps can be merged");
          for (const [name, each] of merged.flatMap((map) => Object.entries(map))) entries.set(name, each);
          continue;
        }
        const name = String(key as string | number | boolean);
        if (written.has(name)) repeats.push({ ...at, key: name });
        written.add(name);
        entries.set(name, item);
      }
      value = Object.fromEntries(entries);
    }
    if (!isAlias(node) && node.anchor)
      anchors.set(node.anchor, { value, size: size - sizeBefore, height: deepest - depth });
    deepest = Math.max(deepest, deepestBefore);
    return value;
  }
  const value = convert(root, 0);
  return { value, size, repeats, locate: (path) => positionOf(locate(root, path, root?.range?.[0] ?? 0)) };
}

/** JSON objects may follow one another with no separator, which YAML does not allow. */
function jsonStarts(text: string): number[] {
  const starts = [];
  let depth = 0;
  if (!/^\s*\{\s*"/.test(text) || /^---/m.test(text)) return [0];
  let closer: string | undefined;
  for (const { 0: token, index } of text.matchAll(/\\[\\"]|["#\n{}]/g)) {
    if (closer) closer = token === closer ? undefined : closer;
    else if (token === '"' || token === "#") closer = token === "#" ? "\n" : token;
    else if (token === "{" && depth++ === 0) starts.push(index);
    else if (token === "}") depth--;
  }
  return [0, ...starts.slice(1)];
}

/** Every document that is not empty. */
export function parseDocuments(given: string): Parsed[] {
  // Files that were joined with cat keep their byte order marks.
  const text = given.replace(/^\uFEFF/gm, "").replace(/\r(?!\n)/g, "\n");
  const lines = new LineCounter();
  lines.addNewLine(0);
  for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", end + 1)) lines.addNewLine(end + 1);
  const starts = jsonStarts(text);
  const all: Parsed[] = [];
  let [documents, values] = [0, 0];
  for (const [i, start] of starts.entries()) {
    const positionOf = (offset: number): Position => {
      const { line, col } = lines.linePos(start + offset);
      return { line, column: col };
    };
    const part = text.slice(start, starts[i + 1]);
    for (const { errors, contents, range } of composed(part, positionOf)) {
      const [error] = errors;
      if (error) {
        // Text copied from a web page has these, and they look like spaces.
        const hint = part.slice(...error.pos).includes("\u00a0") ? "; replace the no-break space (U+00A0) here" : "";
        // After a colon the library quotes the text, which may be a password that lacks its quotes.
        throw new Unreadable(positionOf(error.pos[0]), error.message.replace(/(?<=\w): .*/s, "") + hint);
      }
      const parsed = read(contents, positionOf);
      values += parsed.size;
      if (++documents > MOST_DOCUMENTS) throw new Unreadable(positionOf(range[0]), TOO.manyDocuments);
      if (values > MOST_VALUES_IN_FILE) throw new Unreadable(positionOf(range[0]), TOO.manyValuesInFile);
      if (parsed.value !== null) all.push(parsed);
    }
  }
  return all;
}
