import type { Problem } from "../kube/problem.ts";

/** The warning, if it `applies`, for a setting that has to be accepted but will do nothing. */
export function noEffect(field: string, applies: unknown, why: string): Problem[] {
  return applies ? [{ field, message: `has no effect: ${why}` }] : [];
}
