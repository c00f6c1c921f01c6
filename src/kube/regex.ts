import { RE2JS } from "re2js";
import { messageOf } from "./errors.ts";
import { invalid, type Problem } from "./problem.ts";

const LONGEST_REGEX = 1024;
/** For all the expressions of one object together. Time and memory to compile them grow with it. */
const LARGEST_COMPILED = 20_000;
const REMEMBERED = 512;
/** Flags and empty quotes compile to nothing, so a count after them repeats what came before. */
const NOTHING = /^(\(\?[\w-]*\)|\\Q\\E)$/;
/** Flags, quoted text, an escape, a class, a counted repetition, or any one character. */
const TOKEN =
  /\(\?[\w-]*\)|\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\{(\d+)(?:,(\d*))?\}|./gs;

/** By pattern, in order of last use. Each pass of a plan asks for its object's patterns again. */
const compiled = new Map<string, RE2JS>();

/** A user's RE2 pattern as an unanchored test, which takes linear time where `RegExp` could hang. Throws if malformed. */
export function compileRegex(pattern: string): (text: string) => boolean {
  if (pattern.length > LONGEST_REGEX) throw new Error(`longer than ${LONGEST_REGEX} characters`);
  const program = compiled.get(pattern) ?? RE2JS.compile(pattern);
  compiled.delete(pattern);
  compiled.set(pattern, program);
  const [oldest] = compiled.keys();
  if (compiled.size > REMEMBERED && oldest !== undefined) compiled.delete(oldest);
  return (text) => program.matcher(text).find();
}

/** About how many instructions the pattern compiles to: its length, with every counted repetition written out. */
export function compiledSize(pattern: string): number {
  const outer: number[] = [];
  let [size, last] = [0, 0];
  for (const [token, least, most] of pattern.slice(0, LONGEST_REGEX).matchAll(TOKEN)) {
    if (NOTHING.test(token)) continue;
    if (token === "(") {
      outer.push(size);
      [size, last] = [0, 0];
    } else if (token === ")") {
      // Even an empty group has an instruction inside.
      last = Math.max(size, 1) + 1;
      size = (outer.pop() ?? 0) + last;
    } else if (/^[?*+]$/.test(token)) [size, last] = [size + 1, last + 1];
    else if (least !== undefined) {
      // RE2 refuses a larger count by itself.
      const repeated = last * Math.min(Math.max(Number(least), Number(most ?? 0), 1), 1000);
      [size, last] = [size - last + repeated, repeated];
    } else {
      const own = token.startsWith("\\Q") ? token.length : 1;
      [size, last] = [size + own, own];
    }
  }
  return outer.reduce((sum, each) => sum + each, size);
}

export interface FieldPattern {
  readonly field: string;
  readonly pattern: string;
}

/**
 * The problems of one object's patterns. Those that its stored version has were accepted before, and stay so.
 * The size is judged first, because compiling is what costs.
 */
export function regexProblems(patterns: readonly FieldPattern[], stored: readonly FieldPattern[] = []): Problem[] {
  const known = new Set(stored.map(({ pattern }) => pattern));
  const added = patterns.filter(({ pattern }) => !known.has(pattern));
  const total = (some: readonly FieldPattern[]): number =>
    [...new Set(some.map(({ pattern }) => pattern))].reduce((sum, pattern) => sum + compiledSize(pattern), 0);
  const size = total(patterns);
  const [largest] = added.toSorted((a, b) => compiledSize(b.pattern) - compiledSize(a.pattern));
  if (largest && size > LARGEST_COMPILED && (size > total(stored) || total(added) > LARGEST_COMPILED)) {
    const why = `the object's regular expressions compile to about ${size} instructions, and the limit is ${LARGEST_COMPILED}; use * or + in place of large counts such as {999}`;
    return [invalid(largest.field, largest.pattern, why)];
  }
  return compileProblems(added);
}

/** The patterns that do not compile, whatever their size. */
export function compileProblems(patterns: readonly FieldPattern[]): Problem[] {
  return patterns.flatMap(({ field, pattern }) => {
    try {
      compileRegex(pattern);
      return [];
    } catch (error) {
      return [invalid(field, pattern, `invalid regex: ${messageOf(error)}`)];
    }
  });
}
