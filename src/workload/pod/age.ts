import { compareText } from "../../kube/json.ts";
import type { KubeObject } from "../../kube/types.ts";

/** Oldest first. Timestamps are in whole seconds, so names break the ties. */
export function byAge({ metadata: a }: KubeObject, { metadata: b }: KubeObject): number {
  return compareText(a.creationTimestamp, b.creationTimestamp) || compareText(a.name, b.name);
}
