import { cloneSetKind } from "../../api/cloneset/kind.ts";
import { CLONESETS, type CloneSet } from "../../api/cloneset/schema.ts";
import type { Context } from "../../runtime/context.ts";
import { isSpecifiedForDeletion } from "../../workload/lifecycle/hooks.ts";
import { inPlaceJudge } from "../../workload/lifecycle/pod-actions.ts";
import type { Pod } from "../../workload/pod/pod.ts";
import { planHistory, revisionHashOf } from "../../workload/revisions/revisions.ts";
import { cloneSetSource } from "../../workload/sources.ts";
import type { Inspector } from "../../workload/status/inspector.ts";
import { setOverview, viewerOf } from "../../workload/status/overview.ts";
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
  updates: "its own pods",
  whyReplaced,
  invalidSpec: { selector: {}, template: {} },
};
