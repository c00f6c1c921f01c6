/** The paused style: the Deployment is paused and set to Recreate, which stops Kubernetes, and we size its ReplicaSets. */
import { type Hold, isRevertingPods, leftoversOf, shareOf, toleranceOf, type Values } from "#api/rollout/hold";
import { MARKER, ROLLOUT_LABEL, WORKLOAD_WEBHOOKS } from "#api/rollout/keys";
import { savedStrategy } from "#api/rollout/saved-strategy";
import type { RollingStyle } from "#api/rollout/schema";
import type { IntOrPercent } from "#kube/int-or-percent";
import { compact } from "#kube/json";
import { sum } from "#kube/lists";
import { type Deployment, isTerminating } from "#kube/objects";
import { MUTATING_WEBHOOKS } from "#kube/resource";
import type { Action } from "#runtime/actions";
import { type PlanPart, type Wait, waitReason } from "#runtime/plan";
import { source, type View } from "#runtime/view";
import {
  hashLabel,
  liveFamilyOf,
  REPLICA_SET_ANNOTATION,
  type ReplicaSet,
  resolvePace,
} from "#workload/native/deployment";
import { hasCaughtUp } from "../kinds/kind.ts";
import { annotationOf } from "../markers.ts";
import {
  keptHistory,
  MAX_SURGE,
  MAX_UNAVAILABLE,
  paceIn,
  SPEC_PAUSED,
  STRATEGY_FIELDS,
  strategyProblems,
  TYPE,
} from "./fields.ts";
import { createReplicaSet, deflate, scaleReplicaSet, setsOf, UNSTATED, unstate } from "./replica-set-writes.ts";
import { type ResizeLimits, resize } from "./resize.ts";
import type { HoldPlan, HoldSnapshot, Markers, Style } from "./style.ts";

/** Only the webhook keeps the Deployment paused. Without it, a resume under Recreate would take all old pods down. */
export const guardSource = source(MUTATING_WEBHOOKS, { fieldSelector: `metadata.name=${WORKLOAD_WEBHOOKS}` });

const WEBHOOKS_GONE = `the webhook configuration ${WORKLOAD_WEBHOOKS} is gone, so nothing drives the ReplicaSets`;

function isGuarded(view: View): boolean {
  const configuration = view.get(guardSource, { name: WORKLOAD_WEBHOOKS });
  return configuration !== undefined && !isTerminating(configuration);
}

const UNGUARDED = waitReason("Unguarded", "reinstall the chart");
const GATE_OFF = waitReason("GateOff", "turn the AdvancedDeployment gate on");

/** The pace for a Deployment whose own strategy is Recreate: old and new pods overlap as little as steps allow. */
const RECREATE_PACE = { maxSurge: 0, maxUnavailable: "25%" };

/** Kubernetes scales a Deployment's only non-empty ReplicaSet to full size, so only 100% may empty the old one. */
function pausedTarget(size: IntOrPercent | undefined, replicas: number): number {
  const partial = typeof size === "string" && shareOf(size, 100) < 100 && replicas > 1;
  return Math.min(shareOf(size, replicas), partial ? replicas - 1 : replicas);
}

/** Kubernetes rolls back by itself, within the owner's strategy. */
export function rollingBack(own: Values): Values {
  return { ...own, ...keptHistory(own), [SPEC_PAUSED]: undefined };
}

/** A rollback is recognised in admission, so that it never waits for the manager, unless routes have to go first. */
export function noteRollback(hold: Hold, deployment: Deployment, view: View): Hold {
  if (hold.routed) return hold;
  const { newest } = liveFamilyOf(view, deployment);
  return newest && hashLabel(newest) === hold.stable && !hold.unchanged ? { ...hold, ending: "back" } : hold;
}

export function paceOf({ own }: Hold, replicas: number): Pick<ResizeLimits, "surge" | "unavailable"> {
  return resolvePace(own[TYPE] === "Recreate" ? RECREATE_PACE : paceIn(own), replicas);
}

/**
 * Until a ReplicaSet's status has caught up with its spec, its counts cannot justify removing a pod. It may also still
 * have the pods that it is to lose, so no other one grows into their room.
 */
function safeSize(all: readonly ReplicaSet[], set: ReplicaSet, size = set.spec.replicas): number {
  const grows = size > set.spec.replicas;
  return all.every((each) => hasCaughtUp(each) || (grows && each === set)) ? size : set.spec.replicas;
}

/** Takes the ReplicaSets towards `target` new pods. `tolerated` may stay; by default, as many as the hold says. */
export function resizing(subject: HoldSnapshot<Deployment>, target: number, tolerated?: number): Action[] {
  const { workload, hold, observed } = subject;
  const { replicas, revision } = observed;
  const back = reverting(subject, target, tolerated ?? toleranceOf(hold, revision, replicas));
  if (back) return back;
  const sets = setsOf(subject);
  const { newest, old, groupOf } = sets;
  const pace = paceOf(hold, replicas);
  // Our watch may be late with the stable ReplicaSet, as after a restore.
  if (old.length === 0 && liveFamilyOf(subject.context.view, workload).old.length > 0) return [];
  // With nothing else to run, the present template takes every pod.
  const alone = old.length === 0 || (newest !== undefined && newest === sets.stable);
  const others = alone ? old.reduce((total, { spec }) => total + spec.replicas, 0) : replicas;
  const limits: ResizeLimits = {
    replicas,
    target: Math.max(target, replicas - others),
    tolerated: alone || tolerated === undefined ? toleranceOf(hold, revision, replicas) : tolerated,
    ...pace,
  };
  const sizes = resize(groupOf(newest), old.map(groupOf), limits);
  const sized = (set: ReplicaSet, size?: number): Action[] =>
    scaleReplicaSet(subject, set, safeSize(sets.all, set, size), limits);
  const creates = sizes.fresh > 0 && sets.all.every(hasCaughtUp);
  const creation = creates ? [createReplicaSet(workload, sets, sizes.fresh, limits)] : [];
  return [...(newest ? sized(newest, sizes.fresh) : creation), ...old.flatMap((set, i) => sized(set, sizes.old[i]))];
}

/** Takes the pods of the `leaving` ReplicaSets back to the stable one. Those of any others only count for the budget. */
function toStable(subject: HoldSnapshot<Deployment>, stable: ReplicaSet, leaving: readonly ReplicaSet[]): Action[] {
  const { workload, hold, observed } = subject;
  const { all, old, groupOf } = setsOf(subject);
  const first = [
    ...deflate(old, workload.spec.minReadySeconds),
    ...leaving.flatMap((set) => (set.spec.replicas < observed.replicas ? [] : unstate(subject, set))),
  ];
  if (first.length > 0) return first;
  const { surge, unavailable } = paceOf(hold, observed.replicas);
  const kept = all.filter((set) => set !== stable && !leaving.includes(set)).map(groupOf);
  const replicas = Math.max(observed.replicas - sum(kept.map(({ size }) => size)), 0);
  const pace = { surge, unavailable: unavailable - sum(kept.map(({ size, available }) => size - available)) };
  const sizes = resize(groupOf(stable), leaving.map(groupOf), {
    replicas,
    target: replicas,
    tolerated: replicas,
    ...pace,
  });
  // Our webhook keeps Kubernetes from refilling the others, so not even the first stable pod need exceed the surge.
  const room = Math.max(observed.replicas + surge - sum(all.map(({ spec }) => spec.replicas)), 0);
  const size = safeSize(all, stable, Math.min(sizes.fresh, stable.spec.replicas + room));
  return [
    ...scaleReplicaSet(subject, stable, size, { replicas: observed.replicas, surge }),
    ...leaving.flatMap((set, i) => scaleReplicaSet(subject, set, safeSize(all, set, sizes.old[i]), UNSTATED)),
  ];
}

/** Undefined unless pods go back now. The step comes first, so that a fix gets through even if stable pods cannot start. */
function reverting(subject: HoldSnapshot<Deployment>, target: number, tolerated: number): Action[] | undefined {
  const { hold } = subject;
  if (!hold.rejected && !hold.leftovers) return undefined;
  const { all, newest, old, stable } = setsOf(subject);
  if (!stable) return undefined;
  if (isRevertingPods(hold)) return toStable(subject, stable, all.filter((set) => set !== stable).reverse());
  const size = newest?.spec.replicas ?? 0;
  const stepped = newest !== stable && size >= target && size <= Math.min(tolerated, subject.observed.replicas - 1);
  const left = old.filter(
    (set) => set !== stable && set.spec.replicas > 0 && leftoversOf(hold).includes(set.templateId),
  );
  return stepped && left.length > 0 ? toStable(subject, stable, left) : undefined;
}

function standstill({ hold, context: { view, gates } }: HoldSnapshot<Deployment>): Wait | undefined {
  if (!isGuarded(view)) return { reason: UNGUARDED, message: `${WEBHOOKS_GONE}; reinstall the chart` };
  const message = "nothing drives the ReplicaSets, because the AdvancedDeployment gate is off; turn it on";
  const exempt = hold.style !== "paused" || hold.routed || hold.rejected || hold.leftovers;
  return gates.AdvancedDeployment || exempt ? undefined : { reason: GATE_OFF, message };
}

/**
 * Kubernetes takes a ReplicaSet that states another size for a scale under way. It scales nothing if that one has every
 * pod already, or if there are several under Recreate, and then never rolls back.
 */
export function unstall(subject: HoldSnapshot<Deployment>): Action[] {
  const { hold, observed } = subject;
  const populated = setsOf(subject).all.filter(({ spec }) => spec.replicas > 0);
  const stalls =
    populated.length > 1 ? hold.own[TYPE] === "Recreate" : populated[0]?.spec.replicas === observed.replicas;
  const size = { replicas: observed.replicas, ...paceOf(hold, observed.replicas) };
  return populated
    .filter((set) => stalls && annotationOf(set, REPLICA_SET_ANNOTATION.desiredReplicas) !== undefined)
    .flatMap((set) => scaleReplicaSet(subject, set, set.spec.replicas, size));
}

/** The plan of a style that sizes the ReplicaSets, unless Kubernetes is rolling back or nothing keeps it paused. */
export function driving(subject: HoldSnapshot<Deployment>, plan: () => HoldPlan): HoldPlan {
  if (subject.hold.ending === "back") return { actions: unstall(subject) };
  const unguarded = isGuarded(subject.context.view) ? undefined : true;
  const wait = standstill(subject);
  return { hold: { unguarded }, ...(wait ? { waits: [wait] } : plan()) };
}

function move(subject: HoldSnapshot<Deployment>): HoldPlan {
  const { hold, observed } = subject;
  const target = hold.revision === observed.revision ? pausedTarget(hold.size, observed.replicas) : 0;
  const counts = {
    updatedReadyReplicas: observed.ready.length || undefined,
    expectedUpdatedReplicas: target || undefined,
  };
  return driving(subject, () => ({
    annotations: { [MARKER.deploymentStatus]: JSON.stringify(compact(counts) ?? {}) },
    actions: resizing(subject, target),
  }));
}

export function markersOf({ own, size = 0, stable }: Hold, rollingStyle: RollingStyle): Required<Markers> {
  const recreate = own[TYPE] === "Recreate" || undefined;
  const strategy = { rollingStyle, rollingUpdate: compact(paceIn(own)), partition: size, recreate };
  return {
    annotations: { [MARKER.deploymentStrategy]: JSON.stringify(strategy) },
    labels: { [ROLLOUT_LABEL.drivenDeployment]: "true", [ROLLOUT_LABEL.stableRevision]: stable },
  };
}

/** Records a pending scale on the ReplicaSets. Kubernetes would otherwise spread it over them, ignoring readiness. */
export function recordScale(subject: HoldSnapshot<Deployment>): PlanPart | undefined {
  const {
    hold,
    observed: { replicas },
  } = subject;
  const size = { replicas, ...paceOf(hold, replicas) };
  const actions = setsOf(subject).all.flatMap((set) => scaleReplicaSet(subject, set, set.spec.replicas, size));
  return actions.length > 0 ? { actions } : undefined;
}

export const pausedStyle: Style<Deployment> = {
  fields: STRATEGY_FIELDS,
  recall(deployment, live) {
    const saved = savedStrategy(deployment);
    const { maxSurge, maxUnavailable } = saved?.rollingUpdate ?? {};
    const type = saved?.recreate ? "Recreate" : "RollingUpdate";
    const strategy = saved && { [TYPE]: type, [MAX_SURGE]: maxSurge, [MAX_UNAVAILABLE]: maxUnavailable };
    return { ...live, ...strategy, [SPEC_PAUSED]: undefined };
  },
  values({ own, ending, unguarded }) {
    if (ending === "back") return rollingBack(own);
    return { ...(unguarded ? own : { [TYPE]: "Recreate" }), ...keptHistory(own), [SPEC_PAUSED]: true };
  },
  frozen: ({ own }) => ({ ...own, [SPEC_PAUSED]: true }),
  markers: (hold) => markersOf(hold, "Partition"),
  arrive: (hold, deployment, { view }) => noteRollback(hold, deployment, view),
  problems: strategyProblems,
  podsFor: pausedTarget,
  move,
  beforeHandBack(subject) {
    if (subject.hold.ending !== "back") return recordScale(subject);
    const actions = unstall(subject);
    return actions.length > 0 ? { actions } : undefined;
  },
};
