/**
 * Only the webhook keeps a paused-style Deployment paused. Without it, a resume under Recreate would take every old pod
 * down at once.
 */
import { WORKLOAD_WEBHOOKS } from "../../../api/rollout/keys.ts";
import { isTerminating } from "../../../kube/meta.ts";
import { MUTATING_WEBHOOKS } from "../../../kube/resource.ts";
import { source } from "../../../runtime/source.ts";
import type { View } from "../../../runtime/view.ts";

export const guardSource = source(MUTATING_WEBHOOKS, { fieldSelector: `metadata.name=${WORKLOAD_WEBHOOKS}` });

export const WEBHOOKS_GONE = `the webhook configuration ${WORKLOAD_WEBHOOKS} is gone, so nothing drives the ReplicaSets`;

export function isGuarded(view: View): boolean {
  const configuration = view.get(guardSource, { name: WORKLOAD_WEBHOOKS });
  return configuration !== undefined && !isTerminating(configuration);
}
