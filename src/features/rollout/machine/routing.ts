/** What a release wants of its Services and routes at each point. `traffic/` gets them there. */

import { LABEL } from "#api/keys";
import {
  type CanaryStatus,
  planOf,
  ROLLOUTS,
  type Rollout,
  rollingStyleOf,
  routingOf,
  splitOf,
  stepsOf,
} from "#api/rollout/schema";
import { graceOf, type Split } from "#api/rollout/traffic-schema";
import { releaseProblems } from "#api/rollout/validate";
import type { AdvancedStatefulSet } from "#api/statefulset/schema";
import { findCondition } from "#kube/conditions";
import { count } from "#kube/lists";
import { isTerminating } from "#kube/objects";
import { secondsAfter } from "#kube/time";
import { isReady, type Pod } from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";
import { type Copies, copiesOf, podsOfCopies } from "../kinds/canary-copy.ts";
import { revisionOf } from "../kinds/kind.ts";
import { kindFor } from "../kinds/kinds.ts";
import { addsPods, podsFor, styleOf } from "../styles/styles.ts";
import { type Aim, converge, type RoutingPlan, type RoutingSubject } from "../traffic/converge.ts";
import type { HeldSnapshot, Snapshot } from "./snapshot.ts";

/** Enough to undo a release, which has to work without the workload too. */
export type Remains = Pick<Snapshot, "rollout" | "context"> & Partial<Pick<Snapshot, "hold" | "observed">>;

export function storedAim({ status }: Rollout): Aim {
  const { wanted, stableRevision, canaryRevision } = status?.traffic ?? {};
  return { wanted, stableRevision, canaryRevision };
}

/** From the moment of a cancellation: a route that someone has just removed must not be put back. */
export function aimOnCancelling(rollout: Rollout): Aim | undefined {
  return rollout.status?.traffic && { ...storedAim(rollout), wanted: undefined };
}

export function copiesFor({ rollout, hold, context }: Remains): Copies {
  const { metadata, spec } = rollout;
  if (rollingStyleOf(rollout) !== "Canary" && hold?.style !== "canary") return { spent: [] };
  return copiesOf(context.view, { namespace: metadata.namespace, name: spec.workloadRef.name }, hold);
}

export function allCopies(remains: Remains): Copies["spent"] {
  const { current, spent } = copiesFor(remains);
  return current ? [...spent, current] : spent;
}

/** Every pod that a Service may select: the workload's, and those of any copy. */
export function podsBehind(remains: Remains): Pod[] {
  return [...new Set([...(remains.observed?.pods ?? []), ...podsOfCopies(remains.context.view, allCopies(remains))])];
}

function hasteOf({ rollout, observed }: Remains): RoutingSubject["haste"] {
  if (!observed || isTerminating(rollout) || rollout.spec.disabled) return "abandon";
  const { phase, conditions } = rollout.status ?? {};
  if (phase !== "Progressing") return "abandon";
  return findCondition(conditions, "Progressing")?.reason === "Cancelling" ? "rollback" : undefined;
}

/** Undefined if it routes nothing itself, or nothing can have been routed. */
export function routingSubjectOf(remains: Remains): RoutingSubject | undefined {
  const { rollout, context } = remains;
  const routing = routingOf(rollout);
  if (!routing || (!rollout.status?.traffic && releaseProblems(rollout).length > 0)) return undefined;
  const { disableGenerateCanaryService, patchPodTemplateMetadata } = planOf(rollout);
  const type = kindFor(rollout.spec.workloadRef)?.type;
  return {
    owner: { resource: ROLLOUTS, object: rollout },
    context,
    routing,
    record: rollout.status?.traffic,
    canaryService: !disableGenerateCanaryService,
    haste: hasteOf(remains),
    ending: findCondition(rollout.status?.conditions, "Progressing")?.reason === "Finalising",
    revisions: {
      label: type === "deployment" || type === "cloneset" ? LABEL.templateHash : LABEL.revision,
      pods: podsBehind(remains),
      patched: rollingStyleOf(rollout) === "Canary" ? patchPodTemplateMetadata?.labels : undefined,
    },
  };
}

export function routeTo(remains: Remains, aim: Aim): RoutingPlan | undefined {
  const subject = routingSubjectOf(remains);
  return subject && converge(subject, aim);
}

export function isRoutedTo(remains: Remains, aim: Aim): boolean {
  return routeTo(remains, aim)?.settled ?? true;
}

/** The end of the time that a step's pods get to be known to the load balancers, before the step's routes are written. */
export function routesDueAt(rollout: Rollout, { currentStepState, lastUpdateTime = "" }: CanaryStatus): number {
  if (currentStepState === "BeforeStepUpgrade" || currentStepState === "StepUpgrade") return Infinity;
  const routing = routingOf(rollout);
  const grace = routing && currentStepState === "StepTrafficRouting" ? graceOf(routing) : 0;
  return grace > 0 ? secondsAfter(lastUpdateTime, grace) : 0;
}

/** In the partition style, a step that takes every pod leaves none to keep requests on. */
export function takesAllPods(snapshot: HeldSnapshot, index: number): boolean {
  const { rollout, observed } = snapshot;
  return rollingStyleOf(rollout) === "Partition" && podsOfStep(snapshot, index) >= observed.replicas;
}

function podsOfStep({ rollout, kind, hold, observed }: HeldSnapshot, index: number): number {
  return podsFor(styleOf(kind, hold), stepsOf(rollout)[index - 1]?.replicas, observed.replicas);
}

export function readyPodsOf(pods: readonly Pod[], revision: string | undefined): number {
  return count(pods, (pod) => isReady(pod) && revisionOf(pod) === hashOf(revision ?? ""));
}

/** Whether a new pin would move the requests of many pods to a few, as after a jump back from a large step. */
export function wouldOverloadStable(snapshot: HeldSnapshot, index: number): boolean {
  const { rollout, hold, observed } = snapshot;
  if (storedAim(rollout).stableRevision !== undefined) return false;
  const stable = readyPodsOf(observed.pods, hold.stable);
  const expected = observed.replicas - (addsPods(hold) ? 0 : podsOfStep(snapshot, index));
  return stable < expected && stable < count(observed.pods, isReady) - stable;
}

/** An ordered update begins at the highest ordinal, so the pods that a step leaves may all be superseded ones. */
export function takesLastStablePod(snapshot: HeldSnapshot, index: number): boolean {
  const { kind, workload, hold, observed } = snapshot;
  if (kind.type !== "statefulset") return false;
  if ((workload as AdvancedStatefulSet).spec.updateStrategy?.rollingUpdate?.unorderedUpdate) return false;
  const updated = new Set(observed.updated);
  const ordinal = ({ metadata: { name } }: Pod): number => Number(name.slice(name.lastIndexOf("-") + 1));
  const lowestStable = observed.pods
    .filter((pod) => !updated.has(pod))
    .sort((a, b) => ordinal(a) - ordinal(b))
    .findIndex((pod) => revisionOf(pod) === hashOf(hold.stable ?? ""));
  return lowestStable >= observed.replicas - podsOfStep(snapshot, index);
}

/** The split, if it sends the new pods less than they get now. Matches are taken to fit few requests. */
export function lesserSplit(split: Split | undefined, { wanted }: Aim): Split | undefined {
  const share = (each: Split): number => (each.weight ?? 0) + (each.matches ? 0.5 : 0);
  return split && wanted && share(split) < share(wanted) ? split : undefined;
}

export function stepAim(snapshot: HeldSnapshot, progress: CanaryStatus): Aim {
  const { rollout, hold, observed, context } = snapshot;
  const { currentStepIndex: index = 1, currentStepState } = progress;
  const [stored, split] = [storedAim(rollout), splitOf(stepsOf(rollout)[index - 1])];
  if (!split) return {};
  if (takesAllPods(snapshot, index)) return { ...stored, stableRevision: undefined };
  const unsafe = wouldOverloadStable(snapshot, index) || takesLastStablePod(snapshot, index);
  const pinned = { ...stored, stableRevision: unsafe ? undefined : hold.stable };
  if (copiesFor(snapshot).spent.length > 0) return { ...pinned, wanted: undefined };
  if (context.now >= routesDueAt(rollout, progress))
    return { ...pinned, wanted: split, canaryRevision: observed.podTemplateHash || stored.canaryRevision };
  // People jump back when the new pods are unwell, so the requests must not wait until those pods are ready.
  const back = currentStepState !== "StepTrafficRouting" && (hold.step ?? 0) > index;
  return { ...pinned, wanted: (back && lesserSplit(split, stored)) || stored.wanted };
}
