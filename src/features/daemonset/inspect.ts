import { advancedDaemonSetKind } from "#api/daemonset/kind";
import { ADVANCED_DAEMON_SETS, type AdvancedDaemonSet } from "#api/daemonset/schema";
import { matches, selectorText } from "#kube/selector";
import { hashOf, revisionHashOf } from "#workload/revisions/revisions";
import { advancedDaemonSetSource, nodeSource } from "#workload/sources";
import type { Inspector } from "#workload/status/inspector";
import { setOverview, viewerOf } from "#workload/status/overview";
import { policyOf } from "./policy.ts";

const viewer = viewerOf(advancedDaemonSetKind, advancedDaemonSetSource, (set, view, now) => {
  const policy = policyOf(set, set.status?.desiredNumberScheduled ?? 0);
  const facts = [
    policy.method,
    `nodes ${policy.replicas}`,
    `partition ${policy.partition}`,
    policy.maxSurge > 0 ? `maxSurge ${policy.maxSurge}` : `maxUnavailable ${policy.maxUnavailable}`,
    ...(policy.selector ? [`updates only ${selectorText(policy.selector)}`] : []),
  ];
  // Do not show as unfinished the pods on nodes that may only keep theirs, or that the update's selector leaves out.
  const replicas = policy.replicas + (set.status?.numberMisscheduled ?? 0);
  const { pods } = setOverview(set, policy, view, now);
  const unselected = pods.filter(
    ({ pod, updated }) =>
      !updated &&
      policy.selector &&
      !matches(policy.selector, view.get(nodeSource, { name: pod.spec.nodeName })?.metadata.labels),
  );
  const partition = Math.max(policy.partition, unselected.length);
  return { facts, ...setOverview(set, { ...policy, replicas, partition }, view, now) };
});

export const daemonSetInspector: Inspector<AdvancedDaemonSet> = {
  resource: ADVANCED_DAEMON_SETS,
  viewer,
  listing: { source: advancedDaemonSetSource, title: "Advanced DaemonSet" },
  perNode: true,
  updates: "its own pods",
  whyReplaced(set, pod) {
    const surged = policyOf(set, 1).maxSurge > 0 && revisionHashOf(pod) !== hashOf(set.status?.updateRevision ?? "");
    return surged ? "the rolling update type is Standard" : undefined;
  },
};
