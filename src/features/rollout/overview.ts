import { LABEL } from "../../api/keys.ts";
import { rolloutKind } from "../../api/rollout/kind.ts";
import { pauseAfter, type Rollout, type Step, stepsOf } from "../../api/rollout/schema.ts";
import { findCondition } from "../../kube/conditions.ts";
import { describePod, type Overview, type Viewer } from "../../workload/overview.ts";
import type { Pod } from "../../workload/pod.ts";
import { hashOf } from "../../workload/revisions.ts";
import type { Target } from "./driver.ts";
import { driverFor } from "./drivers.ts";
import { isInRelease } from "./markers.ts";
import { rolloutSource } from "./sources.ts";

/** `idle`: there has been no release yet. `unmanaged`: the Rollout is disabled, going, or has no workload. */
export type Outcome = "running" | "awaiting approval" | "succeeded" | "failed" | "idle" | "unmanaged";

export interface ReleaseOverview extends Overview {
  readonly outcome: Outcome;
}

/** The workload is looked at too, so that a change which the controller has not seen yet does not pass for done. */
function outcomeOf(rollout: Rollout, workload: Target | undefined): Outcome {
  const { metadata, status } = rollout;
  if (
    status?.observedGeneration !== metadata.generation ||
    (workload && isInRelease(workload) && status?.phase === "Healthy")
  )
    return "running";
  if (status?.phase === "Progressing") {
    const { currentStepIndex = 0, currentStepState } = status.canaryStatus ?? {};
    const manual = pauseAfter(rollout, currentStepIndex) === undefined;
    return manual &&
      currentStepState === "StepPaused" &&
      findCondition(status.conditions, "Progressing")?.reason === "InRolling"
      ? "awaiting approval"
      : "running";
  }
  if (status?.phase !== "Healthy") return "unmanaged";
  const succeeded = findCondition(status.conditions, "Succeeded")?.status;
  return succeeded === undefined ? "idle" : succeeded === "True" ? "succeeded" : "failed";
}

function verdictOf({ metadata, status }: Rollout, outcome: Outcome): Overview["verdict"] {
  // The sub-status message ends with whatever the batch has to add.
  const note =
    status?.phase === "Progressing" ? /, step \d+, (.*)$/.exec(status.canaryStatus?.message ?? "")?.[1] : undefined;
  const noted = (text: string): string => (note && !text.includes(note) ? `${text} (${note})` : text);
  if (outcome === "awaiting approval")
    return { text: noted(`Waiting for approval: trimtab rollout approve ${metadata.name}`), health: "busy" };
  if (outcome === "succeeded") return { text: "The release has succeeded.", health: "good" };
  if (outcome === "failed") return { text: "The release was cancelled or rolled back.", health: "bad" };
  if (outcome === "idle") return { text: "No release is under way.", health: "good" };
  const degraded = findCondition(status?.conditions, "MinReadyDegraded")?.status === "True";
  const text = status?.phase === "Healthy" || !status?.message ? "The release is starting." : noted(status.message);
  return { text, health: degraded || outcome === "unmanaged" ? "bad" : "busy" };
}

function stepLabel({ replicas, pause }: Step, last: boolean): string {
  if (last && replicas === "100%") return "100%";
  return `${replicas}, ${pause?.duration === undefined ? "approve" : `wait ${pause.duration} s`}`;
}

function revisionOf({ metadata: { labels } }: Pod): string {
  return labels?.[LABEL.templateHash] ?? hashOf(labels?.[LABEL.revision] ?? "");
}

export const rolloutViewer: Viewer<ReleaseOverview> = {
  kind: rolloutKind,
  overview(address, view, now) {
    const rollout = view.get(rolloutSource, address);
    if (!rollout) return undefined;
    const { workloadRef } = rollout.spec;
    const driver = driverFor(workloadRef);
    const workload = driver && view.get(driver.source, { namespace: address.namespace, name: workloadRef.name });
    const {
      pods = [],
      updated = [],
      ready = 0,
      replicas = 0,
    } = (workload && driver.observe(workload, { view, now })) ?? {};
    const outcome = outcomeOf(rollout, workload);
    const { currentStepIndex = 0, stableRevision = "" } = rollout.status?.canaryStatus ?? {};
    const at =
      outcome === "succeeded"
        ? Number.POSITIVE_INFINITY
        : rollout.status?.phase === "Progressing"
          ? currentStepIndex
          : 0;
    const isUpdated = new Set(updated);
    const samples = new Map([...updated, ...pods].map((pod) => [revisionOf(pod), pod]));
    return {
      outcome,
      facts: [`${workloadRef.kind} ${workloadRef.name}`, `replicas ${replicas}`],
      progress: { done: ready, total: replicas, label: "updated and ready" },
      steps: stepsOf(rollout).map((step, i, all) => ({
        label: stepLabel(step, i === all.length - 1),
        state: i + 1 < at ? "done" : i + 1 === at ? "current" : "ahead",
      })),
      verdict: verdictOf(rollout, outcome),
      revisions: [...samples].map(([hash, pod]) => ({
        hash,
        role: isUpdated.has(pod) ? "update" : hash === hashOf(stableRevision) ? "stable" : "old",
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
