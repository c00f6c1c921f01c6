/** Decides one generated budget. The key is the budget's own, whether or not it exists. */
import type { Budget } from "#api/budget/schema";
import { parseBudgetValue } from "#api/budget/validate";
import { ANNOTATION, LABEL } from "#api/keys";
import type { IntOrPercent } from "#kube/int-or-percent";
import { jsonEqual } from "#kube/json";
import { addressOf, controllerOf, isControlledBy, isTerminating } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { apiVersionOf, controllerReference } from "#kube/resource";
import { type Action, type ActionType, actOn, create, patch, remove } from "#runtime/actions";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { type Plan, type Wait, type WaitReason, waitReason } from "#runtime/plan";
import { budgetOf, budgetSource, byLink, isGenerated } from "#workload/budget/coverage";
import { budgetsAreOn } from "#workload/budget/reservation";
import { sourceOf } from "#workload/owners/controllers";
import { isActive, podSource } from "#workload/pod/pod";
import { overrideFault } from "#workload/safety/settings";
import { ENDS_BY_ITSELF } from "#workload/status/wait-reasons";
import type { BudgetKind } from "./budget-kinds.ts";
import { coveringBudget, type Requester, requestersIn } from "./requesters.ts";
import type { BudgetedKind } from "./workloads.ts";
import { budgetName, derivedValue, effectiveStrategy, WORKLOAD_KINDS } from "./workloads.ts";

const NOT_GENERATED = waitReason(
  "BudgetNotGenerated",
  "remove that obstacle, or the annotation that asks for the budget",
);
const INVALID_ANNOTATION = waitReason("InvalidBudgetAnnotation", "correct that annotation");
const BLOCKS_DISRUPTION = waitReason("BudgetBlocksDisruption", "raise the annotation's value");
const CREATE_BUDGET: ActionType = { what: "create", done: "BudgetGenerated", failed: NOT_GENERATED.name };
const UPDATE_BUDGET: ActionType = { what: "update", failed: NOT_GENERATED.name };
const ADOPT_BUDGET: ActionType = { what: "adopt", failed: NOT_GENERATED.name };
const DELETE_BUDGET: ActionType = { what: "delete", done: "BudgetRemoved" };
const RELEASE_BUDGET: ActionType = { what: "release" };
const BUDGET_SKIPPED = waitReason("BudgetSkipped", "delete the other budget, if the generated one is wanted");
const RELINKING = waitReason("Relinking", ENDS_BY_ITSELF);
const RELINK_POLL = 250;

/** The kind of the budget's controller, if that is the workload that it is named for. */
function ownerKindOf(budget: Budget): BudgetedKind | undefined {
  const owner = controllerOf(budget);
  return WORKLOAD_KINDS.find(
    (kind) => owner && kind.source === sourceOf(owner) && budgetName(kind, owner.name) === budget.metadata.name,
  );
}

function warning(reason: WaitReason, message: string): Wait {
  return { reason, message, event: "Warning" };
}

/** Only an edit of the workload ends it, so nothing is read again meanwhile. */
function annotationWarning(reason: WaitReason, message: string): Wait {
  return { ...warning(reason, message), passive: true };
}

function valueFor(
  { annotation }: BudgetKind,
  { kind, workload }: Requester,
  existing?: Budget,
): { value: IntOrPercent; waits: Wait[] } {
  const key = `${annotation}-maxUnavailable`;
  const text = workload.metadata.annotations?.[key];
  const derived = derivedValue(kind, effectiveStrategy(workload));
  if (text === undefined) return { value: derived, waits: [] };
  const value = parseBudgetValue(text);
  if (value === undefined) {
    const message = `annotation ${key} ${overrideFault(text)}`;
    return {
      value: existing?.spec?.maxUnavailable ?? derived,
      waits: [annotationWarning(INVALID_ANNOTATION, message)],
    };
  }
  const blocks = Number.parseInt(text, 10) === 0;
  return {
    value,
    waits: blocks
      ? [annotationWarning(BLOCKS_DISRUPTION, `annotation ${key} is ${text}, so no pod can be drained`)]
      : [],
  };
}

function removal({ source: { resource } }: BudgetKind, budget: Budget | undefined, reason: string): Action[] {
  if (!budget || isTerminating(budget)) return [];
  return [actOn(DELETE_BUDGET, reason, remove(resource, budget))];
}

function syncBudget(budgetKind: BudgetKind, requester: Requester, existing: Budget | undefined): Plan {
  const { kind, workload, name } = requester;
  const { resource } = budgetKind.source;
  const { value, waits } = valueFor(budgetKind, requester, existing);
  const owned = { ...budgetKind.specFor(kind, workload), maxUnavailable: value, minAvailable: undefined };
  const reference = { ...controllerReference(kind.source.resource, workload), blockOwnerDeletion: false };
  const annotations = { [ANNOTATION.generatedFor]: workload.metadata.uid };
  const reason = `${budgetKind.annotation} asks for it, with maxUnavailable ${value}`;
  if (!existing) {
    const metadata = {
      namespace: workload.metadata.namespace,
      name,
      labels: { [LABEL.generated]: "true" },
      annotations,
      ownerReferences: [reference],
    };
    const write = create(resource, { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, spec: owned });
    return { waits, actions: [actOn(CREATE_BUDGET, reason, write)] };
  }
  const adopted = isControlledBy(existing, workload);
  // Delete it: a budget's target cannot be edited, and one of an earlier workload of this name will be collected.
  if (!jsonEqual(existing.spec?.targetRef, owned.targetRef) || (!adopted && controllerOf(existing)))
    return { waits, actions: removal(budgetKind, existing, "it was made for another workload") };
  const spec = mergeDiff(existing.spec, { ...existing.spec, ...owned });
  if (adopted && !spec) return { waits };
  const metadata = adopted
    ? undefined
    : { annotations, ownerReferences: [...(existing.metadata.ownerReferences ?? []), reference] };
  const write = patch(resource, existing, { metadata, spec });
  return { waits, actions: [actOn(adopted ? UPDATE_BUDGET : ADOPT_BUDGET, reason, write)] };
}

function handOver({ source: { resource } }: BudgetKind, budget: Budget): Action {
  const { ownerReferences = [], annotations } = budget.metadata;
  const others = ownerReferences.filter(({ uid }) => uid !== annotations?.[ANNOTATION.generatedFor]);
  const metadata = {
    ownerReferences: others.length > 0 ? others : null,
    annotations: { [ANNOTATION.generatedFor]: null },
  };
  return actOn(RELEASE_BUDGET, "its label was removed", patch(resource, budget, { metadata }));
}

function decide(budgetKind: BudgetKind, key: string, context: Context): Plan {
  const { view } = context;
  const { namespace, name } = addressOf(key);
  const { kind: noun } = budgetKind.source.resource;
  const existing = view.get(budgetKind.source, { namespace, name });
  if (existing && !isGenerated(existing) && existing.metadata.annotations?.[ANNOTATION.generatedFor])
    return { actions: [handOver(budgetKind, existing)] };
  const ownerKind = existing && ownerKindOf(existing);
  const ours = existing && isGenerated(existing) && (ownerKind || !controllerOf(existing)) ? existing : undefined;
  const requester = requestersIn(view, budgetKind, namespace).find((each) => each.name === name);
  if (!requester) {
    const object = ours && ownerKind && view.get(ownerKind.source, { namespace, name: controllerOf(ours)?.name });
    return {
      owner: object && { resource: ownerKind.source.resource, object },
      actions: removal(budgetKind, ours, "no workload asks for it"),
    };
  }
  const owner = { resource: requester.kind.source.resource, object: requester.workload };
  const competitor = coveringBudget(view, budgetKind, requester);
  if (competitor) {
    const message = `${noun} ${competitor} already covers the workload's pods`;
    return {
      owner,
      actions: removal(budgetKind, ours, message),
      waits: [{ reason: BUDGET_SKIPPED, message, event: "Normal" }],
    };
  }
  const obstacle = existing && !ours ? "another object has that name" : budgetKind.obstacle?.(context, requester.kind);
  if (obstacle) return { owner, waits: [warning(NOT_GENERATED, `cannot generate ${noun} ${name}: ${obstacle}`)] };
  return { owner, ...syncBudget(budgetKind, requester, ours) };
}

function awaitsRelinking(budgetKind: BudgetKind, key: string, context: Context): boolean {
  if (budgetKind.source !== budgetSource || !budgetsAreOn(context)) return false;
  const { view } = context;
  const { name } = addressOf(key);
  return view
    .find(podSource, byLink, key)
    .some((pod) => isActive(pod) && (budgetOf(view, pod)?.metadata.name ?? name) !== name);
}

export function planGenerated(budgetKind: BudgetKind, key: string, context: Context): Plan {
  const plan = decide(budgetKind, key, context);
  if (!plan.actions?.some(({ writes }) => writes[0]?.verb === "delete")) return plan;
  if (awaitsRelinking(budgetKind, key, context)) {
    const message = `budget ${addressOf(key).name} stays until its pods are linked to the one that takes its place`;
    const waits = [...(plan.waits ?? []), { reason: RELINKING, message }];
    return { ...plan, actions: [], waits, wakeAt: context.now + RELINK_POLL };
  }
  // Taking protection away is never decided from a cache.
  return decide(budgetKind, key, { ...context, view: liveView(context.view, addressOf(key).namespace) });
}
