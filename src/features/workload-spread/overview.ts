import { LABEL } from "#api/keys";
import { workloadSpreadKind } from "#api/workload-spread/kind";
import type { Subset, WorkloadSpread } from "#api/workload-spread/schema";
import { scaled } from "#kube/int-or-percent";
import { matches } from "#kube/selector";
import { byNamespace, type View } from "#runtime/view";
import { lookUp, podsControlledBy, sourceOf } from "#workload/owners/controllers";
import { matchOf } from "#workload/placement/spread";
import { isActive, isReady, type Pod, podSource } from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";
import { spreadSource } from "#workload/sources";
import type { Overview, PodRow, Summary } from "#workload/status/overview";
import { bad, busy, describePod, good, podTrouble, UNSEEN, viewerOf } from "#workload/status/overview";
import { criticalSecondsOf, isPassedOver } from "./places.ts";

type SubsetRow = NonNullable<Overview["subsets"]>[number];

function podsIn(view: View, { metadata: { namespace, name }, spec }: WorkloadSpread): Pod[] {
  const owned = podsControlledBy(view, namespace, spec.targetRef).filter((pod) =>
    matches(spec.targetFilter?.selector ?? {}, pod.metadata.labels),
  );
  const matched = view.find(podSource, byNamespace, namespace ?? "").filter((pod) => matchOf(pod)?.name === name);
  return [...new Set([...owned, ...matched])];
}

function rowOf(spread: WorkloadSpread, subset: Subset, pods: readonly PodRow[], size: number | undefined): SubsetRow {
  const { name, maxReplicas } = subset;
  const own = pods.filter((row) => row.subset === name);
  const relative = typeof maxReplicas === "string";
  const most = relative && size === undefined ? undefined : scaled(maxReplicas, size ?? 0, "up");
  const limit =
    maxReplicas === undefined
      ? "none"
      : relative && most !== undefined
        ? `${most} (${maxReplicas})`
        : String(maxReplicas);
  const row = { name, pods: own.length, ready: own.filter(({ pod }) => isReady(pod)).length, limit };
  if (isPassedOver(spread, subset)) return { ...row, state: "Unschedulable", health: "bad" };
  if (most !== undefined && own.length > most) return { ...row, state: "Over its limit", health: "busy" };
  const missing = spread.status?.subsetStatuses?.find((each) => each.name === name)?.missingReplicas;
  return {
    ...row,
    state: (most === undefined ? missing === 0 : own.length === most) ? "Full" : "Has room",
    health: "good",
  };
}

function verdictOf(
  { metadata, status }: WorkloadSpread,
  subsets: readonly SubsetRow[],
  pods: readonly PodRow[],
): Summary {
  if (status?.observedGeneration !== metadata.generation) return UNSEEN;
  const closed = subsets.find(({ health }) => health === "bad");
  if (closed) return bad(`Subset ${closed.name} could not schedule a pod, so new pods pass it over.`);
  const trouble = podTrouble(pods);
  if (trouble) return trouble;
  const over = subsets.find(({ health }) => health === "busy");
  if (over) return busy(`Subset ${over.name} is over its limit until a rollout ends or the workload scales in.`);
  const outside = pods.filter(({ subset }) => !subset).length;
  return outside > 0
    ? busy(`${outside} of the pods ${outside === 1 ? "is" : "are"} in no subset.`)
    : good("Every pod is in a subset, within its limit.");
}

export const workloadSpreadViewer = viewerOf(workloadSpreadKind, spreadSource, (spread, view, now) => {
  if (!spread.spec) return undefined;
  const { targetRef, targetFilter, subsets, scheduleStrategy } = spread.spec;
  const pods = podsIn(view, spread).map((pod): PodRow => {
    const { labels = {} } = pod.metadata;
    const match = matchOf(pod);
    const subset = subsets.find(({ name }) => name === match?.subset && match.name === spread.metadata.name)?.name;
    const revision = labels[LABEL.templateHash] ?? hashOf(labels[LABEL.revision] ?? "");
    return { pod, revision, updated: false, subset, ...describePod(pod, 0, now) };
  });
  const active = pods.filter(({ pod }) => isActive(pod));
  const watched = sourceOf(targetRef) && !targetFilter?.replicasPathList?.length;
  const size = watched ? lookUp(view, spread.metadata.namespace, targetRef)?.replicas : undefined;
  const rows = subsets.map((subset) => rowOf(spread, subset, active, size));
  const seconds = criticalSecondsOf(spread.spec);
  return {
    facts: [
      `${targetRef.kind} ${targetRef.name}`,
      scheduleStrategy?.type || "Fixed",
      ...(seconds ? [`moves on after ${seconds} s`] : []),
    ],
    progress: { done: active.filter(({ subset }) => subset).length, total: active.length, label: "in a subset" },
    verdict: verdictOf(spread, rows, active),
    subsets: rows,
    revisions: [],
    pods,
  };
});
