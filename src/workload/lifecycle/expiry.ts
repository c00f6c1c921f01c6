import { isTerminating } from "../../kube/meta.ts";
import type { Resource } from "../../kube/resource.ts";
import type { KubeObject } from "../../kube/types.ts";
import { type Plan, remove } from "../../runtime/plan.ts";

/** Deletes an object `ttlSecondsAfterFinished` after its `completionTime`, unless it has changed meanwhile. */
export function planExpiry(
  resource: Resource,
  object: KubeObject & { readonly status?: { readonly completionTime?: string } },
  ttlSeconds: number | undefined,
  now: number,
): Pick<Plan, "actions" | "wakeAt"> {
  const wakeAt = Date.parse(object.status?.completionTime ?? "") + (ttlSeconds ?? Number.NaN) * 1000;
  if (Number.isNaN(wakeAt) || isTerminating(object)) return {};
  if (now < wakeAt) return { wakeAt };
  const reason = `it ended over ${ttlSeconds} s ago`;
  const writes = [{ ...remove(resource, object), guard: "version" as const }];
  return { actions: [{ what: `delete ${resource.kind}`, subject: object.metadata.name, reason, writes }] };
}
