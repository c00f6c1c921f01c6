/** Workloads whose pods Kubernetes' own controllers replace. The dry run leaves those out, so only a Rollout's steps are known. */

import { holdOf } from "../../api/rollout/hold.ts";
import { failuresTolerated, pauseAfter, type Rollout, stepsOf } from "../../api/rollout/schema.ts";
import { isCurrent } from "../../features/rollout/commands.ts";
import { handedBack } from "../../features/rollout/hold/record.ts";
import type { Observed, PastRevision, ReleaseTarget } from "../../features/rollout/kinds/kind.ts";
import { kindFor, WORKLOAD_KINDS } from "../../features/rollout/kinds/kinds.ts";
import { mayRollBackInBatches } from "../../features/rollout/machine/snapshot.ts";
import { isInRelease } from "../../features/rollout/markers.ts";
import { runsOn } from "../../features/rollout/styles/on-delete.ts";
import { podsFor, styleNameOf, styleOf } from "../../features/rollout/styles/styles.ts";
import { type Resource, sameResource } from "../../kube/resource.ts";
import type { KubeObject } from "../../kube/types.ts";
import type { Context } from "../../runtime/feature.ts";
import { templateIdOf } from "../../workload/owners/replica-set.ts";
import { nodeSource } from "../../workload/sources.ts";
import { describePod } from "../../workload/status/overview.ts";
import type { ObjectForecast } from "./report.ts";

export interface ReleaseStep {
  /** How many pods are new by its end. */
  readonly pods: number;
  readonly after: string;
}

export interface ReleaseForecast {
  readonly rollout: string;
  /** None for a rollback, or once the steps are over. */
  readonly steps: readonly ReleaseStep[];
  /** The step that a release under way is at, from 1. The change does not start it over. */
  readonly at?: number;
  /** How many pods are still old at the end of the last step. They follow it with no pause. */
  readonly rest?: number;
  /** Why the step under way cannot be left. */
  readonly unhealthy?: string;
  readonly rollback?: true;
  /** The Rollout lets go, and Kubernetes updates the `rest`. */
  readonly disabled?: true;
  /** No step advances until the Rollout is resumed. */
  readonly paused?: true;
}

/** Pods that are only starting are taken to become ready, as everywhere in a forecast. */
function failingPods(rollout: Rollout, { updated }: Observed, now: number): string | undefined {
  const failing = updated
    .map((pod) => ({ name: pod.metadata.name, ...describePod(pod, 0, now) }))
    .filter(({ health }) => health === "bad");
  const [first] = failing;
  return first && failing.length > failuresTolerated(rollout, updated.length)
    ? `more new pods fail than failureThreshold allows, and pod ${first.name} is ${first.state}`
    : undefined;
}

/** What is observed of a template that has only just arrived may be about the one before. */
function oldPods(rollout: Rollout, workload: ReleaseTarget, { pods, updated }: Observed): number {
  return pods.length - (isCurrent(rollout, workload) ? updated.length : 0);
}

/** The size of a DaemonSet that has no status yet. */
function nodesFor({ spec }: ReleaseTarget, { view }: Context): number {
  return view.all(nodeSource).filter(({ metadata }) => runsOn(spec.template.spec, metadata.name, view)).length;
}

export function releaseOf(rollout: Rollout, workload: ReleaseTarget, context: Context): ReleaseForecast | undefined {
  const kind = kindFor(rollout.spec.workloadRef);
  if (!kind) return undefined;
  const { name } = rollout.metadata;
  const observed = kind.observe(workload, context);
  if (rollout.spec.disabled) {
    const rest = context.gates.KeepWorkloadPausedOnRolloutDeletion ? 0 : oldPods(rollout, workload, observed);
    return { rollout: name, steps: [], disabled: true, rest: rest || undefined };
  }
  const hold = holdOf(workload);
  const present = templateIdOf(workload.spec.template);
  const isStable = ({ label, template }: PastRevision): boolean =>
    label === hold?.stable && templateIdOf(template) === present;
  const back =
    !hold?.unchanged && !mayRollBackInBatches({ rollout, kind }) && kind.history(workload, context.view).some(isStable);
  if (back || hold?.ending === "back") return { rollout: name, steps: [], rollback: true };
  const style = styleOf(kind, { style: styleNameOf(kind, workload, context.gates) });
  const size =
    kind.type === "daemonset" && !workload.status?.observedGeneration ? nodesFor(workload, context) : observed.replicas;
  const steps = stepsOf(rollout).map(({ replicas }, i) => {
    const seconds = pauseAfter(rollout, i + 1);
    const after = seconds === undefined ? "waits for approval" : seconds > 0 ? `pauses for ${seconds} s` : "goes on";
    return { pods: podsFor(style, replicas, size), after };
  });
  const at = isCurrent(rollout, workload) ? rollout.status?.canaryStatus?.currentStepIndex : undefined;
  const paused = rollout.spec.strategy.paused || undefined;
  if (hold?.ending) return { rollout: name, steps: [], at, paused };
  const rest = size - (steps.at(-1)?.pods ?? 0) || undefined;
  return {
    rollout: name,
    steps,
    at,
    rest,
    unhealthy: at ? failingPods(rollout, observed, context.now) : undefined,
    paused,
  };
}

/** What an edit of a Rollout means for a native workload that is in mid-release. */
export function releaseUnder(rollout: Rollout, context: Context): Pick<ObjectForecast, "release" | "because"> {
  const kind = kindFor(rollout.spec.workloadRef);
  const address = { namespace: rollout.metadata.namespace, name: rollout.spec.workloadRef.name };
  const workload = kind?.resource.group === "apps" ? context.view.get(kind.source, address) : undefined;
  if (!kind || !workload || !isInRelease(workload)) return {};
  const release = releaseOf(rollout, workload, context);
  const stands = release?.disabled ? !release.rest : release?.paused;
  if (stands || oldPods(rollout, workload, kind.observe(workload, context)) === 0) return { release };
  return {
    release,
    because: [`the release goes on, and a ${kind.resource.kind} always recreates its pods`],
  };
}

/** A workload without what a release holds in it, which is no change of its owner's. */
export function asWritten<T extends KubeObject>(resource: Resource, object: T): T | ReleaseTarget {
  const kind = WORKLOAD_KINDS.find((each) => sameResource(each.resource, resource));
  const hold = holdOf(object);
  return kind && hold ? handedBack(kind, object as KubeObject as ReleaseTarget, hold) : object;
}
