/** The workloads that ask for a budget, and the budgets that go before theirs. */
import type { Budget } from "../../api/budget/schema.ts";
import { compareText } from "../../kube/json.ts";
import { isTerminating } from "../../kube/meta.ts";
import { matches } from "../../kube/selector.ts";
import type { KubeObject } from "../../kube/types.ts";
import { byNamespace, type Index } from "../../runtime/source.ts";
import type { View } from "../../runtime/view.ts";
import { isGenerated } from "../../workload/budget/coverage.ts";
import { type Replicated, referenceKey } from "../../workload/controllers.ts";
import { FLAVOURS, type Flavour } from "./flavours.ts";
import { budgetName, WORKLOAD_KINDS, type WorkloadKind } from "./workloads.ts";

export interface Asker {
  readonly kind: WorkloadKind;
  readonly workload: Replicated;
  /** Of its budget. */
  readonly name: string;
}

export function asks({ annotation }: Flavour, { metadata }: KubeObject): boolean {
  return metadata.annotations?.[annotation] === "true";
}

const annotatedByNamespace: Index<KubeObject> = (workload) =>
  FLAVOURS.some((flavour) => asks(flavour, workload)) ? byNamespace(workload) : [];

export function askersIn(view: View, flavour: Flavour, namespace = ""): Asker[] {
  return WORKLOAD_KINDS.flatMap((kind) =>
    view
      .find(kind.source, annotatedByNamespace, namespace)
      .filter((workload) => asks(flavour, workload) && !isTerminating(workload))
      .map((workload) => ({ kind, workload, name: budgetName(kind, workload.metadata.name) })),
  );
}

function selects(spec: Budget["spec"], { workload }: Asker): boolean {
  return matches(spec?.selector, workload.spec?.template?.metadata?.labels);
}

function usersBudget(view: View, flavour: Flavour, asker: Asker): string | undefined {
  const { namespace = "" } = asker.workload.metadata;
  const { targetRef } = flavour.specFor(asker.kind, asker.workload);
  const targets = ({ spec }: Budget): boolean =>
    !!targetRef && !!spec?.targetRef && referenceKey(namespace, spec.targetRef) === referenceKey(namespace, targetRef);
  const found = view
    .find(flavour.source, byNamespace, namespace)
    .filter((budget) => !isGenerated(budget) && (targets(budget) || selects(budget.spec, asker)));
  return found.map(({ metadata }) => metadata.name).sort(compareText)[0];
}

/** The name of the budget that covers the workload's pods in place of its own. Two PDBs on one pod break its eviction. */
export function rivalOf(view: View, flavour: Flavour, asker: Asker): string | undefined {
  const age = ({ workload, name }: Asker): string => workload.metadata.creationTimestamp + name;
  const covers = (one: Asker, other: Asker): boolean => selects(flavour.specFor(one.kind, one.workload), other);
  const older = askersIn(view, flavour, asker.workload.metadata.namespace)
    .filter((other) => age(other) < age(asker) && (covers(other, asker) || covers(asker, other)))
    .sort((a, b) => compareText(age(a), age(b)));
  return usersBudget(view, flavour, asker) ?? older.find((other) => !usersBudget(view, flavour, other))?.name;
}
