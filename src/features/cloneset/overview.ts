import { cloneSetKind } from "../../api/cloneset/kind.ts";
import type { CloneSet } from "../../api/cloneset/schema.ts";
import { findCondition } from "../../kube/conditions.ts";
import { isControlledBy } from "../../kube/meta.ts";
import { byOwnerUid } from "../../runtime/source.ts";
import { describePod, type Overview, type PodRow, type Viewer } from "../../workload/overview.ts";
import { isActive, podSource } from "../../workload/pod.ts";
import { hashOf, readRevision, revisionHashOf, storedRevisions } from "../../workload/revisions.ts";
import { cloneSetSource } from "../../workload/sources.ts";
import { type Policy, policyOf } from "./policy.ts";
import { count } from "./snapshot.ts";

function verdictOf({ metadata, status }: CloneSet, policy: Policy, rows: readonly PodRow[]): Overview["verdict"] {
  if (status?.observedGeneration !== metadata.generation)
    return { text: "The controller has not seen the latest change yet.", health: "busy" };
  const late = findCondition(status?.conditions, "Progressing");
  const failure =
    status?.conditions?.find(({ type }) => type.startsWith("Failed")) ?? (late?.status === "False" ? late : undefined);
  if (failure) return { text: `${failure.reason ?? failure.type}: ${failure.message}`, health: "bad" };
  const active = rows.filter(({ pod }) => isActive(pod));
  const troubled = active.find(({ health }) => health === "bad");
  if (troubled) return { text: `Pod ${troubled.pod.metadata.name} is in ${troubled.state}.`, health: "bad" };
  const old = count(active, ({ updated }) => !updated);
  const steady = active.length === policy.replicas && active.every(({ health }) => health === "good");
  if (steady && old === 0) return { text: "Every pod is up to date and available.", health: "good" };
  if (steady && old <= policy.partition)
    return { text: `Holding at the partition: ${old} on old revisions.`, health: "good" };
  if (old > policy.partition && policy.paused) return { text: "The update is paused.", health: "busy" };
  if (steady && policy.method === "OnDelete")
    return { text: "Old pods are updated only when you delete them.", health: "good" };
  const updating = old > policy.partition || active.some(({ state }) => /Updat|Draining/.test(state));
  return {
    text: updating
      ? "Updating."
      : active.length === policy.replicas
        ? "Waiting for pods to become available."
        : "Scaling.",
    health: "busy",
  };
}

export const cloneSetViewer: Viewer = {
  kind: cloneSetKind,
  overview(address, view, now) {
    const set = view.get(cloneSetSource, address);
    if (!set) return undefined;
    const policy = policyOf(set);
    const [update, current] = [set.status?.updateRevision, set.status?.currentRevision].map((name) =>
      hashOf(name ?? ""),
    );
    const pods = view
      .find(podSource, byOwnerUid, set.metadata.uid)
      .filter((pod) => isControlledBy(pod, set))
      .map((pod) => ({
        pod,
        revision: revisionHashOf(pod),
        updated: revisionHashOf(pod) === update,
        ...describePod(pod, policy.minReadySeconds, now),
      }));
    const revisions = storedRevisions(view, set)
      .flatMap((stored) => readRevision(stored) ?? [])
      .filter(({ hash }) => hash === update || pods.some(({ revision }) => revision === hash))
      .map(({ hash, template }) => ({
        hash,
        role: hash === update ? "update" : hash === current ? "current" : "old",
        summary: template.spec.containers.map(({ image }) => image).join(", "),
      }));
    const done = count(pods, ({ pod, updated, state }) => isActive(pod) && updated && state === "Available");
    return {
      facts: [
        policy.method,
        `replicas ${policy.replicas}`,
        `partition ${policy.partition}`,
        `maxUnavailable ${policy.maxUnavailable}`,
        ...(policy.maxSurge > 0 ? [`maxSurge ${policy.maxSurge}`] : []),
      ],
      progress: { done, total: policy.replicas, label: "updated and available" },
      verdict: verdictOf(set, policy, pods),
      revisions: revisions.reverse(),
      pods,
    };
  },
};
