/** A native DaemonSet has no partition, so it is switched to OnDelete and the release deletes its pods. */
import { MARKER } from "../../../api/rollout/keys.ts";
import { scaled } from "../../../kube/int-or-percent.ts";
import { isTerminating } from "../../../kube/meta.ts";
import { DAEMON_SETS, PODS } from "../../../kube/resource.ts";
import type { DaemonSet } from "../../../kube/types.ts";
import type { Context } from "../../../runtime/feature.ts";
import { type Action, earliest, remove } from "../../../runtime/plan.ts";
import { availableAt, isAvailable, isReady } from "../../../workload/availability.ts";
import type { Pod } from "../../../workload/pod.ts";
import { deletionCost } from "../../../workload/pod-order.ts";
import { meaningOf } from "../../../workload/template-form.ts";
import type { Driver, Observed } from "../driver.ts";
import { annotated, annotationOf } from "../markers.ts";
import { targetSource } from "../targets.ts";
import { earlierRevision, liftWarning, observeRevisions, podsOf, revisionsOf, withPrevious } from "./revisioned.ts";

function withType(set: DaemonSet, type: string): DaemonSet {
  return { ...set, spec: { ...set.spec, updateStrategy: { ...set.spec.updateStrategy, type } } };
}

/** The user's type is saved once, however often the release starts over. */
function onDelete(set: DaemonSet): DaemonSet {
  const saved = annotationOf(set, MARKER.daemonSetStrategy) ?? set.spec.updateStrategy?.type ?? "RollingUpdate";
  return annotated(withType(set, "OnDelete"), { [MARKER.daemonSetStrategy]: saved });
}

function leastLossFirst(a: Pod, b: Pod): number {
  const rank = (pod: Pod): number => (pod.status.phase === "Pending" ? 0 : isReady(pod) ? 2 : 1);
  return (
    rank(a) - rank(b) ||
    deletionCost(a) - deletionCost(b) ||
    Date.parse(b.metadata.creationTimestamp) - Date.parse(a.metadata.creationTimestamp)
  );
}

function deletions(
  set: DaemonSet,
  { replicas, pods, updated }: Observed,
  target: number,
  { view, now }: Context,
): Action[] {
  // A node whose pod is terminating, or gone, is about to get a new one.
  const underWay = Math.max(replicas - pods.length, podsOf(view, set).filter(isTerminating).length);
  const unproven = updated.filter((pod) => !isAvailable(pod, set.spec.minReadySeconds ?? 0, now)).length;
  const budget = Math.max(scaled(set.spec.updateStrategy?.rollingUpdate?.maxUnavailable, replicas, "down") ?? 1, 1);
  const isUpdated = new Set(updated);
  return pods
    .filter((pod) => !isUpdated.has(pod))
    .sort(leastLossFirst)
    .slice(0, Math.max(target - updated.length - underWay, 0))
    .filter((pod, earlier) => !isReady(pod) || underWay + unproven + earlier < budget)
    .map((pod) => ({
      what: "delete pod",
      subject: pod.metadata.name,
      reason: `${target} pods are due for the new template`,
      writes: [{ ...remove(PODS, pod), guard: isReady(pod) ? "uid" : "version" }],
      events: { done: "PodDeleted", failed: "FailedDelete", on: { resource: DAEMON_SETS, object: set } },
    }));
}

export const daemonSetDriver: Driver<DaemonSet> = {
  resource: DAEMON_SETS,
  source: targetSource(DAEMON_SETS),
  type: "daemonset",
  rollsBack: "never",
  canStart: () => true,
  hold({ written, restarts }) {
    if (restarts) return { workload: onDelete(written) };
    return {
      workload: written,
      warnings: liftWarning("spec.updateStrategy.type", written.spec.updateStrategy?.type !== "OnDelete"),
    };
  },
  observe(set, { view }) {
    const revisions = revisionsOf(view, set);
    const update = revisions.findLast(
      ({ template }) => meaningOf(template).text === meaningOf(set.spec.template).text,
    )?.hash;
    return observeRevisions(view, set, set.status?.desiredNumberScheduled ?? 0, withPrevious(revisions, update));
  },
  take: onDelete,
  realise(set, observed, { target }, context) {
    const { replicas, revision, stableRevision = "", updated } = observed;
    const workload = annotated(onDelete(set), {
      [MARKER.daemonSetControl]: JSON.stringify({ partition: String(replicas - target), "batch-revision": revision }),
      [MARKER.daemonSetRevision]: JSON.stringify({ "canary-revision": revision, "stable-revision": stableRevision }),
    });
    const maturing = updated
      .map((pod) => availableAt(pod, set.spec.minReadySeconds ?? 0))
      .filter((time = 0) => time > context.now);
    // Under any other type the DaemonSet's own controller is deleting pods too.
    const actions = set.spec.updateStrategy?.type === "OnDelete" ? deletions(set, observed, target, context) : [];
    return { workload, actions, wakeAt: earliest(maturing) };
  },
  release(set, keepHeld) {
    const saved = annotationOf(set, MARKER.daemonSetStrategy);
    return keepHeld ? set : withType(set, saved === "OnDelete" ? saved : "RollingUpdate");
  },
  earlierTemplate: earlierRevision,
};
