import { EPHEMERAL_JOBS, type EphemeralJob, ephemeralJobKind, RUN_ANNOTATION } from "#api/ephemeral-job/schema";
import { specProblems } from "#api/ephemeral-job/validate";
import { findCondition } from "#kube/conditions";
import { count, some } from "#kube/lists";
import type { KubeObject } from "#kube/objects";
import type { View } from "#runtime/view";
import { isInTrouble } from "#workload/pod/pod";
import { conditionFact, type Inspector } from "#workload/status/inspector";
import { bad, busy, good, type Overview, type PodRow, type Summary, UNSEEN, viewerOf } from "#workload/status/overview";
import { ttlOf } from "./plan.ts";
import { type JobPod, jobSource, mayRun, type Targets, targetsOf } from "./targets.ts";

const namesOf = (pods: readonly KubeObject[]): string => some(pods.map(({ metadata }) => metadata.name));

function targetsIfValid(job: EphemeralJob, view: View): Targets {
  return specProblems(job.spec).length > 0 ? { pods: [], leftOut: [], departed: [] } : targetsOf(job, view);
}

function rowOf({ pod, state, containers, refusal }: JobPod): PodRow {
  const row = { pod, revision: "", updated: false };
  const trouble = containers.find(isInTrouble)?.waiting;
  const exitCode = containers.find((each) => each.exitCode)?.exitCode;
  if (refusal) return { ...row, state: "Refused", health: "bad" };
  if (trouble || exitCode) return { ...row, state: trouble ?? `Exited with ${exitCode}`, health: "bad" };
  const words = {
    pending: "Queued",
    waiting: "Starting",
    running: "Running",
    succeeded: "Succeeded",
    failed: "Failed",
  };
  return { ...row, state: words[state], health: state === "succeeded" ? "good" : "busy" };
}

function verdictOf({ metadata, status }: EphemeralJob): Summary {
  if (status?.observedGeneration !== metadata.generation) return UNSEEN;
  const stalled = findCondition(status?.conditions, "Stalled");
  if (stalled) return bad(`${status?.phase}: ${stalled.message}`);
  if (status?.completionTime) return good("The job has succeeded.");
  if (status?.phase === "Paused") return busy("The job is paused.");
  return busy(status?.match ? "Running." : "Waiting for a pod that it selects.");
}

function overview(job: EphemeralJob, view: View): Overview {
  const { spec, status = {} } = job;
  const { pods } = targetsIfValid(job, view);
  // Pods that came after its end were never its targets.
  const shown = status.completionTime ? pods.filter(({ state }) => state !== "pending") : pods;
  return {
    facts: [
      `parallelism ${spec?.parallelism ?? 1}`,
      ...(spec?.replicas === undefined ? [] : [`replicas ${spec.replicas}`]),
    ],
    progress: { done: status.succeeded ?? 0, total: status.match ?? pods.length, label: "succeeded" },
    verdict: verdictOf(job),
    revisions: [],
    pods: shown.map(rowOf),
  };
}

function effects(job: EphemeralJob, _: unknown, view: View): string[] {
  const { spec, status } = job;
  if (status?.completionTime) return ["It has ended, and does not run again"];
  if (!mayRun(job)) return [`It adds no container until it has the annotation ${RUN_ANNOTATION}: "true"`];
  const { pods, leftOut } = targetsIfValid(job, view);
  const pending = pods.filter(({ state }) => state === "pending").map(({ pod }) => pod);
  const served = count(pods, ({ containers }) => containers.length > 0);
  const added = (): string =>
    spec.template.ephemeralContainers.map(({ name, image }) => `${name} (${image})`).join(", ");
  const pace = spec.paused ? "once it is unpaused" : `${spec.parallelism ?? 1} at a time`;
  return [
    pending.length > 0
      ? `Adds ${added()} to ${pending.length} of the pods, ${pace}, for as long as they live: ${namesOf(pending)}`
      : "It has no pod to add containers to at present",
    ...(served > 0 ? [`${served} of the pods keep the containers that they have got`] : []),
    ...(leftOut.length > 0 ? [`Left out, for an ephemeral container of the same name: ${namesOf(leftOut)}`] : []),
  ];
}

export const ephemeralJobInspector: Inspector<EphemeralJob> = {
  resource: EPHEMERAL_JOBS,
  viewer: viewerOf(ephemeralJobKind, jobSource, overview),
  facts: (job) => [
    ...conditionFact(
      job,
      "JobFailed",
      "see the container's log with `kubectl logs POD -c CONTAINER`, and make a new job",
    ),
    ...conditionFact(job, "JobError", "correct that, and make a new job"),
  ],
  effects,
  dormancy: {
    asleep: (job) =>
      job.status?.completionTime || mayRun(job)
        ? undefined
        : `adds no container until someone runs \`kubectl annotate\` on it with ${RUN_ANNOTATION}=true`,
    wakes: (job) =>
      job.status?.completionTime ? `is deleted once it has been finished for ${ttlOf(job)} s` : undefined,
  },
};
