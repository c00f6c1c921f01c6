import { type Budget, type BudgetStatus, OPERATIONS } from "#api/budget/schema";
import { ANNOTATION } from "#api/keys";
import { addressOf } from "#kube/objects";
import { type Action, type ActionType, act } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { forObject } from "#runtime/feature";
import { earliest, type Plan, type PlanContext, type Wait, waitReason } from "#runtime/plan";
import { itself, type View } from "#runtime/view";
import type { Coverage } from "#workload/budget/coverage";
import { budgetOf, budgetSource, byLink, coverageOf, isGenerated, linkOf } from "#workload/budget/coverage";
import { isGated, isListed, operationsOf } from "#workload/budget/reservation";
import { tally } from "#workload/budget/tally";
import { isActive, type Pod, patchPod, podSource } from "#workload/pod/pod";
import { HALTS, SYMPTOM } from "#workload/status/wait-reasons";
import { expireEntries } from "./entries.ts";

const LINK_POD: ActionType = { what: "link pod" };
const UNLINK_POD: ActionType = { what: "unlink pod" };
const NO_PODS = waitReason("NoPods", "correct its selector or targetRef", HALTS);
const NOTHING_PROTECTED = waitReason(
  "NothingProtected",
  "tighten the budget, give it protectTotalReplicas, or turn its gates on",
);
const CALCULATE_EXPECTED_POD_COUNT_FAILED = waitReason("CalculateExpectedPodCountFailed", "set protectTotalReplicas");
const EXHAUSTED = waitReason("Exhausted", "make more of its pods available, or loosen the budget", SYMPTOM);
const POLL = 5000;

/** Annotates each pod with its budget. That keeps it with one budget when several cover it, and shows people which. */
function relink(view: View, pod: Pod, wanted = budgetOf(view, pod)?.metadata.name): Action[] {
  const { relatedBudget, legacyRelatedBudget } = ANNOTATION;
  const { annotations = {}, name: subject } = pod.metadata;
  if (annotations[relatedBudget] === wanted && annotations[legacyRelatedBudget] === wanted) return [];
  const link = { [relatedBudget]: wanted ?? null, [legacyRelatedBudget]: wanted ?? null };
  const write = patchPod(pod, { metadata: { annotations: link } }, "uid");
  return [act(wanted ? LINK_POD : UNLINK_POD, subject, `${wanted ?? "no budget"} covers it`, write)];
}

function links(view: View, budget: Budget, covered: readonly Pod[]): Action[] {
  const { name } = budget.metadata;
  const inside = new Set(covered);
  const strays = itself(budget)
    .flatMap((key) => view.find(podSource, byLink, key))
    .filter((pod) => !inside.has(pod) && isActive(pod));
  return [
    ...covered.flatMap((pod) =>
      linkOf(pod) === name && !isGenerated(budget) ? relink(view, pod, name) : relink(view, pod),
    ),
    ...strays.flatMap((pod) => relink(view, pod)),
  ];
}

function notices(budget: Budget, { pods, unsized }: Coverage, status: BudgetStatus, { gates }: Context): Wait[] {
  if (pods.length === 0)
    return [{ reason: NO_PODS, message: "the budget covers no pods, so it protects nothing", event: "Normal" }];
  const waits: Wait[] = [];
  const nothing = (why: string): Wait => ({
    reason: NOTHING_PROTECTED,
    message: `the budget protects nothing: ${why}`,
    event: "Warning",
  });
  if (unsized.length > 0) {
    const message = `${unsized.join(", ")} has no /scale, so it counts as 0 pods; set protectTotalReplicas`;
    waits.push({ reason: CALCULATE_EXPECTED_POD_COUNT_FAILED, message, event: "Warning" });
  }
  if (status.desiredAvailable === 0)
    waits.push(
      nothing(
        status.totalReplicas === 0 ? "its pods have no workload to give a total" : "it lets every pod be unavailable",
      ),
    );
  if (!OPERATIONS.some((name) => isGated(name, gates) && isListed(name, operationsOf(budget), gates)))
    waits.push(nothing("the feature gates for its operations are off"));
  if (status.unavailableAllowed === 0 && status.currentAvailable < status.totalReplicas)
    waits.push({ reason: EXHAUSTED, message: "no pod may be disrupted until more are available" });
  return waits;
}

export function planBudget(budget: Budget, context: Context): Plan {
  const { view, now } = context;
  const coverage = coverageOf(view, budget);
  const { entries, effects, wakeAt } = expireEntries(budget, coverage.pods, context);
  const status = tally(budget, coverage, entries);
  return {
    status,
    urgent:
      status.unavailableAllowed < (budget.status?.unavailableAllowed ?? 0) ||
      status.desiredAvailable !== budget.status?.desiredAvailable,
    effects,
    actions: links(view, budget, coverage.pods),
    waits: notices(budget, coverage, status, context),
    wakeAt: earliest([wakeAt, coverage.polled ? now + POLL : undefined]),
  };
}

export function planKey(key: string, context: PlanContext): Plan {
  const { view } = context;
  if (view.get(budgetSource, addressOf(key))) return forObject(budgetSource, planBudget)(key, context);
  return {
    actions: view
      .find(podSource, byLink, key)
      .filter(isActive)
      .flatMap((pod) => relink(view, pod)),
  };
}
