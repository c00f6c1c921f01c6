/** YAML and JSON as kubectl reads them, with the position of every field. */
import { isAlias, isMap, isScalar, isSeq, LineCounter, type Node, parseAllDocuments, type Scalar } from "yaml";
import { isList, isObject, nestsDeeperThan } from "#kube/json";

const DEEPEST = 100;
/** Values in one document, once its aliases are written out. etcd could not store so many. */
const MOST_VALUES = 500_000;

export interface Position {
  readonly line: number;
  readonly column: number;
}

export class Unreadable extends Error {
  constructor(
    readonly position: Position,
    message: string,
  ) {
    super(message);
  }
}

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

function locate(node: unknown, path: string, fallback: number): number {
  const rest = path.replace(/^\./, "");
  const [index, number] = /^\[(\d+)\]/.exec(rest) ?? [];
  if (isSeq<Node>(node) && index) {
    const item = node.items[Number(number)];
    return locate(item, rest.slice(index.length), item?.range?.[0] ?? fallback);
  }
  // The longest, since a key may have dots of its own.
  const [found] = (isMap<Node, Node>(node) ? node.items.toReversed() : [])
    .flatMap(({ key, value }) => {
      const name = isScalar(key) ? String(key.value) : "";
      const written = [name, `[${name}]`].find(
        (each) => each && rest.startsWith(each) && /^([.[]|$)/.test(rest.slice(each.length)),
      );
      return written ? [{ length: written.length, at: key.range?.[0], value }] : [];
    })
    .sort((a, b) => b.length - a.length);
  return found ? locate(found.value, rest.slice(found.length), found.at ?? fallback) : fallback;
}

function read(root: Node | null, positionOf: (offset: number) => Position): Parsed {
  const anchors = new Map<string, { readonly value: unknown; readonly size: number; readonly height: number }>();
  const repeats: (Position & { key: string })[] = [];
  let [size, deepest] = [0, 0];
  function convert(node: Node | null, depth: number): unknown {
    if (!node) return null;
    const refuse = (message: string): Unreadable => new Unreadable(positionOf(node.range?.[0] ?? 0), message);
    const target = isAlias(node) ? anchors.get(node.source) : undefined;
    if (isAlias(node) && !target) throw refuse(`the alias *${node.source} has no anchor before it`);
    const [sizeBefore, deepestBefore] = [size, deepest];
    // Long text counts too, or a few aliases of it could fill the memory.
    size += target?.size ?? 1 + (isScalar(node) ? String(node.value).length >> 6 : 0);
    deepest = depth + (target?.height ?? 0);
    if (size > MOST_VALUES) throw refuse(`with its aliases written out, the document has over ${MOST_VALUES} values`);
    if (deepest > DEEPEST) throw refuse(`the document nests deeper than ${DEEPEST} levels`);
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
  return { value: convert(root, 0), repeats, locate: (path) => positionOf(locate(root, path, root?.range?.[0] ?? 0)) };
}

/** JSON objects may follow one another with no separator, which YAML does not allow. */
function jsonStarts(text: string): number[] {
  const starts = [];
  let depth = 0;
  if (!/^\s*\{\s*"/.test(text) || /^---/m.test(text)) return [0];
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|#.*|[{}]/g)) {
    if (token === "{" && depth++ === 0) starts.push(index);
    if (token === "}") depth--;
  }
  return [0, ...starts.slice(1)];
}

/** Every document that is not empty. */
export function parseDocuments(given: string): Parsed[] {
  // Files that were joined with cat keep their byte order marks.
  const text = given.replace(/^\uFEFF/gm, "").replace(/\r(?!\n)/g, "\n");
  const lines = new LineCounter();
  lines.addNewLine(0);
  for (const { index } of text.matchAll(/\n/g)) lines.addNewLine(index + 1);
  const starts = jsonStarts(text);
  return starts.flatMap((start, i) => {
    function positionOf(offset: number): Position {
      const { line, col } = lines.linePos(start + offset);
      return { line, column: col };
    }
    const part = text.slice(start, starts[i + 1]);
    // The parser is slow to find this out.
    if (/[[{]\s*[[{]/.test(part) && nestsDeeperThan(Buffer.from(part), 50 * DEEPEST))
      throw new Unreadable(positionOf(0), `the document nests deeper than ${DEEPEST} levels`);
    return parseAllDocuments(part, {
      schema: "failsafe",
      resolveKnownTags: false,
      uniqueKeys: false,
      prettyErrors: false,
      logLevel: "silent",
    })
      .map(({ errors: [error], contents }) => {
        if (error) {
          // Text copied from a web page has these, and they look like spaces.
          const hint = part.slice(...error.pos).includes("\u00a0") ? "; replace the no-break space (U+00A0) here" : "";
          throw new Unreadable(positionOf(error.pos[0]), error.message + hint);
        }
        return read(contents, positionOf);
      })
      .filter(({ value }) => value !== null);
  });
}
