/** A style says how a workload is held, moved and handed back. All of it is pure. */
import type { Hold, Values } from "#api/rollout/hold";
import type { IntOrPercent } from "#kube/int-or-percent";
import type { MetadataChanges } from "#kube/objects";
import type { Problem } from "#kube/problem";
import type { Action } from "#runtime/actions";
import type { Context } from "#runtime/context";
import type { PlanPart, Wait } from "#runtime/plan";
import type { Observed, ReleaseTarget, WorkloadKind } from "../kinds/kind.ts";

export interface HoldSnapshot<W extends ReleaseTarget = ReleaseTarget> {
  readonly kind: WorkloadKind<W>;
  readonly workload: W;
  readonly hold: Hold;
  readonly observed: Observed;
  readonly context: Context;
}

export interface HoldException {
  readonly reason: string;
  readonly message: string;
}

/** Why a release can neither continue nor end until a person has acted. */
export type Degradation = Pick<Wait, "reason" | "message">;

/** The part of a plan that takes the pods towards the allowance. */
export interface HoldPlan extends PlanPart {
  /** Changes to the record, which are stored before any of the actions. */
  readonly hold?: Partial<Hold>;
  readonly annotations?: MetadataChanges;

  /** A promise that Kubernetes does not let us keep just now. */
  readonly exception?: HoldException;
}

export interface Markers {
  readonly annotations: MetadataChanges;
  readonly labels?: MetadataChanges;
}

export interface Style<W extends ReleaseTarget = ReleaseTarget> {
  /** The fields that it holds, as paths below `spec`. */
  readonly fields: readonly string[];
  /** Reads the owner's values from a workload that has no hold record: one held by hand, or in stored format 1. */
  recall(workload: W, live: Values): Values;
  /** What the held fields are while the hold is on. */
  values(hold: Hold, workload: W): Values;
  /** The same, for a workload that the keep-paused gate leaves held. */
  frozen(hold: Hold, workload: W): Values;
  /** What Kruise Rollouts' clients expect to find on the workload. */
  markers?(hold: Hold, workload: W): Markers;
  /** In admission: the record for a template that has just arrived. */
  arrive?(hold: Hold, workload: W, context: Context): Hold;
  /** The hold hides the owner's values from the API server's checks, and bad ones could never be put back. */
  problems(own: Values): Problem[];
  degradation?(workload: W): Degradation | undefined;
  /** How many pods a step of this size moves, where that is not simply its share. */
  podsFor?(size: IntOrPercent | undefined, replicas: number): number;
  /** What has to happen to other objects before a release that has no record gets one. */
  beforeAdoption?(subject: HoldSnapshot<W>): Action[];
  /** What has to happen to other objects just before a rollback replaces this style with the plainest one. */
  beforeReverting?(subject: HoldSnapshot<W>): Action[];
  /** What must be done at once while a restore from a backup is still under way. */
  whileRestoring?(subject: HoldSnapshot<W>): Action[];
  move(subject: HoldSnapshot<W>): HoldPlan;
  /** What has to happen to other objects before the workload is handed back. */
  beforeHandBack?(subject: HoldSnapshot<W>): HoldPlan | undefined;
}
