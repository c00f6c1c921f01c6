/** Merges JSON that users keep in annotations. */
import { parseJson, parseUserJson, sortedJson } from "./json.ts";
import { mergePatch } from "./patch.ts";

const SCALAR = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

/** Strings and keys get the prefix `s`, and numbers become strings with `n`, so that no digit of a long one is lost. */
function read(text: string): unknown {
  if (parseUserJson(text) === undefined) return undefined;
  return parseJson(text.replace(SCALAR, (token) => (token.startsWith('"') ? `"s${token.slice(1)}` : `"n${token}"`)));
}

function write(value: unknown): string {
  return sortedJson(value).replace(SCALAR, (token) => (token[1] === "s" ? `"${token.slice(2)}` : token.slice(2, -1)));
}

/** Applies a merge patch (RFC 7386), giving compact text with sorted keys. Undefined if either side is not JSON. */
export function mergeJsonText(target: string, patch: string): string | undefined {
  const [before, change] = [read(target), read(patch)];
  return before === undefined || change === undefined ? undefined : write(mergePatch(before, change));
}
