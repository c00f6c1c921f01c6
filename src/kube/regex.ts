import { RE2JS } from "re2js";

const LONGEST_REGEX = 1024;

/** A user's RE2 pattern as an unanchored test, which takes linear time where `RegExp` could hang. Throws if malformed. */
export function compileRegex(pattern: string): (text: string) => boolean {
  if (pattern.length > LONGEST_REGEX) throw new Error(`longer than ${LONGEST_REGEX} characters`);
  const compiled = RE2JS.compile(pattern);
  return (text) => compiled.matcher(text).find();
}
