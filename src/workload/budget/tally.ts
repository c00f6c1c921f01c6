/** A budget's arithmetic. */
import type { Budget, BudgetSpec, BudgetStatus } from "#api/budget/schema";
import { UNAVAILABLE_LABEL_PREFIX } from "#api/keys";
import { LARGEST_INT32, scaled } from "#kube/int-or-percent";
import { entry, type KubeObject } from "#kube/objects";
import { unfinished } from "../in-place/completion.ts";
import { containersOf, laterChanges, readGrace, readState } from "../in-place/state.ts";
import { isActive, isReady, type Pod } from "../pod/pod.ts";
import { laggingSidecars } from "../pod/sidecars.ts";
import type { Coverage } from "./coverage.ts";

/** The two maps of admitted disruptions, from a pod's name to a time. */
export type DisruptionEntries = Pick<BudgetStatus, "disruptedPods" | "unavailablePods">;
export const ENTRY_MAPS = ["disruptedPods", "unavailablePods"] as const;

export function hasUnavailableLabel({ metadata }: KubeObject): boolean {
  return Object.keys(metadata.labels ?? {}).some((key) => key.startsWith(UNAVAILABLE_LABEL_PREFIX));
}

/**
 * No in-place update is under way. A pinned digest is not compared with the running one: a runtime may report another
 * digest for the same image, and such a pod would never be guarded.
 */
function isSettled(pod: Pod): boolean {
  const state = readState(pod);
  const updating =
    typeof state === "object" && (unfinished(pod, state) || containersOf(laterChanges(state)).length > 0);
  return !updating && typeof readGrace(pod) !== "object" && laggingSidecars(pod).length === 0;
}

/** Whether the pod counts as available to its budget. Disrupting one that does not costs nothing. */
export function isServing(pod: Pod): boolean {
  return isActive(pod) && isReady(pod) && !hasUnavailableLabel(pod) && isSettled(pod);
}

/** An entry older than the pod is about an earlier pod of its name. */
export function isAbout(time: string | undefined, pod: Pod): boolean {
  return time !== undefined && Date.parse(time) >= Date.parse(pod.metadata.creationTimestamp);
}

/** The map in which the pod has an entry. */
export function mapHolding(entries: DisruptionEntries | undefined, pod: Pod): keyof DisruptionEntries | undefined {
  return ENTRY_MAPS.find((map) => isAbout(entry(entries?.[map], pod.metadata.name), pod));
}

function desiredOf({ maxUnavailable, minAvailable }: BudgetSpec, total: number): number {
  // A value that cannot be read allows nothing.
  if (maxUnavailable === undefined) return scaled(minAvailable, total, "up") ?? total;
  return Math.max(0, total - (scaled(maxUnavailable, total, "up") ?? 0));
}

export function tally(budget: Budget, { pods, total }: Coverage, entries: DisruptionEntries | undefined): BudgetStatus {
  const currentAvailable = pods.filter((pod) => isServing(pod) && !mapHolding(entries, pod)).length;
  const desiredAvailable = desiredOf(budget.spec ?? {}, total);
  return {
    observedGeneration: budget.metadata.generation,
    // Several workloads together may pass what the status can hold.
    totalReplicas: Math.min(total, LARGEST_INT32),
    desiredAvailable: Math.min(desiredAvailable, LARGEST_INT32),
    currentAvailable,
    unavailableAllowed: Math.max(0, currentAvailable - desiredAvailable),
    disruptedPods: entries?.disruptedPods,
    unavailablePods: entries?.unavailablePods,
  };
}
