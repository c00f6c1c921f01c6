/** `trimtab status` for Kubernetes' own workloads. In a release it shows the release. */
import { count } from "#kube/lists";
import type { Deployment, KubeObject } from "#kube/objects";
import type { Inspector } from "#workload/status/inspector";
import { listedSourceOf } from "#workload/status/listing";
import {
  bad,
  busy,
  describePod,
  good,
  type PodRow,
  podTrouble,
  rolledBack,
  type Summary,
  UNSEEN,
  viewerOf,
} from "#workload/status/overview";
import { byOriginal } from "../kinds/canary-copy.ts";
import { deploymentKind } from "../kinds/deployment.ts";
import { type Observed, type ReleaseTarget, revisionOf, type WorkloadKind } from "../kinds/kind.ts";
import { daemonSetKind, statefulSetKind } from "../kinds/revisioned.ts";
import { isInRelease } from "../markers.ts";
import { rolloutOf } from "../sources.ts";
import { failedCreate, failedCreateSource } from "./failed-create.ts";
import { rolloutViewer } from "./overview.ts";

function verdictOf({ settled, replicas, pods, updated, available }: Observed, rows: readonly PodRow[]): Summary {
  if (!settled) return UNSEEN;
  const trouble = podTrouble(rows);
  if (trouble) return trouble;
  if (updated.length < pods.length) return busy(`Pods on old revisions: ${pods.length - updated.length}.`);
  if (pods.length !== replicas) return busy("Scaling.");
  return available.size < replicas
    ? busy("Waiting for pods to become available.")
    : good("Every pod is up to date and available.");
}

function inspectorFor(kind: WorkloadKind, shortName: string): Inspector {
  const { resource } = kind;
  // A Deployment has a condition for these.
  const refusalsOf: typeof failedCreate = kind === deploymentKind ? () => [] : failedCreate;
  // The kind's own source has only the workloads that a Rollout names.
  const viewer = viewerOf({ resource, shortNames: [shortName] }, listedSourceOf(resource), (workload, view, now) => {
    const observed = kind.observe(workload, { view, now });
    const size = `replicas ${observed.replicas}`;
    const rollout = isInRelease(workload) ? rolloutOf(resource, workload.metadata, view) : undefined;
    const release = rollout && rolloutViewer.overview(rollout.metadata, view, now);
    if (release && !(release.outcome === "unmanaged" && rolledBack(workload)))
      return { ...release, facts: [`Rollout ${rollout.metadata.name}`, size] };
    const updated = new Set(observed.updated);
    const pods = observed.pods.map((pod) => ({
      pod,
      revision: revisionOf(pod),
      updated: updated.has(pod),
      ...describePod(pod, observed.available.has(pod) ? 0 : Infinity, now),
    }));
    const samples = new Map([...updated, ...observed.pods].map((pod) => [revisionOf(pod), pod]));
    const [refusal] = refusalsOf(workload, observed, view);
    const done = count(observed.updated, (pod) => observed.available.has(pod));
    return {
      facts: [size],
      progress: { done, total: observed.replicas, label: "updated and available" },
      verdict: rolledBack(workload) ?? (refusal ? bad(refusal.message) : verdictOf(observed, pods)),
      revisions: [...samples].map(([hash, pod]) => ({
        hash,
        role: updated.has(pod) ? "update" : "old",
        summary: pod.spec.containers.map(({ image }) => image).join(", "),
      })),
      pods,
    };
  });
  const listing = {
    source: listedSourceOf(resource),
    isPartOfRelease: (workload: KubeObject): boolean => byOriginal(workload as Deployment).length > 0,
  };
  const optional = [...(rolloutViewer.optional ?? []), ...(kind === deploymentKind ? [] : [failedCreateSource])];
  const facts: Inspector["facts"] = (workload, view) =>
    refusalsOf(workload, kind.observe(workload as ReleaseTarget, { view, now: 0 }), view);
  return { resource, viewer: { ...viewer, optional }, listing, ...(kind !== deploymentKind && { facts }) };
}

export const nativeInspectors: readonly Inspector[] = [
  inspectorFor(deploymentKind, "deploy"),
  inspectorFor(statefulSetKind, "sts"),
  inspectorFor(daemonSetKind, "ds"),
];
