import type { Kind } from "../api/kind.ts";
import { FEATURES } from "../manager/features.ts";

export const KINDS: readonly Kind[] = FEATURES.flatMap(({ kinds = [] }) => kinds);

export function kindNamed(group: string, name: string): Kind | undefined {
  return KINDS.find(({ resource }) => resource.group === group && resource.kind === name);
}
