/** Limits on the names of objects whose name goes into those of their pods or children. */
import { invalid, type Problem } from "#kube/problem";

export const LONGEST_OBJECT_NAME = 253;
/** Of a host name too. */
export const LONGEST_LABEL_VALUE = 63;

/** Apply it to new objects only: a name cannot change, and a stored object must stay editable. */
export function nameLengthProblems(name: string, longest: number, why: string): Problem[] {
  return name.length > longest ? [invalid("metadata.name", name, `must be at most ${longest} characters, ${why}`)] : [];
}
