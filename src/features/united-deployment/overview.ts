import { unitedDeploymentKind } from "#api/united-deployment/kind";
import type { Subset, UnitedDeployment } from "#api/united-deployment/schema";
import { adaptiveOf, countOf, totalOf } from "#api/united-deployment/settings";
import { allocationProblems } from "#api/united-deployment/validate";
import { describeProblem } from "#kube/problem";
import { isActive, isReady } from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";
import { unitedSource } from "#workload/sources";
import type { Overview, PodRow, Summary } from "#workload/status/overview";
import { bad, busy, describePod, good, podTrouble, UNSEEN, viewerOf } from "#workload/status/overview";
import { readSubsetTemplate, revisionsOf } from "./history.ts";
import { membersOf, partitionFor, podsOf, type SubsetState, storedCondition, unitedRevisionOf } from "./members.ts";
import { isReserved } from "./reserve.ts";
import { heldBack, type SubsetTemplate, subsetTemplateOf } from "./workload-kinds.ts";

type SubsetRow = NonNullable<Overview["subsets"]>[number];

function limitText({ replicas, minReplicas, maxReplicas }: Subset, total: number): string {
  const [exact, min, max] = [replicas, minReplicas, maxReplicas].map((value) => countOf(value, total));
  if (exact !== undefined) return typeof replicas === "string" ? `${exact} (${replicas})` : `exactly ${exact}`;
  if (max !== undefined) return min ? `${min} to ${max}` : `at most ${max}`;
  return min ? `at least ${min}` : "none";
}

function rowOf(united: UnitedDeployment, subsetTemplate: SubsetTemplate, member: SubsetState): SubsetRow {
  const { subset, pods, ready, size } = member;
  const row = { name: subset.name, pods: pods.length, ready, limit: limitText(subset, totalOf(united.spec)) };
  const reserved = pods.filter(isReserved).length;
  const old = pods.filter((pod) => unitedRevisionOf(pod) !== united.status?.updatedRevision).length;
  if (!member.workload) return { ...row, state: "No workload yet", health: "busy" };
  if (reserved > 0) return { ...row, state: `${reserved} reserved`, health: "busy" };
  if (storedCondition(united, member)?.status === "False") return { ...row, state: "Unschedulable", health: "bad" };
  if (old > heldBack(subsetTemplate, partitionFor(united, member, size)))
    return { ...row, state: "Updating", health: "busy" };
  if (pods.length !== size) return { ...row, state: `Scaling to ${size}`, health: "busy" };
  if (ready < size) return { ...row, state: "Waiting for pods", health: "busy" };
  return { ...row, state: old > 0 ? `Holding ${old} old` : "Ready", health: "good" };
}

function verdictOf(united: UnitedDeployment, subsets: readonly SubsetRow[], pods: readonly PodRow[]): Summary {
  const { metadata, spec, status } = united;
  if (status?.observedGeneration !== metadata.generation) return UNSEEN;
  const failure = status?.conditions?.find(({ reason }) => reason === "Error");
  if (failure) return bad(`${failure.type}: ${failure.message}`);
  const [impossible] = allocationProblems(spec);
  if (impossible) return bad(`The sizes cannot all be met: ${describeProblem(impossible)}`);
  const closed = subsets.find(({ health }) => health === "bad");
  if (closed) return bad(`Subset ${closed.name} could not schedule a pod, and is passed over.`);
  const trouble = podTrouble(pods);
  if (trouble) return trouble;
  const working = subsets.find(({ health }) => health === "busy");
  return working
    ? busy(`Subset ${working.name}: ${working.state.toLowerCase()}.`)
    : good("Every subset has its share of ready pods.");
}

export const unitedDeploymentViewer = viewerOf(unitedDeploymentKind, unitedSource, (united, view, now) => {
  const subsetTemplate = subsetTemplateOf(united.spec?.template);
  if (!subsetTemplate) return undefined;
  const { updatedRevision, currentRevision } = united.status ?? {};
  const members = membersOf(view, united, subsetTemplate.subsetKind);
  const pods = members.flatMap(({ subset, workload }) =>
    (workload ? podsOf(view, subsetTemplate.subsetKind, workload) : []).map((pod): PodRow => {
      const revision = unitedRevisionOf(pod) ?? "";
      const place = { subset: subset.name, revision: hashOf(revision), updated: revision === updatedRevision };
      return { pod, ...place, ...describePod(pod, 0, now) };
    }),
  );
  const revisions = revisionsOf(view, united)
    .map((stored) => ({ stored, name: stored.metadata.name }))
    .filter(({ name }) => name === updatedRevision || pods.some(({ pod }) => unitedRevisionOf(pod) === name))
    .map(({ stored, name }) => ({
      hash: hashOf(name),
      role: name === updatedRevision ? "update" : name === currentRevision ? "current" : "old",
      summary: (readSubsetTemplate(stored)?.template.spec.template.spec.containers ?? [])
        .map((c) => c.image)
        .join(", "),
    }));
  const subsets = members.map((member) => rowOf(united, subsetTemplate, member));
  const adaptive = adaptiveOf(united.spec);
  const done = pods.filter(({ pod, updated }) => updated && isActive(pod) && isReady(pod) && !isReserved(pod)).length;
  return {
    facts: [
      subsetTemplate.subsetKind.title,
      adaptive ? "Adaptive" : "Fixed",
      ...(adaptive?.reserves ? ["reserves pods"] : []),
    ],
    progress: { done, total: totalOf(united.spec), label: "updated and ready" },
    verdict: verdictOf(united, subsets, pods),
    subsets,
    revisions: revisions.reverse(),
    pods,
  };
});
