/** What `trimtab status` shows of a workload. Features fill it in; the command only draws it. */
import type { Kind } from "../../api/kind.ts";
import { findCondition } from "../../kube/conditions.ts";
import { isTerminating } from "../../kube/meta.ts";
import type { Address } from "../../kube/resource.ts";
import type { Source } from "../../runtime/source.ts";
import type { View } from "../../runtime/view.ts";
import { isInGrace } from "../in-place/update.ts";
import { stateOf } from "../lifecycle/hooks.ts";
import { isAvailable, isReady } from "../pod/availability.ts";
import { isActive, isFinished, type Pod } from "../pod/pod.ts";

export type Health = "good" | "busy" | "bad";

export interface PodRow {
  readonly pod: Pod;
  readonly revision: string;
  readonly updated: boolean;
  readonly subset?: string;
  readonly state: string;
  readonly health: Health;
}

export interface Overview {
  /** Settings worth seeing at a glance, such as `partition 2`. */
  readonly facts: readonly string[];
  readonly progress: { readonly done: number; readonly total: number; readonly label: string };
  /** Where things stand, in a sentence. */
  readonly verdict: { readonly text: string; readonly health: Health };
  /** The stages of a release, if the object has any. */
  readonly steps?: readonly { readonly label: string; readonly state: "done" | "current" | "ahead" }[];
  /** The parts of a topology, in the order in which they fill. */
  readonly subsets?: readonly {
    readonly name: string;
    readonly pods: number;
    readonly ready: number;
    /** Its size or bounds, such as `at most 3`. */
    readonly limit: string;
    readonly state: string;
    readonly health: Health;
  }[];
  /** Newest first. */
  readonly revisions: readonly {
    readonly hash: string;
    readonly role: string;
    /** The user's own name for it. */
    readonly version?: string;
    readonly summary: string;
  }[];
  readonly pods: readonly PodRow[];
}

/** How to show one kind. */
export interface Viewer<Shown extends Overview = Overview> {
  readonly kind: Kind;
  /** Sources that only add detail. It reads them with `peek`, and does without them for a user who may not list them. */
  readonly optional?: readonly Source[];
  /** Undefined if there is no such object. */
  overview(address: Address, view: View, now: number): Shown | undefined;
}

/** The most telling word for a pod's condition. */
export function describePod(pod: Pod, minReadySeconds: number, now: number): Pick<PodRow, "state" | "health"> {
  const lifecycle = stateOf(pod);
  const trouble = pod.status.containerStatuses.find(
    ({ waiting }) => waiting && !/^(ContainerCreating|PodInitializing)$/.test(waiting),
  );
  if (isTerminating(pod)) return { state: "Terminating", health: "busy" };
  if (isFinished(pod)) return { state: pod.status.phase, health: pod.status.phase === "Failed" ? "bad" : "good" };
  if (trouble?.waiting) return { state: trouble.waiting, health: "bad" };
  if (findCondition(pod.status.conditions, "PodScheduled")?.status === "False")
    return { state: "Unschedulable", health: "bad" };
  if (isInGrace(pod)) return { state: "Draining", health: "busy" };
  if (lifecycle && lifecycle !== "Normal") return { state: lifecycle, health: "busy" };
  if (isAvailable(pod, minReadySeconds, now)) return { state: "Available", health: "good" };
  return {
    state: isReady(pod) ? "Ready" : pod.status.phase === "Running" ? "NotReady" : pod.status.phase,
    health: "busy",
  };
}

export const UNSEEN: Overview["verdict"] = {
  text: "The controller has not seen the latest change yet.",
  health: "busy",
};

/** The verdict if an active pod is in trouble. */
export function podTrouble(rows: readonly PodRow[]): Overview["verdict"] | undefined {
  const troubled = rows.find(({ pod, health }) => health === "bad" && isActive(pod));
  return troubled && { text: `Pod ${troubled.pod.metadata.name} is in ${troubled.state}.`, health: "bad" };
}
