import type { BatchRelease } from "#api/rollout/batch-release";
import { holdOf } from "#api/rollout/hold";
import { rolloutKind } from "#api/rollout/kind";
import {
  type CanaryStep,
  isRouted,
  pauseAfter,
  progressOf,
  type RollingStyle,
  type Rollout,
  restsRolledBack,
  rollingStyleOf,
  routingOf,
  sharedRoutingOf,
  splitOf,
  stepsOf,
} from "#api/rollout/schema";
import type { Split, TrafficStatus } from "#api/rollout/traffic-schema";
import { gatePolicyOf } from "#api/rollout-gates/gate";
import { findCondition } from "#kube/conditions";
import { counted } from "#kube/lists";
import type { View } from "#runtime/view";
import { hashOf } from "#workload/revisions/revisions";
import { rolloutSource } from "#workload/sources";
import { describeRollback, type GateReport, type RollbackReport, rollbackOf } from "#workload/status/gates";
import { bad, busy, describePod, good, type Overview, type Summary, type Viewer } from "#workload/status/overview";
import { HEALTHY } from "../batch/min-ready-report.ts";
import { isCurrent } from "../commands.ts";
import { gateSource, runSource } from "../gates/sources.ts";
import { rolloutHint } from "../hints.ts";
import { hasStable } from "../hold/controller.ts";
import { copiesOf, podsOfCopies } from "../kinds/canary-copy.ts";
import { type Observed, type ReleaseTarget, revisionOf, type WorkloadKind } from "../kinds/kind.ts";
import { kindFor } from "../kinds/kinds.ts";
import { wasRecreated } from "../machine/interruption.ts";
import { startsAgain } from "../machine/rollback.ts";
import { EXCEPTION } from "../machine/waits.ts";
import { isInRelease } from "../markers.ts";
import { releaseSource } from "../sources.ts";
import { describeSplit } from "../traffic/routes.ts";
import { trafficRoutingSource } from "../traffic/shared/holders.ts";
import { failureStands, judgesOf, presentRuns, reportOfRun } from "./gate-report.ts";
import { releaseLineOf } from "./release-line.ts";
import { describeTraffic } from "./traffic.ts";

/**
 * `idle`: there has been no release yet. `unstaged`: the template has changed with no release, and all pods have it.
 * `unmanaged`: the Rollout is disabled, going, or has no workload. `failed`: cancelled, rolled back, or stopped by a gate.
 */
export type ReleaseOutcome =
  "running" | "awaiting approval" | "succeeded" | "failed" | "idle" | "unstaged" | "unmanaged";

/** What `trimtab rollout status -o json` prints. */
interface ReleaseReport {
  readonly namespace?: string;
  readonly name: string;
  readonly workload: { readonly kind: string; readonly name: string };
  readonly outcome: ReleaseOutcome;
  readonly message: string;
  readonly steps: number;
  /** These four are absent while the status is not about the workload's present template. */
  readonly step?: number;
  readonly state?: string;
  readonly revision?: string;
  readonly stableRevision?: string;
  readonly style: RollingStyle;
  /** Absent if it routes nothing. `steps` has each step's split, or null. */
  readonly traffic?: Pick<TrafficStatus, "wanted" | "inForce"> & {
    readonly trafficRouting?: string;
    readonly steps: readonly (Split | null)[];
  };
  readonly replicas: { readonly desired: number; readonly updated: number; readonly available: number };
  /** The runs of the present or the last attempt. Absent if no gate has judged it. */
  readonly gates?: readonly GateReport[];
  /** From the start of a rollback, for as long as the workload keeps the rejected template. */
  readonly rolledBack?: RollbackReport;
}

export interface ReleaseOverview extends Overview {
  readonly outcome: ReleaseOutcome;
  readonly report: ReleaseReport;
}

interface Seen {
  readonly kind: WorkloadKind;
  readonly workload: ReleaseTarget;
  readonly observed: Observed;
}

/** Whether the Rollout's status is about the template that the workload has now. */
function describes(rollout: Rollout, { workload, observed }: Seen): boolean {
  if (isInRelease(workload)) return isCurrent(rollout, workload);
  const { canaryRevision, outdated } = progressOf(rollout.status) ?? {};
  const { settled, revision, pods, updated, replicas } = observed;
  // The template may have changed and changed back, unseen by the controller.
  const moving = updated.length < Math.min(pods.length, replicas);
  return settled && revision === canaryRevision && !outdated && !moving;
}

function restingOutcome(rollout: Rollout, seen: Seen): ReleaseOutcome {
  const { workload, observed } = seen;
  const succeeded = findCondition(rollout.status?.conditions, "Succeeded")?.status;
  const same = !isInRelease(workload) && observed.revision === progressOf(rollout.status)?.canaryRevision;
  if (same && wasRecreated(rollout)) return "failed";
  if (describes(rollout, seen)) return succeeded === undefined ? "idle" : succeeded === "True" ? "succeeded" : "failed";
  const done = observed.updated.filter((pod) => observed.available.has(pod)).length >= observed.replicas;
  return observed.settled && done && !isInRelease(workload) ? "unstaged" : "running";
}

/** The workload is looked at too, so that an earlier release's result never passes for that of a later change. */
function outcomeOf(rollout: Rollout, seen: Seen | undefined): ReleaseOutcome {
  const { metadata, status } = rollout;
  if (status?.observedGeneration !== metadata.generation) return "running";
  if (status?.phase === "Healthy") return seen ? restingOutcome(rollout, seen) : "running";
  if (status?.phase !== "Progressing") return "unmanaged";
  const { currentStepIndex = 0, currentStepState } = progressOf(status) ?? {};
  const waiting =
    pauseAfter(rollout, currentStepIndex) === undefined &&
    currentStepState === "StepPaused" &&
    !progressOf(status)?.promoteFull &&
    !progressOf(status)?.outdated &&
    findCondition(status.conditions, "Progressing")?.reason === "InRolling";
  return waiting && seen && describes(rollout, seen) ? "awaiting approval" : "running";
}

/** A release that a gate or an abort has stopped. It has failed once nothing more happens without the user. */
function stoppage(rollout: Rollout, seen: Seen, view: View): { outcome: ReleaseOutcome; verdict: Summary } | undefined {
  const { kind, workload, observed } = seen;
  const [hold, rollback] = [holdOf(workload), rollbackOf(workload)];
  if (!hold || !isCurrent(rollout, workload) || rollout.status?.observedGeneration !== rollout.metadata.generation)
    return undefined;
  const hint = (verb: string): string => rolloutHint(verb, rollout);
  if (rollback) {
    if (!restsRolledBack(rollout)) {
      const begun = findCondition(rollout.status?.conditions, "Progressing")?.reason === "Cancelling";
      const text = begun ? rollout.status?.message : undefined;
      return { outcome: "running", verdict: bad(text ?? `the release is being rolled back: ${rollback.message}`) };
    }
    return startsAgain({ rollout, hold, observed })
      ? { outcome: "running", verdict: busy("The release is starting again.") }
      : { outcome: "failed", verdict: bad(`${describeRollback(rollback)} Apply another, or run ${hint("retry")}.`) };
  }
  const failures = judgesOf(rollout, workload, view).filter(({ gate, run }) => run && failureStands(gate, run));
  const rejecting = failures.find(({ gate }) => gatePolicyOf(gate).mode === "RollBack");
  const { gate, run } = rejecting ?? failures[0] ?? {};
  if (!gate) return undefined;
  const fact = `Gate ${gate.metadata.name} has stopped the release: ${run?.status?.message}.`;
  if (!rejecting) return { outcome: "failed", verdict: bad(`${fact} Run ${hint("abort")} or ${hint("override")}.`) };
  return hasStable({ kind, workload, hold, context: { view } })
    ? { outcome: "running", verdict: bad(fact) }
    : { outcome: "failed", verdict: bad(`${fact} The stable revision is gone, so apply a template that works.`) };
}

const STYLE_FACTS = { Partition: [], Canary: ["canary style"], BlueGreen: ["blue-green"] };

const ENDINGS: Partial<Record<ReleaseOutcome, Summary>> = {
  succeeded: good("The release has succeeded."),
  failed: bad("The release was cancelled or rolled back."),
  idle: good("No release is under way."),
  unstaged: good("The template changed with no release, and every pod has it."),
};

function verdictOf(rollout: Rollout, outcome: ReleaseOutcome, seen: Seen | undefined, release?: BatchRelease): Summary {
  const { metadata, status } = rollout;
  const { conditions, message = "", phase } = status ?? {};
  const canaryStatus = progressOf(status);
  const trouble = conditions?.find(({ type, status: is }) => [EXCEPTION, HEALTHY.type].includes(type) && is === "True");
  if (trouble && outcome === "failed") return bad(trouble.message ?? "");
  const ending = ENDINGS[outcome];
  if (ending) return ending;
  if (outcome === "unmanaged") return rollout.spec.disabled && !seen ? good(message) : bad(message);
  if (seen && phase === "Healthy" && !isInRelease(seen.workload))
    return busy("The workload is changing with no release.");
  const outdated = seen && isInRelease(seen.workload) && !describes(rollout, seen) && !rollout.spec.strategy.paused;
  if (phase !== "Progressing" || outdated) return busy("The release is starting.");
  const notes = [release?.status?.message, trouble?.message];
  const unready = (canaryStatus?.canaryReadyReplicas ?? 0) < (canaryStatus?.canaryReplicas ?? 0);
  const rests = findCondition(conditions, "Ready")?.status !== "False";
  const plain = outcome === "awaiting approval" && !unready && rests;
  const step = canaryStatus?.currentStepIndex ?? 0;
  const timed = !unready && findCondition(conditions, "Ready")?.reason === "TimedPause";
  const lead = plain
    ? `Waiting for approval: trimtab rollout approve ${metadata.name} -n ${metadata.namespace}`
    : timed
      ? `Step ${step} of ${stepsOf(rollout).length} is in a pause of ${pauseAfter(rollout, step)} s.`
      : message;
  const text = notes.reduce<string>((all, note) => (note && !all.includes(note) ? `${all} (${note})` : all), lead);
  return { text, health: trouble?.type === HEALTHY.type ? "bad" : "busy" };
}

function reportOf(rollout: Rollout, outcome: ReleaseOutcome, message: string, seen: Seen | undefined): ReleaseReport {
  const { namespace, name } = rollout.metadata;
  const { kind, name: workloadName } = rollout.spec.workloadRef;
  const progress = seen && describes(rollout, seen) ? progressOf(rollout.status) : undefined;
  const { replicas = 0, updated, available } = seen?.observed ?? {};
  return {
    ...{ namespace, name, workload: { kind, name: workloadName }, outcome, message, steps: stepsOf(rollout).length },
    style: rollingStyleOf(rollout),
    step: progress?.currentStepIndex,
    state: progress?.currentStepState,
    revision: progress?.canaryRevision,
    stableRevision: progress?.stableRevision,
    replicas: { desired: replicas, updated: updated?.length ?? 0, available: available?.size ?? 0 },
  };
}

function stepLabel(rollout: Rollout, step: CanaryStep, index: number): string {
  const [split, seconds] = [routingOf(rollout) && splitOf(step), pauseAfter(rollout, index)];
  const ends = index === stepsOf(rollout).length && seconds === 0;
  const after = seconds === undefined ? "approve" : !ends && `wait ${seconds} s`;
  const pods = typeof step.replicas === "number" ? counted(step.replicas, "pod") : `${step.replicas} of pods`;
  return [pods, split && describeSplit(split), after].filter(Boolean).join(", ");
}

/** Its own routing, or that of the TrafficRouting that it shares. */
function trafficOf(rollout: Rollout, view: View): ReleaseReport["traffic"] {
  const [name, { namespace }] = [sharedRoutingOf(rollout), rollout.metadata];
  if (!isRouted(rollout)) return undefined;
  const own = routingOf(rollout);
  const { wanted, inForce } =
    (own ? rollout : view.peek(trafficRoutingSource, { namespace, name }))?.status?.traffic ?? {};
  return {
    wanted,
    inForce,
    trafficRouting: name,
    steps: stepsOf(rollout).map((step) => (own && splitOf(step)) ?? null),
  };
}

export const rolloutViewer: Viewer<ReleaseOverview> = {
  kind: rolloutKind,
  optional: [releaseSource, trafficRoutingSource, gateSource, runSource],
  overview(address, view, now) {
    const rollout = view.get(rolloutSource, address);
    if (!rollout) return undefined;
    const { workloadRef } = rollout.spec;
    const kind = kindFor(workloadRef);
    const workload = kind && view.get(kind.source, { namespace: address.namespace, name: workloadRef.name });
    const seen = workload && { kind, workload, observed: kind.observe(workload, { view, now }) };
    const { pods: own = [], updated = [], ready = [], replicas = 0 } = seen?.observed ?? {};
    // The canary Deployment serves until the clean-up removes it.
    const copied = rollingStyleOf(rollout) === "Canary" && workload ? copiesOf(view, workload.metadata).spent : [];
    const pods = [...new Set([...own, ...podsOfCopies(view, copied)])];
    const traffic = trafficOf(rollout, view);
    const stopped = seen && stoppage(rollout, seen, view);
    const outcome = stopped?.outcome ?? outcomeOf(rollout, seen);
    const verdict = stopped?.verdict ?? verdictOf(rollout, outcome, seen, view.peek(releaseSource, address));
    const runs = seen && describes(rollout, seen) ? presentRuns(rollout, view) : [];
    const gates = runs.length > 0 ? runs.map(reportOfRun) : undefined;
    const {
      currentStepIndex = 0,
      stableRevision = "",
      podTemplateHash = "",
      outdated,
    } = progressOf(rollout.status) ?? {};
    // Under a template that is held, the release's pods are not the updated ones.
    const released = outdated && rollout.status?.phase === "Progressing" ? hashOf(podTemplateHash) : undefined;
    const at =
      outcome === "succeeded"
        ? Infinity
        : rollout.status?.phase === "Progressing" && seen && describes(rollout, seen)
          ? currentStepIndex
          : 0;
    const isUpdated = new Set(updated);
    const samples = new Map([...updated, ...pods].map((pod) => [revisionOf(pod), pod]));
    const report = {
      ...reportOf(rollout, outcome, verdict.text, seen),
      ...{ traffic, gates, rolledBack: workload && rollbackOf(workload) },
    };
    const undecided =
      outcome === "running" && !!gates?.some(({ mode, phase }) => mode !== "Observe" && phase === "Inconclusive");
    const atRest =
      !!workload && !isInRelease(workload) && (rollout.spec.disabled || rollout.status?.phase === "Healthy");
    return {
      outcome,
      report,
      release: { ...releaseLineOf(report, Number.isFinite(at) && at > 0 ? at : undefined), atRest, undecided },
      gates,
      traffic: traffic && describeTraffic(traffic),
      facts: [
        `${workloadRef.kind} ${workloadRef.name}`,
        `replicas ${replicas}`,
        ...STYLE_FACTS[rollingStyleOf(rollout)],
      ],
      progress: { done: ready.length, total: replicas, label: "updated and ready" },
      steps: stepsOf(rollout).map((step, i) => ({
        label: stepLabel(rollout, step, i + 1),
        state: i + 1 < at ? "done" : i + 1 === at ? "current" : "ahead",
      })),
      verdict,
      revisions: [...samples].map(([hash, pod]) => ({
        hash,
        role: isUpdated.has(pod)
          ? "update"
          : !own.includes(pod) || hash === released
            ? "canary"
            : hash === hashOf(stableRevision)
              ? "stable"
              : "old",
        summary: pod.spec.containers.map(({ image }) => image).join(", "),
      })),
      pods: pods.map((pod) => ({
        pod,
        revision: revisionOf(pod),
        updated: isUpdated.has(pod),
        ...describePod(pod, 0, now),
      })),
    };
  },
};
