/** The budgets that guard a workload's pods, as limits on its restart. */
import { BUDGETS } from "#api/budget/schema";
import { parseGates } from "#api/gates";
import type { Access } from "#kube/client/change";
import { hasCode } from "#kube/errors";
import { groupToMap } from "#kube/lists";
import type { KubeObject, LabelSelector } from "#kube/objects";
import { PODS, resource } from "#kube/resource";
import { matches, selectorText } from "#kube/selector";
import { decideWith } from "#runtime/cache/cache-view";
import { askingView } from "#runtime/cache/live-view";
import { budgetOf, coverageOf } from "#workload/budget/coverage";
import { guards, maySpend } from "#workload/budget/reservation";
import { isServing, mapHolding, tally } from "#workload/budget/tally";
import { isActive, isReady, type Pod, slimPod } from "#workload/pod/pod";
import { listServed } from "../target.ts";
import { type Limit, uidOf } from "./plan.ts";

interface DisruptionBudget extends KubeObject {
  readonly spec?: { readonly selector?: LabelSelector };
  readonly status?: { readonly observedGeneration?: number; readonly desiredHealthy?: number };
}

const DISRUPTION_BUDGETS = resource<DisruptionBudget>("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

/** Admission spends these too, but only under a gate that is off by default. */
async function unavailableBudgets(access: Access, pods: readonly Pod[]): Promise<Limit[]> {
  if ((await listServed(access, BUDGETS)).length === 0) return [];
  const [view, gates] = [
    askingView(access.client, access.namespace),
    parseGates("PodUnavailableBudgetUpdateGate=true"),
  ];
  return decideWith(() =>
    [...groupToMap(pods, (pod) => budgetOf(view, pod))].flatMap(([budget, covered]) => {
      if (!budget) return [];
      const coverage = coverageOf(view, budget);
      const guarded = covered.filter((pod) => {
        const disruption = { pod, operation: "UPDATE" } as const;
        return maySpend(disruption, gates) && guards(budget, disruption, gates);
      });
      return {
        title: `${BUDGETS.kind} ${budget.metadata.name}`,
        guarded: new Set(guarded.map(uidOf)),
        up: coverage.pods.filter((pod) => isServing(pod) && !mapHolding(budget.status, pod)).map(uidOf),
        floor: tally(budget, coverage, budget.status).desiredAvailable,
      };
    }),
  );
}

/** Kubernetes guards only evictions with these. Their pods are counted here, because their status lags. */
async function disruptionBudgets(access: Access, pods: readonly Pod[]): Promise<Limit[]> {
  const { client, namespace } = access;
  const budgets = await client.list(DISRUPTION_BUDGETS, { namespace }).catch((error: unknown) => {
    if (hasCode(error, 404)) return listServed(access, { ...DISRUPTION_BUDGETS, version: "v1beta1" });
    throw error;
  });
  const limits: Limit[] = [];
  for (const { metadata, spec: { selector } = {}, status } of budgets) {
    const guarded = pods.filter((pod) => matches(selector, pod.metadata.labels));
    if (!selector || guarded.length === 0) continue;
    const covered = await client.list(PODS, { namespace, labelSelector: selectorText(selector) });
    limits.push({
      title: `${DISRUPTION_BUDGETS.kind} ${metadata.name}`,
      guarded: new Set(guarded.map(uidOf)),
      up: covered
        .map((pod) => slimPod(pod))
        .filter((pod) => isActive(pod) && isReady(pod))
        .map(uidOf),
      floor: status?.observedGeneration === metadata.generation ? (status?.desiredHealthy ?? 0) : Infinity,
    });
  }
  return limits;
}

export async function readBudgets(access: Access, pods: readonly Pod[]): Promise<Limit[]> {
  return (await Promise.all([unavailableBudgets(access, pods), disruptionBudgets(access, pods)])).flat();
}
