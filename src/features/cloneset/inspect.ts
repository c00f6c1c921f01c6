import { cloneSetKind } from "#api/cloneset/kind";
import { CLONESETS, type CloneSet } from "#api/cloneset/schema";
import type { Context } from "#runtime/context";
import { isSpecifiedForDeletion } from "#workload/lifecycle/hooks";
import { inPlaceJudge } from "#workload/lifecycle/pod-actions";
import type { Pod } from "#workload/pod/pod";
import { planHistory, revisionHashOf } from "#workload/revisions/revisions";
import { cloneSetSource } from "#workload/sources";
import type { Inspector } from "#workload/status/inspector";
import { setOverview, viewerOf } from "#workload/status/overview";
import { policyOf } from "./policy.ts";

export const cloneSetViewer = viewerOf(cloneSetKind, cloneSetSource, (set, view, now) => {
  const policy = policyOf(set);
  const facts = [
    policy.method,
    `replicas ${policy.replicas}`,
    `partition ${policy.partition}`,
    `maxUnavailable ${policy.maxUnavailable}`,
    ...(policy.maxSurge > 0 ? [`maxSurge ${policy.maxSurge}`] : []),
  ];
  return { facts, ...setOverview(set, policy, view, now) };
});

const SURGE = "spec.updateStrategy.rollingUpdate.maxSurge adds new pods, which take the place of old ones";

function whyReplaced(set: CloneSet, pod: Pod, context: Context): string | undefined {
  const { maxSurge, method } = policyOf(set);
  if (maxSurge === 0 || method === "OnDelete") return undefined;
  if (isSpecifiedForDeletion(pod) || set.spec.scaleStrategy?.podsToDelete?.includes(pod.metadata.name))
    return undefined;
  const history = planHistory(context.view, CLONESETS, set);
  if (revisionHashOf(pod) === history.update.hash) return undefined;
  if (method === "ReCreate") return "the update policy is ReCreate";
  const verdict = inPlaceJudge(history, history.update, context)(pod);
  return verdict.inPlace ? SURGE : verdict.why;
}

export const cloneSetInspector: Inspector<CloneSet> = {
  resource: CLONESETS,
  viewer: cloneSetViewer,
  listing: { source: cloneSetSource },
  updates: "its own pods",
  whyReplaced,
  invalidSpec: { selector: {}, template: {} },
};
