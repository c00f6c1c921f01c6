/** Decides when a disruption's entry leaves the status. Dropped too early, its pod would count as available. */
import type { Budget } from "#api/budget/schema";
import { compact } from "#kube/json";
import { type KubeObject, versionOf } from "#kube/objects";
import { PODS } from "#kube/resource";
import type { Context } from "#runtime/context";
import { earliest } from "#runtime/plan";
import type { Effect } from "#runtime/telemetry/effects";
import { askFor, type View } from "#runtime/view";
import { type DisruptionEntries, ENTRY_MAPS, isAbout } from "#workload/budget/tally";
import { type Pod, podSource } from "#workload/pod/pod";

const LIFETIME = { disruptedPods: 20_000, unavailablePods: 10_000 };
const SECOND = 1000;
/** The namespace's pods are listed for a budget at most this often. */
const LIST_PERIOD = 3000;

interface Entry {
  readonly map: keyof DisruptionEntries;
  readonly name: string;
  readonly time: string;
  /** Set while the pod that it is about is active and covered. */
  readonly pod?: Pod;
  readonly due: number;
}

function entriesOf({ metadata: { namespace }, status }: Budget, covered: readonly Pod[], view: View): Entry[] {
  const byName = new Map(covered.map((pod) => [pod.metadata.name, pod]));
  return ENTRY_MAPS.flatMap((map) =>
    Object.entries(status?.[map] ?? {}).flatMap(([name, time]): Entry[] => {
      const at = Date.parse(time) || 0;
      const pod = byName.get(name);
      if (pod && isAbout(time, pod)) return [{ map, name, time, pod, due: at + LIFETIME[map] }];
      const ending = view.get(podSource, { namespace, name })?.metadata.deletionTimestamp;
      if (ending && at < Date.parse(ending) + SECOND) return [];
      // The pod is gone, or the cache has yet to hear of it.
      return [{ map, name, time, due: Math.ceil((at + SECOND) / LIST_PERIOD) * LIST_PERIOD }];
    }),
  );
}

function cacheIsCurrentFor(entries: readonly Entry[], view: View): boolean {
  const pods = entries.flatMap(({ pod }) => pod ?? []);
  if (pods.length < entries.length) return false;
  const replies = askFor(view, PODS, pods);
  return pods.every((pod, i) => replies[i]?.code === 200 && versionOf(replies[i].body as KubeObject) <= versionOf(pod));
}

function notDeleted({ metadata }: Budget, { map, time, pod }: Entry): Effect[] {
  // A pod that was created in the same second as the entry may be the replacement of the disrupted one.
  if (map !== "disruptedPods" || !pod || Date.parse(time) < Date.parse(pod.metadata.creationTimestamp) + SECOND)
    return [];
  const message = `PodUnavailableBudget ${metadata.name} admitted the pod's deletion at ${time}, but it was not deleted`;
  return [{ event: { type: "Warning", reason: "NotDeleted", message }, on: { resource: PODS, object: pod } }];
}

export function expireEntries(
  budget: Budget,
  covered: readonly Pod[],
  { view, now }: Context,
): { entries: DisruptionEntries; effects: Effect[]; wakeAt?: number } {
  const all = entriesOf(budget, covered, view);
  const overdue = all.filter(({ due }) => due <= now);
  const knownUntil = cacheIsCurrentFor(overdue, view) ? now : view.relist(podSource, budget.metadata.namespace);
  const kept = all.filter(({ due }) => due > knownUntil);
  const mapOf = (wanted: keyof DisruptionEntries): DisruptionEntries[keyof DisruptionEntries] =>
    compact(Object.fromEntries(kept.filter(({ map }) => map === wanted).map(({ name, time }) => [name, time])));
  return {
    entries: { disruptedPods: mapOf("disruptedPods"), unavailablePods: mapOf("unavailablePods") },
    effects: all.filter(({ due }) => due <= knownUntil).flatMap((entry) => notDeleted(budget, entry)),
    wakeAt: earliest(kept.map(({ due }) => due)),
  };
}
