import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { workloadSpreadViewer } from "#features/workload-spread/overview";
import { type Listed, overviewOf, releaserOf, targetOf } from "#inspect/status/rows";
import type { WatchedView } from "#inspect/status/watched-view";
import { hasCode, messageOf } from "#kube/errors";
import { groupBy } from "#kube/lists";
import { byName } from "#kube/objects";
import { byNamespace, type View } from "#runtime/view";
import { budgetOf, budgetSource } from "#workload/budget/coverage";
import { referenceKey, referenceTo } from "#workload/owners/controllers";
import { isActive, type Pod } from "#workload/pod/pod";
import { injectedSets } from "#workload/pod/sidecars";
import { spreadSource } from "#workload/sources";
import type { Overview } from "#workload/status/overview";
import type { BudgetLine, Target, WorkloadPage } from "../../protocol.ts";
import { findListed, objectPage, type Shown } from "./object.ts";
import { budgetLine } from "./protection.ts";

function spreadOf(
  { resource, object: { metadata } }: Listed,
  view: View,
  now: number,
): { by: string; overview?: Overview } | undefined {
  const { namespace } = metadata;
  const key = referenceKey(namespace, referenceTo(resource, metadata));
  const spread = view
    .find(spreadSource, byNamespace, namespace ?? "")
    .find(({ spec }) => spec?.targetRef && referenceKey(namespace, spec.targetRef) === key);
  const by = `${WORKLOAD_SPREADS.kind} ${spread?.metadata.name}`;
  return spread && { by, overview: workloadSpreadViewer.overview(spread.metadata, view, now) };
}

function budgetsOf(pods: readonly Pod[], view: View): BudgetLine[] {
  if (view.all(budgetSource).length === 0) return [];
  return [...new Set(pods.flatMap((pod) => budgetOf(view, pod) ?? []))].sort(byName).map(budgetLine);
}

/** `warnings` gets a line for each section that the user may not read. */
export function workloadPage(
  target: Target,
  view: WatchedView,
  now: number,
  warnings: Set<string>,
): Shown<WorkloadPage> {
  function unlessForbidden<T>(section: string, read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      warnings.add(`${section} left out: ${messageOf(error)}`);
      return undefined;
    }
  }
  const listed = findListed(target, view);
  const own = overviewOf(listed, view, now);
  const spread = own.subsets
    ? { by: `${listed.kind.title} ${target.name}`, overview: own }
    : unlessForbidden("The spread is", () => spreadOf(listed, view, now));
  const { subsets, pods: placed = [] } = spread?.overview ?? {};
  const places = new Map(placed.map(({ pod, subset }) => [pod, subset]));
  const pods = own.pods.map((row) => ({ ...row, subset: places.get(row.pod) }));
  const active = pods.map(({ pod }) => pod).filter(isActive);
  const releaser = releaserOf(listed, view);
  return {
    ...objectPage(listed, view, now, { ...own, pods }),
    release: releaser && targetOf(releaser),
    sidecars: groupBy(
      active.flatMap((pod) => injectedSets(pod)),
      (set) => set,
    ).map(([set, { length }]) => ({ set, pods: length })),
    spread: spread && subsets && { by: spread.by, subsets },
    budgets: unlessForbidden("Budgets are", () => budgetsOf(active, view)) ?? [],
  };
}
