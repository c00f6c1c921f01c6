/** Decides one generated budget. The key is the budget's own, whether or not it exists. */
import type { Budget } from "../../api/budget/schema.ts";
import { ANNOTATION, LABEL } from "../../api/keys.ts";
import type { IntOrPercent } from "../../kube/int-or-percent.ts";
import { jsonEqual } from "../../kube/json.ts";
import { addressOf, controllerOf, controllerReference, isControlledBy, isTerminating } from "../../kube/meta.ts";
import { mergeDiff } from "../../kube/patch.ts";
import { apiVersionOf } from "../../kube/resource.ts";
import type { Context } from "../../runtime/feature.ts";
import { liveView } from "../../runtime/live-view.ts";
import { type Action, create, type Plan, patch, remove, type Wait } from "../../runtime/plan.ts";
import { budgetsAreOn } from "../../workload/budget/claim.ts";
import { budgetOf, budgetSource, byLink, isGenerated } from "../../workload/budget/coverage.ts";
import { sourceOf } from "../../workload/controllers.ts";
import { isActive, podSource } from "../../workload/pod.ts";
import { type Asker, askersIn, rivalOf } from "./askers.ts";
import type { Flavour } from "./flavours.ts";
import {
  budgetName,
  derivedValue,
  effectiveStrategy,
  parseOverride,
  WORKLOAD_KINDS,
  type WorkloadKind,
} from "./workloads.ts";

const RELINK_POLL = 250;

/** The kind of the budget's controller, if that is the workload that it is named for. */
function ownerKindOf(budget: Budget): WorkloadKind | undefined {
  const owner = controllerOf(budget);
  return WORKLOAD_KINDS.find(
    (kind) => owner && kind.source === sourceOf(owner) && budgetName(kind, owner.name) === budget.metadata.name,
  );
}

function warning(reason: string, message: string): Wait {
  return { reason, message, event: "Warning" };
}

function valueFor(
  { annotation }: Flavour,
  { kind, workload }: Asker,
  existing?: Budget,
): { value: IntOrPercent; waits: Wait[] } {
  const key = `${annotation}-maxUnavailable`;
  const text = workload.metadata.annotations?.[key];
  const derived = derivedValue(kind, effectiveStrategy(workload));
  if (text === undefined) return { value: derived, waits: [] };
  const value = parseOverride(text);
  if (value === undefined) {
    const message = `annotation ${key} must be an integer of at least 0, or 0% to 100%, not ${JSON.stringify(text.slice(0, 100))}`;
    return { value: existing?.spec?.maxUnavailable ?? derived, waits: [warning("InvalidBudgetAnnotation", message)] };
  }
  const blocks = Number.parseInt(text, 10) === 0;
  return {
    value,
    waits: blocks ? [warning("BudgetBlocksDisruption", `annotation ${key} is ${text}, so no pod can be drained`)] : [],
  };
}

function removal({ source: { resource } }: Flavour, budget: Budget | undefined, reason: string): Action[] {
  if (!budget || isTerminating(budget)) return [];
  return [
    {
      what: `delete ${resource.kind}`,
      subject: budget.metadata.name,
      reason,
      writes: [remove(resource, budget)],
      events: { done: "BudgetRemoved" },
    },
  ];
}

function upkeep(flavour: Flavour, asker: Asker, existing: Budget | undefined): Plan {
  const { kind, workload, name } = asker;
  const { resource } = flavour.source;
  const { value, waits } = valueFor(flavour, asker, existing);
  const owned = { ...flavour.specFor(kind, workload), maxUnavailable: value, minAvailable: undefined };
  const reference = { ...controllerReference(kind.source.resource, workload), blockOwnerDeletion: false };
  const annotations = { [ANNOTATION.generatedFor]: workload.metadata.uid };
  const action = { subject: name, reason: `${flavour.annotation} asks for it, with maxUnavailable ${value}` };
  const failed = "BudgetNotGenerated";
  if (!existing) {
    const metadata = {
      namespace: workload.metadata.namespace,
      name,
      labels: { [LABEL.generated]: "true" },
      annotations,
      ownerReferences: [reference],
    };
    const writes = [
      create(resource, { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, spec: owned }),
    ];
    return {
      waits,
      actions: [{ ...action, what: `create ${resource.kind}`, writes, events: { done: "BudgetGenerated", failed } }],
    };
  }
  const adopted = isControlledBy(existing, workload);
  // A target cannot be edited, and a budget of an earlier workload of this name is about to be collected.
  if (!jsonEqual(existing.spec?.targetRef, owned.targetRef) || (!adopted && controllerOf(existing)))
    return { waits, actions: removal(flavour, existing, "it was made for another workload") };
  const spec = mergeDiff(existing.spec, { ...existing.spec, ...owned });
  if (adopted && !spec) return { waits };
  const metadata = adopted
    ? undefined
    : { annotations, ownerReferences: [...(existing.metadata.ownerReferences ?? []), reference] };
  const writes = [patch(resource, existing, { metadata, spec })];
  return {
    waits,
    actions: [{ ...action, what: `${adopted ? "update" : "adopt"} ${resource.kind}`, writes, events: { failed } }],
  };
}

function handOver({ source: { resource } }: Flavour, budget: Budget): Action {
  const { name, ownerReferences = [], annotations } = budget.metadata;
  const others = ownerReferences.filter(({ uid }) => uid !== annotations?.[ANNOTATION.generatedFor]);
  const metadata = {
    ownerReferences: others.length > 0 ? others : null,
    annotations: { [ANNOTATION.generatedFor]: null },
  };
  return {
    what: `release ${resource.kind}`,
    subject: name,
    reason: "its label was removed",
    writes: [patch(resource, budget, { metadata })],
  };
}

function decide(flavour: Flavour, key: string, context: Context): Plan {
  const { view } = context;
  const { namespace, name } = addressOf(key);
  const { kind: noun } = flavour.source.resource;
  const existing = view.get(flavour.source, { namespace, name });
  if (existing && !isGenerated(existing) && existing.metadata.annotations?.[ANNOTATION.generatedFor])
    return { actions: [handOver(flavour, existing)] };
  const ownerKind = existing && ownerKindOf(existing);
  const ours = existing && isGenerated(existing) && (ownerKind || !controllerOf(existing)) ? existing : undefined;
  const asker = askersIn(view, flavour, namespace).find((each) => each.name === name);
  if (!asker) {
    const object = ours && ownerKind && view.get(ownerKind.source, { namespace, name: controllerOf(ours)?.name });
    return {
      owner: object && { resource: ownerKind.source.resource, object },
      actions: removal(flavour, ours, "no workload asks for it"),
    };
  }
  const owner = { resource: asker.kind.source.resource, object: asker.workload };
  const rival = rivalOf(view, flavour, asker);
  if (rival) {
    const message = `${noun} ${rival} already covers the workload's pods`;
    return {
      owner,
      actions: removal(flavour, ours, message),
      waits: [{ reason: "BudgetSkipped", message, event: "Normal" }],
    };
  }
  const obstacle = existing && !ours ? "another object has that name" : flavour.obstacle?.(context, asker.kind);
  if (obstacle)
    return { owner, waits: [warning("BudgetNotGenerated", `cannot generate ${noun} ${name}: ${obstacle}`)] };
  return { owner, ...upkeep(flavour, asker, ours) };
}

function awaitsRelinking(flavour: Flavour, key: string, context: Context): boolean {
  if (flavour.source !== budgetSource || !budgetsAreOn(context)) return false;
  const { view } = context;
  const { name } = addressOf(key);
  return view
    .find(podSource, byLink, key)
    .some((pod) => isActive(pod) && (budgetOf(view, pod)?.metadata.name ?? name) !== name);
}

export function planGenerated(flavour: Flavour, key: string, context: Context): Plan {
  const plan = decide(flavour, key, context);
  if (!plan.actions?.some(({ writes }) => writes[0]?.verb === "delete")) return plan;
  if (awaitsRelinking(flavour, key, context)) {
    const message = `budget ${addressOf(key).name} stays until its pods are linked to the one that takes its place`;
    const waits = [...(plan.waits ?? []), { reason: "Relinking", message }];
    return { ...plan, actions: [], waits, wakeAt: context.now + RELINK_POLL };
  }
  // Taking protection away is never decided from a cache.
  return decide(flavour, key, { ...context, view: liveView(context.view, addressOf(key).namespace) });
}
