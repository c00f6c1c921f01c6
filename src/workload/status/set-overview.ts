/** The overview of any workload that owns its pods and keeps ControllerRevisions. */
import type { Condition } from "../../kube/conditions.ts";
import { isControlledBy } from "../../kube/meta.ts";
import { byOwnerUid } from "../../runtime/source.ts";
import type { View } from "../../runtime/view.ts";
import { isInGrace } from "../in-place/update.ts";
import { type LifecycleState, stateOf } from "../lifecycle/hooks.ts";
import { isActive, podSource } from "../pod/pod.ts";
import { hashOf, readRevision, revisionHashOf, storedRevisions, type Workload } from "../revisions/revisions.ts";
import { describePod, type Overview, type PodRow, podTrouble, UNSEEN } from "./overview.ts";

const UPDATE_STATES: readonly (LifecycleState | undefined)[] = ["PreparingUpdate", "Updating", "Updated"];

export interface ShownSet extends Workload {
  readonly status?: Workload["status"] & {
    readonly currentRevision?: string;
    readonly conditions?: readonly Condition[];
  };
}

/** A set's spec as numbers of pods. */
export interface SetPolicy {
  readonly replicas: number;
  readonly partition: number;
  readonly paused: boolean;
  readonly method: string;
  readonly minReadySeconds: number;
}

function verdictOf({ metadata, status }: ShownSet, pace: SetPolicy, rows: readonly PodRow[]): Overview["verdict"] {
  if (status?.observedGeneration !== metadata.generation) return UNSEEN;
  const failure =
    status?.conditions?.find(({ type }) => type.startsWith("Failed")) ??
    status?.conditions?.find((each) => each.type === "Progressing" && each.status === "False");
  if (failure) return { text: `${failure.reason ?? failure.type}: ${failure.message}`, health: "bad" };
  const active = rows.filter(({ pod }) => isActive(pod));
  const trouble = podTrouble(rows);
  if (trouble) return trouble;
  const old = active.filter(({ updated }) => !updated).length;
  const steady = active.length === pace.replicas && active.every(({ health }) => health === "good");
  if (steady && old === 0) return { text: "Every pod is up to date and available.", health: "good" };
  if (steady && old <= pace.partition)
    return { text: `Holding at the partition: ${old} on old revisions.`, health: "good" };
  if (old > pace.partition && pace.paused) return { text: "The update is paused.", health: "busy" };
  if (steady && pace.method === "OnDelete")
    return { text: "Old pods are updated only when you delete them.", health: "good" };
  if (old > pace.partition || active.some(({ pod }) => isInGrace(pod) || UPDATE_STATES.includes(stateOf(pod))))
    return { text: "Updating.", health: "busy" };
  return {
    text: active.length === pace.replicas ? "Waiting for pods to become available." : "Scaling.",
    health: "busy",
  };
}

export function setOverview(set: ShownSet, pace: SetPolicy, view: View, now: number): Omit<Overview, "facts"> {
  const [update, current] = [set.status?.updateRevision, set.status?.currentRevision].map((name) => hashOf(name ?? ""));
  const pods = view
    .find(podSource, byOwnerUid, set.metadata.uid)
    .filter((pod) => isControlledBy(pod, set))
    .map((pod) => ({
      pod,
      revision: revisionHashOf(pod),
      updated: revisionHashOf(pod) === update,
      ...describePod(pod, pace.minReadySeconds, now),
    }));
  const revisions = storedRevisions(view, set)
    .flatMap((stored) => readRevision(stored) ?? [])
    .filter(({ hash }) => hash === update || pods.some(({ revision }) => revision === hash))
    .map(({ hash, template }) => ({
      hash,
      role: hash === update ? "update" : hash === current ? "current" : "old",
      summary: template.spec.containers.map(({ image }) => image).join(", "),
    }));
  const done = pods.filter(({ pod, updated, state }) => isActive(pod) && updated && state === "Available").length;
  return {
    progress: { done, total: pace.replicas, label: "updated and available" },
    verdict: verdictOf(set, pace, pods),
    revisions: revisions.reverse(),
    pods,
  };
}
