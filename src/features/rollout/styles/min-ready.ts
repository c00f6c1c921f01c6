/**
 * The MinReadySeconds strategy. With a huge `minReadySeconds`, Kubernetes never counts a new pod as available, so its
 * own rolling update halts wherever `maxUnavailable` leaves it.
 */
import { allowanceOf, type Hold, predating, toleranceOf, type Values } from "#api/rollout/hold";
import { INFLATED, ROLLOUT_LABEL } from "#api/rollout/keys";
import { sum } from "#kube/lists";
import { byAge, type Deployment } from "#kube/objects";
import { invalid, type Problem } from "#kube/problem";
import type { Action } from "#runtime/actions";
import { DEFAULT_DEADLINE, liveFamilyOf, type ReplicaSet, resolvePace } from "#workload/native/deployment";
import { hasCaughtUp } from "../kinds/kind.ts";
import {
  countProblems,
  isZero,
  keptHistory,
  MAX_SURGE,
  MAX_UNAVAILABLE,
  numberIn,
  paceIn,
  SPEC_PAUSED,
  STRATEGY_FIELDS,
  strategyProblems,
  TYPE,
} from "./fields.ts";
import { DEADLINE, inflationFault, isInflated, MIN_READY, originalAnnotations, originalsOf } from "./inflation.ts";
import { noteRollback, rollingBack, unstall } from "./paused.ts";
import { deflate, type Sets, scaleReplicaSet, setsOf, unstate } from "./replica-set-writes.ts";
import { freshWanted, type ResizeLimits, resize } from "./resize.ts";
import type { HoldPlan, HoldSnapshot, Style } from "./style.ts";
import { slideWindow } from "./window.ts";

/** The most pods that the new ReplicaSet may have. It is at least 1, as Kubernetes starts on it at once. */
export function capOf(hold: Hold, revision: string, replicas: number): number {
  return Math.min(Math.max(allowanceOf(hold, revision, replicas), 1), replicas);
}

/** Whether Kubernetes would remove ready pods: it takes an inflated ReplicaSet's for unavailable, and drops those first. */
function wouldMisjudge(old: readonly ReplicaSet[]): boolean {
  const populated = old.filter(({ spec }) => spec.replicas > 0);
  const youngest = populated.toSorted(byAge).at(-1)?.metadata.creationTimestamp;
  const isLast = (set: ReplicaSet): boolean =>
    populated.every((other) => (other === set) === (other.metadata.creationTimestamp === youngest));
  return populated.some((set) => isInflated(set) && !isLast(set));
}

function deflating(subject: HoldSnapshot<Deployment>, { old }: Sets): { actions: Action[]; done: boolean } {
  const actions = deflate(old, numberIn(subject.hold.own, MIN_READY));
  return { actions, done: actions.length === 0 && old.every(hasCaughtUp) };
}

function limitsOf({ hold, observed }: HoldSnapshot<Deployment>): ResizeLimits {
  const { replicas, revision, updated } = observed;
  const pace = resolvePace({ ...paceIn(hold.own), maxSurge: paceIn(hold.held).maxSurge }, replicas);
  const target = capOf(hold, revision, replicas);
  // Kubernetes creates new pods even before the first step, and a paused Rollout may stay there for long.
  const early = hold.rollout !== undefined && hold.revision === undefined && !hold.ending;
  const found = early && hold.keptAmong === undefined ? Math.max(target, predating(hold, updated)) : Infinity;
  const tolerated = Math.min(found, toleranceOf(hold, revision, replicas));
  return { replicas, target, tolerated, ...pace };
}

/** What Kubernetes will not do by itself: add stable pods after a scale-up, and take back new ones beyond the step. */
function rebalance(subject: HoldSnapshot<Deployment>, { newest, old, stable, groupOf }: Sets): Action[] {
  const home = old.at(-1);
  if (!newest || !home || newest === stable) return [];
  const limits = limitsOf(subject);
  const [fresh, groups] = [groupOf(newest), old.map(groupOf)];
  const short = limits.replicas - freshWanted(fresh, groups, limits) - sum(groups.map(({ size }) => size));
  if (short > 0) return scaleReplicaSet(subject, home, home.spec.replicas + short, limits);
  const { fresh: size } = resize(fresh, groups, limits);
  return size < fresh.size && fresh.size > limits.tolerated ? scaleReplicaSet(subject, newest, size, limits) : [];
}

function move(subject: HoldSnapshot<Deployment>): HoldPlan {
  const { hold, observed, context } = subject;
  const sets = setsOf(subject);
  const { actions, done } = deflating(subject, sets);
  const settling = (hold.settling && !done) || undefined;
  if (hold.ending === "back") return { hold: { settling }, actions: actions.length > 0 ? actions : unstall(subject) };
  if (settling || !observed.settled) return { hold: { settling }, actions };
  // After a scale, the sizes in our cache may be older than the Deployment. These writes then fail, and we read again.
  const limits = limitsOf(subject);
  const resizing = sets.all.flatMap((set) => scaleReplicaSet(subject, set, set.spec.replicas, limits));
  if (resizing.length > 0 || !sets.all.every(hasCaughtUp))
    return { hold: { settling }, actions: actions.length > 0 ? actions : resizing };
  const target = allowanceOf(hold, observed.revision, observed.replicas);
  const { window, wakeAt } = slideWindow({ hold, observed, target, newest: sets.newest, now: context.now });
  return { hold: { settling, window }, actions: actions.length > 0 ? actions : rebalance(subject, sets), wakeAt };
}

function values({ own, held, window = 0, ending, settling }: Hold): Values {
  const pause = { [SPEC_PAUSED]: settling };
  if (ending === "back") return { ...rollingBack(own), ...pause };
  // The owner may have asked for Recreate meanwhile, which has no surge.
  const { maxSurge = paceIn(held).maxSurge } = paceIn(own);
  return {
    ...INFLATED,
    ...keptHistory(own),
    ...pause,
    [TYPE]: "RollingUpdate",
    [MAX_SURGE]: maxSurge,
    // The API refuses 0 for both.
    [MAX_UNAVAILABLE]: isZero(window) && isZero(maxSurge) ? 1 : window,
  };
}

function timingProblems(own: Values): Problem[] {
  const [minReady, deadline] = [numberIn(own, MIN_READY) ?? 0, numberIn(own, DEADLINE) ?? DEFAULT_DEADLINE];
  if (minReady >= INFLATED.minReadySeconds) return [invalid(`spec.${MIN_READY}`, minReady, "out of range")];
  return deadline > minReady ? [] : [invalid(`spec.${DEADLINE}`, deadline, "must be greater than minReadySeconds")];
}

export const minReadyStyle: Style<Deployment> = {
  fields: [MIN_READY, DEADLINE, ...STRATEGY_FIELDS],
  recall(deployment, live) {
    const inflated = isInflated(deployment) && {
      [MIN_READY]: undefined,
      [DEADLINE]: undefined,
      ...originalsOf(deployment),
    };
    return { ...live, ...inflated, [SPEC_PAUSED]: undefined };
  },
  values,
  frozen: ({ own }) => ({ ...own, [SPEC_PAUSED]: true }),
  markers: ({ own, stable }) => ({
    annotations: originalAnnotations(own),
    labels: { [ROLLOUT_LABEL.stableRevision]: stable },
  }),
  arrive(hold, deployment, { view }) {
    const settling = wouldMisjudge(liveFamilyOf(view, deployment).old) || undefined;
    return { ...noteRollback(hold, deployment, view), settling };
  },
  problems: (own) => [...strategyProblems(own), ...countProblems(own, MIN_READY), ...timingProblems(own)],
  degradation: inflationFault,
  // The patch makes the new pods count as available.
  beforeReverting: (subject) => unstate(subject, setsOf(subject).newest),
  move,
  beforeHandBack(subject) {
    const { actions, done } = deflating(subject, setsOf(subject));
    const last = done ? unstall(subject) : actions;
    return done && last.length === 0 ? undefined : { actions: last };
  },
};
