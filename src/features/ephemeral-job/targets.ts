/** The pods that a job is for, and where each stands. */
import { EPHEMERAL_JOBS, type EphemeralJob, type EphemeralJobStatus, RUN_ANNOTATION } from "#api/ephemeral-job/schema";
import { byAge } from "#kube/objects";
import { matches } from "#kube/selector";
import { byNamespace, source, type View } from "#runtime/view";
import type { EphemeralState } from "#workload/pod/ephemeral";
import { isActive, type Pod, podSource } from "#workload/pod/pod";

export const SUBRESOURCE = "ephemeralcontainers";
export const UNSUPPORTED =
  "this API server cannot add ephemeral containers; that takes Kubernetes 1.23, or 1.22 with its EphemeralContainers gate";

export const jobSource = source(EPHEMERAL_JOBS);

export type PodRefusal = NonNullable<EphemeralJobStatus["refusals"]>[number];

export interface JobPod {
  readonly pod: Pod;
  readonly state: "pending" | "waiting" | "running" | "succeeded" | "failed";
  /** The job's containers in it. */
  readonly containers: readonly EphemeralState[];
  /** It has containers that have not ended, and so takes up one of `parallelism`. */
  readonly busy: boolean;
  readonly refusal?: PodRefusal;
}

/** A job that was stored before admission covered the kind has had no check of its author's rights, and may be long forgotten. */
export function mayRun({ metadata }: EphemeralJob): boolean {
  return metadata.annotations?.[RUN_ANNOTATION] === "true";
}

/** The kubelet does not start an ephemeral container again, and a wrong name cannot be edited. */
const HOPELESS = ["RunContainerError", "InvalidImageName"];

function hasFailed({ exitCode, waiting = "" }: EphemeralState): boolean {
  return Boolean(exitCode) || HOPELESS.includes(waiting);
}

export function containersOf({ metadata }: EphemeralJob, pod: Pod): EphemeralState[] {
  return pod.ephemeral?.filter(({ job }) => job === metadata.uid) ?? [];
}

function stateOf(containers: readonly EphemeralState[], refusal: PodRefusal | undefined): JobPod["state"] {
  if (containers.length === 0) return refusal?.final ? "failed" : "pending";
  if (containers.some(hasFailed)) return "failed";
  if (containers.every(({ exitCode }) => exitCode === 0)) return "succeeded";
  return containers.some(({ running }) => running) ? "running" : "waiting";
}

export interface Targets {
  readonly pods: readonly JobPod[];
  /** Selected pods in which someone else has an ephemeral container of one of the job's names. */
  readonly leftOut: readonly Pod[];
  /** The entries of `status.servedPods` whose pod is no longer active. Each keeps its place among `replicas`. */
  readonly departed: readonly (readonly [uid: string, state: string])[];
}

/** A pod that has the containers stays a target whatever its labels become, so that no limit is exceeded. */
export function targetsOf(job: EphemeralJob, view: View, refusals = job.status?.refusals ?? []): Targets {
  const { selector, template, replicas = Infinity } = job.spec;
  const names = new Set(template.ephemeralContainers.map(({ name }) => name));
  const near = view.find(podSource, byNamespace, job.metadata.namespace ?? "").filter(isActive);
  const isServed = (pod: Pod): boolean => containersOf(job, pod).length > 0;
  const clashes = (pod: Pod): boolean => pod.ephemeral?.some(({ name }) => names.has(name)) ?? false;
  const served = near.filter(isServed).sort(byAge);
  const selected = near.filter((pod) => !isServed(pod) && matches(selector, pod.metadata.labels)).sort(byAge);
  const present = new Set(near.map(({ metadata }) => metadata.uid));
  const departed = Object.entries(job.status?.servedPods ?? {}).filter(([uid]) => !present.has(uid));
  const rest = selected
    .filter((pod) => !clashes(pod))
    .slice(0, Math.max(replicas - served.length - departed.length, 0));
  const refused = new Map(refusals.map((each) => [each.uid, each]));
  const pods = [...served, ...rest].map((pod): JobPod => {
    const containers = containersOf(job, pod);
    const refusal = containers.length === 0 ? refused.get(pod.metadata.uid) : undefined;
    const busy = containers.some((each) => each.exitCode === undefined && !hasFailed(each));
    return { pod, state: stateOf(containers, refusal), containers, busy, refusal };
  });
  return { pods, leftOut: selected.filter(clashes), departed };
}

/** Why a failed pod has failed, as the end of a sentence that starts with its name. */
export function describeFailure({ containers, refusal }: JobPod): string {
  const failed = containers.find(hasFailed);
  if (!failed) return `refused the containers: ${refusal?.message}`;
  return failed.exitCode
    ? `failed: container ${failed.name} exited with code ${failed.exitCode}`
    : `failed: container ${failed.name} cannot start (${failed.waiting})`;
}
