import { isTerminating, type KubeObject } from "#kube/objects";
import type { Resource } from "#kube/resource";
import { type ActionType, actOn, removeUnchanged } from "#runtime/actions";
import type { PlanPart } from "#runtime/plan";

const EXPIRE: ActionType = { what: "delete" };

/** Deletes an object `ttlSecondsAfterFinished` after its `completionTime`, unless it has changed meanwhile. */
export function planExpiry(
  resource: Resource,
  object: KubeObject & { readonly status?: { readonly completionTime?: string } },
  ttlSeconds: number | undefined,
  now: number,
): PlanPart {
  const wakeAt = Date.parse(object.status?.completionTime ?? "") + (ttlSeconds ?? Number.NaN) * 1000;
  if (Number.isNaN(wakeAt) || isTerminating(object)) return {};
  if (now < wakeAt) return { wakeAt };
  return { actions: [actOn(EXPIRE, `it ended over ${ttlSeconds} s ago`, removeUnchanged(resource, object))] };
}
