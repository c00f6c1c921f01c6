/**
 * The record of a release on its workload. It says how many pods may be new; every field that a release changes is
 * derived from it. It counts only beside a label with its id, because tools copy annotations and bring old ones back.
 */

import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import type { KubeObject } from "#kube/objects";
import { jsonAnnotation, type MetadataField, read } from "../metadata/reader.ts";
import { flag, integer, intOrPercent, list, object, open, optional, text } from "../schema.ts";
import { HOLD } from "./keys.ts";
import { type PodMetadataPatch, patchPodTemplateMetadata } from "./traffic-schema.ts";

/** Fields by their path below `spec`. One that is absent is unset. */
export type Values = Readonly<Record<string, unknown>>;

/** An entry of `managedFields`, and the held fields that were taken out of it. */
export interface FieldOwner {
  readonly manager?: string;
  readonly operation?: string;
  readonly apiVersion?: string;
  readonly paths: readonly string[];
}

/** The id of a hold that began with no record. A Rollout or BatchRelease that names no hold belongs to it. */
export const ADOPTED = "adopted";

/** The template is refused: the pods go back to `stable` and stay there, and the template stays as its owner wrote it. */
export interface Rejection {
  /** The revision label of the refused pods, or the revision if there were none. */
  readonly from: string;
  /** `Aborted`, or the reason of the check that failed. */
  readonly reason: string;
  readonly message: string;
  /** Routes may still lead to the new pods, so none moves yet. */
  readonly draining?: boolean;
  /** With no Rollout to manage it, its owner has changed the template or removed the annotation. The hold is to end. */
  readonly lifted?: "template" | "annotation";
}

export interface Hold {
  /** New for each template. */
  readonly id: string;
  readonly style: string;
  /** Absent under a BatchRelease that works alone. */
  readonly rollout?: string;
  /** When the template arrived. */
  readonly since: string;
  /** The revision label of the pods to go back to. */
  readonly stable?: string;
  /** The stable revision before `undo --now` named another. It stays stable until a pod of that other one is ready. */
  readonly former?: string;
  /** Only the rollout-id is new, so being on the stable template is no rollback. */
  readonly unchanged?: boolean;
  /** `trimtab rollout undo` wrote the template, so another undo has nothing to go back from. */
  readonly undone?: boolean;
  /** The owner had paused the workload when the release began. The release runs anyway. */
  readonly unpaused?: boolean;
  /** Routes may point at the new pods, so a rollback moves none until the Rollout has restored the routes. */
  readonly routed?: boolean;
  /** `undo --now` has asked to go back with no steps, and waits for that. */
  readonly returning?: boolean;

  /** `size` is granted to this revision and no other. */
  readonly revision?: string;
  readonly size?: IntOrPercent;
  readonly step?: number;
  /** So many new pods may stay, beyond `size`, because they were let through before. */
  readonly kept?: IntOrPercent;
  /** How many pods there were in all when `kept` was counted. Below that size, it stands for a share of them. */
  readonly keptAmong?: number;
  /** The steps are over: all pods go `forward` to the new template, or `back` to the stable one. */
  readonly ending?: "forward" | "back";
  readonly rejected?: Rejection;
  /** The rejected revisions of rollbacks that had not finished when this template came. Their pods still go back. */
  readonly leftovers?: readonly string[];
  /** Digests of the retries and overrides that have been used up, so that a tool which puts one back starts nothing. */
  readonly spent?: readonly string[];

  /** MinReadySeconds: `maxUnavailable` at present. */
  readonly window?: IntOrPercent;
  /** MinReadySeconds: Kubernetes must not act until superseded ReplicaSets have their own `minReadySeconds` back. */
  readonly settling?: boolean;
  /** The paused style: our webhook is gone, so the owner's strategy is back in case someone resumes the Deployment. */
  readonly unguarded?: boolean;
  /** A native StatefulSet: the API server lets its `revisionHistoryLimit` be raised. */
  readonly keepsHistory?: boolean;
  /** The canary style: what the second Deployment's pods get beyond the template. */
  readonly podMetadata?: PodMetadataPatch;
  /** The pods of a StatefulSet, or nodes of a DaemonSet, whose turn it is. Any other pod is created stable. */
  readonly moving?: readonly string[];

  /** The values of the held fields: as their owner wrote them, and as we last wrote them. */
  readonly own: Values;
  readonly held: Values;
  readonly owners?: readonly FieldOwner[];
}

export type Kept = Pick<Hold, "kept" | "keptAmong">;

const [word, yes, size] = [optional(text()), optional(flag("")), optional(intOrPercent(""))];
const OWNER = object("", { manager: word, operation: word, apiVersion: word, paths: list("", text()) });
const REJECTION = object("", { from: text(), reason: text(), message: text(), draining: yes, lifted: word });

const RECORD = jsonAnnotation<Hold>(
  HOLD,
  "a release's hold",
  object("", {
    ...{ id: text(), style: text(), since: text(), rollout: word, stable: word, former: word, revision: word },
    ...{ unchanged: yes, undone: yes, unpaused: yes, settling: yes, unguarded: yes, routed: yes, returning: yes },
    ...{ keepsHistory: yes, keptAmong: optional(integer("")) },
    podMetadata: optional(patchPodTemplateMetadata),
    ...{ size, kept: size, window: size, step: optional(integer("")), ending: word },
    moving: optional(list("", text())),
    rejected: optional(REJECTION),
    leftovers: optional(list("", text())),
    spent: optional(list("", text())),
    own: open(""),
    held: open(""),
    owners: optional(list("", OWNER)),
  }),
);

export const HOLD_RECORD: MetadataField<Hold> = { ...RECORD, onlyBeside: HOLD };

export function holdOf({ metadata }: KubeObject): Hold | undefined {
  const id = metadata.labels?.[HOLD];
  const record = id ? read(HOLD_RECORD, metadata) : undefined;
  return record?.id === id ? record : undefined;
}

/** Whether the pods go back to `stable` with no steps, now or once the routes are restored. */
export function isGoingBack({ ending, returning }: Hold): boolean {
  return ending === "back" || returning === true;
}

/** Whether every pod is to run `stable` now, whatever the template says. */
export function isRevertingPods({ rejected }: Hold): boolean {
  return rejected !== undefined && !rejected.draining;
}

/** The revisions whose pods go back beside the steps. Routes are gone from them once a step has begun. */
export function leftoversOf({ leftovers = [], rejected, ending, routed, revision, style }: Hold): readonly string[] {
  // Blue-green removes such pods anyway.
  return rejected || ending || style === "blue-green" || (routed && revision === undefined) ? [] : leftovers;
}

export function shareOf(size: IntOrPercent | undefined, replicas: number): number {
  return Math.min(Math.max(scaled(size, replicas, "up") ?? 0, 0), replicas);
}

/** How many pods may run this revision now. */
export function allowanceOf(hold: Hold, revision: string | undefined, replicas: number): number {
  return hold.revision === revision ? shareOf(hold.size, replicas) : 0;
}

/** At any size, so that pods which a scale-in has yet to remove need not be counted. */
export function allowsAll(hold: Hold, revision: string | undefined): boolean {
  return hold.revision === revision && hold.size === "100%";
}

/** How many pods may stay for having been let through before. A share rounds down, in favour of the stable pods. */
export function keptOf({ kept, keptAmong = 0 }: Kept, replicas: number): number {
  if (replicas >= keptAmong) return shareOf(kept, replicas);
  return Math.floor((shareOf(kept, keptAmong) * replicas) / keptAmong);
}

/** The most new pods that may exist before we take some back. Before the first step only a count of `kept` limits them. */
export function toleranceOf(hold: Hold, revision: string | undefined, replicas: number): number {
  if (hold.ending) return Infinity;
  if (hold.revision === revision) return Math.max(shareOf(hold.size, replicas), keptOf(hold, replicas));
  // One stays, since routes may still lead to it.
  return hold.revision === undefined && hold.keptAmong !== undefined ? Math.max(keptOf(hold, replicas), 1) : Infinity;
}

/** How many of these pods were let through before the hold began. */
export function predating(hold: Hold, pods: readonly KubeObject[]): number {
  return pods.filter(({ metadata }) => hold.id === ADOPTED || metadata.creationTimestamp < hold.since).length;
}
