import { advancedStatefulSetKind } from "#api/statefulset/kind";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { advancedStatefulSetSource } from "#workload/sources";
import type { Inspector } from "#workload/status/inspector";
import { setOverview, viewerOf } from "#workload/status/overview";
import { policyOf } from "./policy.ts";

const viewer = viewerOf(advancedStatefulSetKind, advancedStatefulSetSource, (set, view, now) => {
  const policy = policyOf(set);
  const reserved = set.spec.reserveOrdinals ?? [];
  const facts = [
    policy.ordered ? "OrderedReady" : "Parallel",
    policy.method,
    `replicas ${policy.replicas}`,
    `partition ${policy.partition}`,
    `maxUnavailable ${policy.maxUnavailable}`,
    ...(reserved.length > 0 ? [`reserved ${reserved.join(",")}`] : []),
  ];
  return { facts, ...setOverview(set, policy, view, now) };
});

export const statefulSetInspector: Inspector = {
  resource: ADVANCED_STATEFUL_SETS,
  viewer,
  listing: { source: advancedStatefulSetSource, title: "Advanced StatefulSet" },
  updates: "its own pods",
};
