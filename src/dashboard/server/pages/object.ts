/** What a release's page and a workload's have in common. */
import { LABEL } from "#api/keys";
import { type Listed, listedKindOf, lookUpListed, overviewOf, rowOf } from "#inspect/status/rows";
import type { WatchedView } from "#inspect/status/watched-view";
import { hasCode } from "#kube/errors";
import { compareText } from "#kube/json";
import { sum } from "#kube/lists";
import { keyOf } from "#kube/objects";
import type { View } from "#runtime/view";
import { nodeSource } from "#workload/sources";
import type { Overview, PodRow } from "#workload/status/overview";
import type { PodLine, Target, WorkloadPage } from "../../protocol.ts";
import { Refusal } from "../failure.ts";

export type Shown<Page> = Omit<Page, "actions" | "seen">;
type Common = Pick<WorkloadPage, "row" | "facts" | "progress" | "revisions" | "pods">;

export function findListed(target: Target, view: WatchedView): Listed {
  const kind = listedKindOf(target);
  const listed = kind && lookUpListed(view, kind, target);
  if (listed) return listed;
  // The view takes a kind that only adds detail elsewhere for empty, if the user may not list it.
  const failure = kind && view.failureOf(kind.source);
  if (hasCode(failure, 403)) throw failure;
  throw new Refusal("NotFound", `there is no ${kind?.title ?? target.kind} ${keyOf(target)}`);
}

function podLine({ pod, revision, updated, state, health, subset }: PodRow, view: View): PodLine {
  const { name, namespace, creationTimestamp: created } = pod.metadata;
  const node = pod.spec.nodeName;
  return {
    ...{ name, namespace, created, node, revision, updated, state, health, subset },
    zone: node && view.get(nodeSource, { name: node })?.metadata.labels?.[LABEL.zone],
    restarts: sum(pod.status.containerStatuses.map(({ restartCount }) => restartCount)),
  };
}

export function objectPage(
  listed: Listed,
  view: View,
  now: number,
  overview: Overview = overviewOf(listed, view, now),
): Common {
  const { facts, progress, revisions, pods } = overview;
  return {
    ...{ row: rowOf(listed, view, now, overview), facts, progress, revisions },
    pods: pods.map((row) => podLine(row, view)).sort((a, b) => compareText(keyOf(a), keyOf(b))),
  };
}
