/** A native DaemonSet has no partition, so it is switched to OnDelete and the release deletes its pods, node by node. */

import { ANNOTATION, LABEL } from "#api/keys";
import { allowanceOf, type Hold, shareOf } from "#api/rollout/hold";
import { MARKER } from "#api/rollout/keys";
import type { DaemonSet } from "#kube/objects";
import { type Action, type ActionType, act } from "#runtime/actions";
import { daemonsUnavailable, placementDiffers, runsOn } from "#workload/native/daemonset";
import { podsByNode } from "#workload/placement/node-pods";
import { deletionCost } from "#workload/pod/order";
import { isReady, type Pod, patchPod } from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";
import { nodeSource } from "#workload/sources";
import { type ReleaseTarget, revisionOf } from "../kinds/kind.ts";
import { annotationOf } from "../markers.ts";
import { countProblems, HISTORY_LIMIT, keptHistory, typeProblems, UPDATE_TYPE, valueAt } from "./fields.ts";
import { deletePods, MOST_TURNS, returnable, stableRevisionOf, takeBack, withinBudget } from "./pod-deletion.ts";
import type { HoldException, HoldPlan, HoldSnapshot, Style } from "./style.ts";

const RELABEL_POD: ActionType = { what: "relabel pod" };

const PLACEMENT_CHANGED =
  "the new template runs on other nodes than the stable one, and Kubernetes adds and removes the pods of those nodes at once";

export const NO_SURGE =
  "maxUnavailable is 0, but Kubernetes cannot surge part of a DaemonSet, so a step takes down one pod at a time";

function nodeOf({ spec }: Pod): string {
  return spec.nodeName ?? spec.pinnedNode ?? "";
}

/** Stable pods go after those of a superseded template, because the Service may be pinned to them. */
function leastLossFirst(pods: readonly Pod[], { stable = "" }: Hold): Pod[] {
  const rank = (pod: Pod): number => (pod.status.phase === "Pending" ? 0 : isReady(pod) ? 2 : 1);
  const isStable = (pod: Pod): number => Number(revisionOf(pod) === hashOf(stable));
  return pods.toSorted(
    (a, b) =>
      rank(a) - rank(b) ||
      isStable(a) - isStable(b) ||
      deletionCost(a) - deletionCost(b) ||
      Date.parse(b.metadata.creationTimestamp) - Date.parse(a.metadata.creationTimestamp),
  );
}

/** Only Kubernetes' own update can surge, and it cannot stop half way. */
function surgesNatively({ own, size }: Hold, set: DaemonSet): boolean {
  return size === "100%" && own[UPDATE_TYPE] !== "OnDelete" && isSurgeOnly(set);
}

export function isSurgeOnly({ spec }: ReleaseTarget): boolean {
  return /^0%?$/.test(String(valueAt(spec, "updateStrategy.rollingUpdate.maxUnavailable")));
}

function exceptionOf(subject: HoldSnapshot<DaemonSet>): HoldException | undefined {
  const { workload, context } = subject;
  const [stable, fresh] = [stableRevisionOf(subject)?.template.spec, workload.spec.template.spec];
  const differs = (node: string): boolean =>
    !!stable && runsOn(stable, node, context.view) !== runsOn(fresh, node, context.view);
  if (
    stable &&
    placementDiffers(stable, fresh) &&
    context.view.all(nodeSource).some(({ metadata }) => differs(metadata.name))
  )
    return { reason: "PlacementChanged", message: PLACEMENT_CHANGED };
  return isSurgeOnly(workload) ? { reason: "NoSurge", message: NO_SURGE } : undefined;
}

/** A recreated DaemonSet restarts at generation 1, and Kubernetes takes pods with that number for updated. Relabel them. */
function unnumber({ workload, observed: { pods, updated, settled } }: HoldSnapshot<DaemonSet>): Action[] {
  const generation = annotationOf(workload, ANNOTATION.templateGeneration);
  const current = new Set(updated);
  const change = { metadata: { labels: { [LABEL.templateGeneration]: null } } };
  return pods
    .filter(
      (pod) =>
        settled && generation && !current.has(pod) && pod.metadata.labels?.[LABEL.templateGeneration] === generation,
    )
    .map((pod) =>
      act(RELABEL_POD, pod.metadata.name, "Kubernetes would take it for updated", patchPod(pod, change, "uid")),
    );
}

function move(subject: HoldSnapshot<DaemonSet>): HoldPlan {
  const { workload, hold, observed, context } = subject;
  const { replicas, revision, pods, updated, available } = observed;
  if (surgesNatively(hold, workload)) return { hold: { moving: undefined }, actions: unnumber(subject) };
  const exception = exceptionOf(subject);
  if (!observed.settled) return { exception };
  const isWanted = (node: string): boolean => runsOn(workload.spec.template.spec, node, context.view);
  const byNode = podsByNode(pods);
  const done = new Set(updated.map(nodeOf));
  const serving = new Set([...available].map(nodeOf).filter(isWanted));
  const spare =
    daemonsUnavailable(workload.spec.updateStrategy?.rollingUpdate?.maxUnavailable, replicas) -
    (replicas - serving.size);
  const nodes = new Set([...(hold.moving ?? []), ...leastLossFirst(pods, hold).map(nodeOf)]);
  const needed = Math.max(
    allowanceOf(hold, revision, replicas) - updated.filter((pod) => isWanted(nodeOf(pod))).length,
    0,
  );
  const due = [...nodes].filter((node) => !done.has(node) && isWanted(node)).slice(0, Math.min(needed, MOST_TURNS));
  const downFirst = due.toSorted((a, b) => Number(serving.has(a)) - Number(serving.has(b)));
  const moving = withinBudget(downFirst, (node) => serving.has(node), spare).sort();
  const stable = stableRevisionOf(subject)?.template.spec;
  const returning = returnable(subject).filter((pod) => stable && runsOn(stable, nodeOf(pod), context.view));
  const leaving = moving.flatMap((node) => byNode.get(node) ?? []);
  return {
    hold: { moving: moving.length > 0 ? moving : undefined },
    actions: [
      ...unnumber(subject).filter(({ subject: name }) => !leaving.some(({ metadata }) => metadata.name === name)),
      ...deletePods(subject, leaving, "its node is due for the present template"),
      ...takeBack(subject, returning, spare),
    ],
    exception,
  };
}

export const onDeleteStyle: Style<DaemonSet> = {
  fields: [UPDATE_TYPE, HISTORY_LIMIT],
  recall: (set, live) => ({ ...live, [UPDATE_TYPE]: annotationOf(set, MARKER.daemonSetStrategy) ?? live[UPDATE_TYPE] }),
  values: (hold, set) => ({
    ...keptHistory(hold.own),
    [UPDATE_TYPE]: surgesNatively(hold, set) ? "RollingUpdate" : "OnDelete",
  }),
  frozen: ({ own }) => ({ ...own, [UPDATE_TYPE]: "OnDelete" }),
  markers({ own, size, revision, stable = "" }, { status }) {
    const nodes = status?.desiredNumberScheduled ?? 0;
    const control = { partition: String(nodes - shareOf(size, nodes)), "batch-revision": revision };
    return {
      annotations: {
        [MARKER.daemonSetStrategy]: own[UPDATE_TYPE] === "OnDelete" ? "OnDelete" : "RollingUpdate",
        [MARKER.daemonSetControl]: revision && JSON.stringify(control),
        [MARKER.daemonSetRevision]:
          revision && JSON.stringify({ "canary-revision": revision, "stable-revision": stable }),
      },
    };
  },
  problems: (own) => [...typeProblems(own, UPDATE_TYPE, "OnDelete"), ...countProblems(own, HISTORY_LIMIT)],
  move,
};
