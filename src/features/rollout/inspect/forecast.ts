/** The forecast of a release of a native workload. No dry run includes Kubernetes' controllers, so only the steps are known. */

import { type Hold, holdOf, isGoingBack } from "#api/rollout/hold";
import { failuresTolerated, pauseAfter, progressOf, type Rollout, stepsOf } from "#api/rollout/schema";
import type { KubeObject } from "#kube/objects";
import { sameResource } from "#kube/resource";
import type { Context } from "#runtime/context";
import type { Subject } from "#runtime/telemetry/events";
import type { View } from "#runtime/view";
import { eligibleNodeCount } from "#workload/native/daemonset";
import { templateIdOf } from "#workload/native/deployment";
import { hashOf } from "#workload/revisions/revisions";
import type { ReleaseForecast, ReleaseInspector } from "#workload/status/inspector";
import { describePod } from "#workload/status/overview";
import { APPROVAL, isCurrent } from "../commands.ts";
import { handedBack } from "../hold/record.ts";
import { copiesOf, podsOfCopies } from "../kinds/canary-copy.ts";
import { type Observed, type ReleaseTarget, revisionOf, type WorkloadKind } from "../kinds/kind.ts";
import { kindFor, WORKLOAD_KINDS } from "../kinds/kinds.ts";
import { startsAgain } from "../machine/rollback.ts";
import { mayRollBackInBatches } from "../machine/snapshot.ts";
import { isInRelease } from "../markers.ts";
import { podsFor, styleNameOf, styleOf } from "../styles/styles.ts";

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

/** Just after a template change, the observed counts may still be those of the template before. */
function oldPods(rollout: Rollout, workload: ReleaseTarget, { pods, updated }: Observed): number {
  return pods.length - (isCurrent(rollout, workload) ? updated.length : 0);
}

function isThirdTemplate(kind: WorkloadKind, workload: ReleaseTarget, hold: Hold, { view }: Context): boolean {
  const { style, revision, ending } = hold;
  if (style !== "blue-green" || revision === undefined || ending) return false;
  const released = kind.history(workload, view).find(({ label }) => hashOf(label) === hashOf(revision));
  return templateIdOf(workload.spec.template) !== (released ? templateIdOf(released.template) : revision);
}

export function hasStableTemplate(
  kind: WorkloadKind,
  workload: ReleaseTarget,
  stable: string | undefined,
  view: View,
): boolean {
  const present = templateIdOf(workload.spec.template);
  return kind
    .history(workload, view)
    .some(({ label, template }) => label === stable && templateIdOf(template) === present);
}

/** The workload has a rejected template, and nothing asks to try that again. */
export function staysRolledBack(
  rollout: Rollout | undefined,
  kind: WorkloadKind,
  workload: ReleaseTarget,
  context: Context,
): boolean {
  const hold = holdOf(workload);
  if (!hold?.rejected || hold.rejected.lifted) return false;
  return (
    !rollout || !!rollout.spec.disabled || !startsAgain({ rollout, hold, observed: kind.observe(workload, context) })
  );
}

/** The canary and blue-green styles run the new pods beside the stable ones. Undefined once that is no longer so. */
function extraPods(workload: ReleaseTarget, { pods, replicas }: Observed, view: View): number | undefined {
  const { style, stable = "" } = holdOf(workload) ?? {};
  if (style !== "canary" && style !== "blue-green") return undefined;
  const own = pods.filter((pod) => revisionOf(pod) === hashOf(stable));
  const all = new Set([...pods, ...podsOfCopies(view, copiesOf(view, workload.metadata).spent)]);
  return own.length >= replicas ? all.size - own.length : undefined;
}

export function releaseOf(rollout: Rollout, workload: ReleaseTarget, context: Context): ReleaseForecast | undefined {
  const kind = kindFor(rollout.spec.workloadRef);
  if (!kind || staysRolledBack(rollout, kind, workload, context)) return undefined;
  const { name } = rollout.metadata;
  const observed = kind.observe(workload, context);
  if (rollout.spec.disabled) {
    const rest = context.gates.KeepWorkloadPausedOnRolloutDeletion ? 0 : oldPods(rollout, workload, observed);
    return { rollout: name, steps: [], disabled: true, rest: rest || undefined };
  }
  const hold = holdOf(workload);
  const progress = isCurrent(rollout, workload) && !hold?.rejected ? progressOf(rollout.status) : undefined;
  const removes = extraPods(workload, observed, context.view);
  if (progress?.abort && hold && !isGoingBack(hold))
    return { rollout: name, steps: [], rollback: true, returning: observed.updated.length, removes };
  const back =
    !hold?.unchanged &&
    !mayRollBackInBatches({ rollout, kind }) &&
    hasStableTemplate(kind, workload, hold?.stable, context.view);
  if (back || (hold && isGoingBack(hold))) return { rollout: name, steps: [], rollback: true, removes };
  if (hold && isThirdTemplate(kind, workload, hold, context))
    return { rollout: name, steps: [], held: "blue-green has room for two versions, and a release is under way" };
  const style = styleOf(kind, { style: styleNameOf(kind, workload, context.gates) });
  const size =
    kind.type === "daemonset" && !workload.status?.observedGeneration
      ? eligibleNodeCount(workload.spec.template.spec, context.view)
      : observed.replicas;
  const steps = stepsOf(rollout).map(({ replicas }, i) => {
    const seconds = pauseAfter(rollout, i + 1);
    const after = seconds === undefined ? "waits for approval" : seconds > 0 ? `pauses for ${seconds} s` : "goes on";
    return { pods: podsFor(style, replicas, size), after };
  });
  const at = progress?.currentStepIndex;
  const paused = rollout.spec.strategy.paused || undefined;
  // A pause holds back steps, and these are over.
  if (hold?.ending) return { rollout: name, steps: [], at };
  const unhealthy = at ? failingPods(rollout, observed, context.now) : undefined;
  // The canary Deployment's pods are not kept, so the workload's own are all still to come.
  const restAfter = (pods: number): number | undefined =>
    Math.max(size - (hold?.style === "canary" ? 0 : pods), 0) || undefined;
  if (progress?.promoteFull)
    return {
      rollout: name,
      steps: [],
      at,
      rest: restAfter(observed.updated.length),
      unhealthy,
      paused,
      promoted: true,
    };
  const leaving = at && !unhealthy && progress?.currentStepState === APPROVAL.currentStepState;
  return {
    rollout: name,
    steps,
    at: leaving ? at + 1 : at,
    rest: restAfter(steps.at(-1)?.pods ?? 0),
    unhealthy,
    paused,
  };
}

/** What an edit of a Rollout means for a native workload that is in mid-release. */
export function releaseUnder(rollout: Rollout, context: Context): ReturnType<ReleaseInspector<Rollout>["afterEdit"]> {
  const kind = kindFor(rollout.spec.workloadRef);
  const address = { namespace: rollout.metadata.namespace, name: rollout.spec.workloadRef.name };
  const workload = kind?.resource.group === "apps" ? context.view.get(kind.source, address) : undefined;
  if (!kind || !workload || !isInRelease(workload)) return {};
  const release = releaseOf(rollout, workload, context);
  if (!release) return {};
  const recreates = `a ${kind.resource.kind} always recreates its pods`;
  if (release.removes !== undefined) return { release };
  if (release.returning !== undefined)
    return { release, because: release.returning > 0 ? [`the release is aborted, and ${recreates}`] : [] };
  const stands = release.disabled ? !release.rest : (release.paused ?? release.held);
  if (stands || oldPods(rollout, workload, kind.observe(workload, context)) === 0) return { release };
  return { release, because: [`the release goes on, and ${recreates}`] };
}

export function asWritten({ resource, object }: Subject): KubeObject {
  const kind = WORKLOAD_KINDS.find((each) => sameResource(each.resource, resource));
  const hold = holdOf(object);
  return kind && hold ? handedBack(kind, object as ReleaseTarget, hold) : object;
}
