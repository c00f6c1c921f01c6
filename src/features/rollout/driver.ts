/** What the release machine needs of a kind of workload. Another style of release is another driver. */
import type { Step } from "../../api/rollout/schema.ts";
import { type IntOrPercent, scaled } from "../../kube/int-or-percent.ts";
import type { Problem } from "../../kube/problem.ts";
import type { Resource } from "../../kube/resource.ts";
import type { KubeObject, LabelSelector, PodTemplate } from "../../kube/types.ts";
import type { Context } from "../../runtime/feature.ts";
import type { Action } from "../../runtime/plan.ts";
import type { Source } from "../../runtime/source.ts";
import type { Pod } from "../../workload/pod.ts";

export interface Target extends KubeObject {
  readonly spec: { readonly replicas?: number; readonly selector: LabelSelector; readonly template: PodTemplate };
  readonly status?: { readonly observedGeneration?: number };
}

export interface Observed {
  readonly replicas: number;
  /** The workload's own controller has caught up with its spec. Nothing is decided before that. */
  readonly settled: boolean;
  /** Identifies the present template. */
  readonly revision: string;
  /** The revision label of pods with the present template, or "" until that is known. */
  readonly podTemplateHash: string;
  readonly stableRevision?: string;
  /** The template is the stable one again. */
  readonly rollingBack: boolean;
  /** Active pods, whatever their template. */
  readonly pods: readonly Pod[];
  readonly updated: readonly Pod[];
  /** How many of the updated pods count as ready. */
  readonly ready: number;
  /** When that count will rise by itself. */
  readonly wakeAt?: number;
}

export interface Batch {
  /** As the user wrote it. */
  readonly size: IntOrPercent;
  /** How many pods it moves. */
  readonly target: number;
  /** In a rollback in batches, the pods that never left and so are not among those. */
  readonly untouched: number;
  readonly ready: boolean;
}

export interface Realised<W> {
  /** The workload as it should be, if it has to change. */
  readonly workload?: W;
  readonly actions?: readonly Action[];
  /** Worth telling the user about this batch. */
  readonly note?: string;
  readonly wakeAt?: number;
}

/** An update by someone else that starts a release, or arrives during one. */
export interface Edit<W> {
  /** It already bears the mark of a release. */
  readonly written: W;
  readonly stored: W;
  readonly templateChanged: boolean;
  /** It starts the release, or starts it over. */
  readonly restarts: boolean;
  readonly firstStep?: Step;
}

export interface Held<W> {
  readonly workload: W;
  readonly warnings?: readonly string[];
  readonly problems?: readonly Problem[];
}

/** Why the driver can neither go on nor let go until a person has acted. */
export interface Degradation {
  readonly reason: string;
  readonly message: string;
}

/** All of it is pure: a driver returns the workload as it should be, and the machine writes the difference. */
export interface Driver<W extends Target = Target> {
  readonly resource: Resource<W>;
  readonly source: Source<W>;
  /** The value of the workload-type label. */
  readonly type: string;
  /** `in batches` if it can also do so step by step. With `never`, going back is a release like any other. */
  readonly rollsBack: "never" | "at once" | "in batches";
  /** For a kind whose own admission may yet add defaults to the written template. */
  sameTemplate?(written: W, stored: W, context: Context): boolean;
  /** False if the change should roll out natively, as when there are no pods. */
  canStart(written: W, context: Context): boolean;
  /** In admission: keeps the workload's own controller from acting on the edit. */
  hold(edit: Edit<W>, context: Context): Held<W>;
  observe(workload: W, context: Pick<Context, "view" | "now">): Observed;
  /** How many pods a step of this size moves, where that is not simply its share. */
  podsFor?(workload: W, size: IntOrPercent, context: Context): number;
  usesMinReady?(workload: W, context: Context): boolean;
  degradation?(workload: W): Degradation | undefined;
  /** When a BatchRelease takes control. */
  take(workload: W, context: Context): W;
  /** A batch only ever moves forward: a setting that already lets enough pods through stays. */
  realise(workload: W, observed: Observed, batch: Batch, context: Context): Realised<W>;
  /** Hands the workload back. With `keepHeld` its update stays where it is. */
  release(workload: W, keepHeld: boolean): W;
  /** The stable template, or with no stable revision the one before the present. */
  earlierTemplate(
    workload: W,
    stableRevision: string | undefined,
    context: Pick<Context, "view">,
  ): PodTemplate | undefined;
}

export function shareOf(size: IntOrPercent | undefined, replicas: number): number {
  return Math.min(Math.max(scaled(size, replicas, "up") ?? 0, 0), replicas);
}

export function hasCaughtUp({ metadata, status }: Target): boolean {
  return (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);
}
