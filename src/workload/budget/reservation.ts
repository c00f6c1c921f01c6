/** Spending one pod of a budget: the reservation that admission and controllers share. */
import { parseOperations } from "#api/budget/convert";
import { BUDGETS, type Budget, type BudgetStatus, type GuardedOperation } from "#api/budget/schema";
import type { Gates } from "#api/gates";
import { ANNOTATION } from "#api/keys";
import { compareText } from "#kube/json";
import { controllerOf, entry, withEntries } from "#kube/objects";
import { PODS } from "#kube/resource";
import { matches } from "#kube/selector";
import type { Reservation, ReservationResult } from "#runtime/admission/reservations/reservation";
import { refusedBy, tooManyRequests } from "#runtime/admission/reservations/reservation";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { metricSpec } from "#runtime/telemetry/metrics";
import { isReady, type Pod } from "../pod/pod.ts";
import { budgetSource, coverageOf } from "./coverage.ts";
import { ENTRY_MAPS, isServing, mapHolding, tally } from "./tally.ts";

const MOST_ENTRIES = 2000;
const MOST_NAMED = 10;
const VERBS = { DELETE: "delete", EVICT: "evict", UPDATE: "update", RESIZE: "resize" } as const;
const REFUSALS = metricSpec("pod_unavailable_budget", "Requests that a PodUnavailableBudget refused.", [
  "kind_namespace_name",
  "username",
]);

export interface Disruption {
  readonly pod: Pod;
  readonly operation: GuardedOperation;
}

function removesPod(operation: GuardedOperation): boolean {
  return operation === "DELETE" || operation === "EVICT";
}

export function budgetsAreOn({ gates }: Pick<Context, "gates">): boolean {
  return gates.PodUnavailableBudgetDeleteGate || gates.PodUnavailableBudgetUpdateGate;
}

export function isGated(operation: GuardedOperation, gates: Gates): boolean {
  return removesPod(operation) ? gates.PodUnavailableBudgetDeleteGate : gates.PodUnavailableBudgetUpdateGate;
}

export function isListed(operation: GuardedOperation, listed: readonly string[], gates: Gates): boolean {
  return (
    listed.includes(operation) ||
    (operation === "RESIZE" && !gates.InPlacePodVerticalScaling && listed.includes("UPDATE"))
  );
}

export function isExempt({ metadata }: Pod): boolean {
  return /^(true|True|TRUE|t|T|1)$/.test(metadata.annotations?.[ANNOTATION.noProtect] ?? "");
}

/** False when the pod alone shows that no budget applies. */
export function maySpend({ pod, operation }: Disruption, gates: Gates): boolean {
  return isGated(operation, gates) && !isExempt(pod) && isServing(pod);
}

export function operationsOf({ metadata, spec }: Budget): readonly string[] {
  if (spec?.protectOperations?.length) return spec.protectOperations;
  return parseOperations(metadata.annotations?.[ANNOTATION.protectOperations]) ?? ["DELETE", "UPDATE", "EVICT"];
}

export function guards(budget: Budget, { pod, operation }: Disruption, gates: Gates): boolean {
  return (
    isListed(operation, operationsOf(budget), gates) && !matches(budget.spec?.ignoredPodSelector, pod.metadata.labels)
  );
}

/** The status, if it is reliable. A total of 0 is not: it may date from before the workload existed. */
export function currentStatus({ metadata, status }: Budget): BudgetStatus | undefined {
  return status?.observedGeneration === metadata.generation && status?.totalReplicas !== 0 ? status : undefined;
}

/** The status with the disruption entered, or undefined if there is no room for it. */
export function spent(status: BudgetStatus, { pod, operation }: Disruption, now: number): BudgetStatus | undefined {
  if (status.desiredAvailable === 0) return status;
  const { name, creationTimestamp } = pod.metadata;
  const held = mapHolding(status, pod);
  const size = ENTRY_MAPS.reduce((sum, map) => sum + Object.keys(status[map] ?? {}).length, 0);
  if (!held && (status.unavailableAllowed <= 0 || size > MOST_ENTRIES)) return undefined;
  // A repeated request costs nothing, but renews the entry, so that it cannot expire or be undone under this request.
  const earliest = held ? Date.parse(entry(status[held], name) ?? "") + 1 : Date.parse(creationTimestamp);
  const time = new Date(Math.max(now, earliest)).toISOString();
  const removing = removesPod(operation) || held === "disruptedPods";
  return {
    ...status,
    unavailableAllowed: status.unavailableAllowed - (held ? 0 : 1),
    disruptedPods: withEntries(status.disruptedPods, { [name]: removing ? time : undefined }),
    unavailablePods: withEntries(status.unavailablePods, { [name]: removing ? undefined : time }),
  };
}

function holders(budget: Budget, status: BudgetStatus, { view }: Context): string {
  const { pods } = coverageOf(view, budget);
  const entered = ENTRY_MAPS.flatMap((map) => Object.keys(status[map] ?? {}));
  const unready = pods.filter((pod) => !isReady(pod)).map(({ metadata }) => metadata.name);
  const down =
    entered.length + unready.length > 0
      ? unready
      : pods.filter((pod) => !isServing(pod)).map(({ metadata }) => metadata.name);
  const names = [...new Set([...entered, ...down])].sort(compareText);
  const missing = status.totalReplicas - pods.length;
  const parts = [
    ...names.slice(0, MOST_NAMED),
    ...(names.length > MOST_NAMED ? [`${names.length - MOST_NAMED} more`] : []),
    ...(missing > 0 ? [`${missing} missing`] : []),
  ];
  return parts.length > 0 ? `, and the budget is held by ${parts.join(", ")}` : "";
}

function refuse(
  budget: Budget,
  why: string,
  { pod, operation }: Disruption,
  username: string,
): ReservationResult<Budget> {
  const { name, namespace } = pod.metadata;
  const message = `cannot ${VERBS[operation]} pod ${name}: ${BUDGETS.kind} ${budget.metadata.name} has no room: ${why}; try again when more pods are available`;
  const owner = controllerOf(pod) ?? { kind: "unknown", name };
  // A drain waits and tries again only after a 429.
  const answer = operation === "EVICT" ? tooManyRequests(message) : { code: 403, reason: "Forbidden", message };
  return {
    refusal: refusedBy(BUDGETS, budget.metadata.name, answer),
    effects: [
      { event: { type: "Warning", reason: "PubPreventPodDeletion", message }, on: { resource: PODS, object: pod } },
      {
        count: {
          metric: REFUSALS,
          labels: { kind_namespace_name: `${owner.kind}_${namespace}_${owner.name}`, username },
        },
      },
      { journal: { Event: BUDGETS.kind, Kind: PODS.kind, Namespace: namespace, Name: name, UserAgent: username } },
    ],
  };
}

export function budgetReservation({ metadata }: Budget, disruption: Disruption, username: string): Reservation<Budget> {
  const { namespace, name } = metadata;
  const podName = disruption.pod.metadata.name;
  return {
    source: budgetSource,
    address: { namespace, name },
    decide(budget, context) {
      if (!guards(budget, disruption, context.gates)) return {};
      const before =
        currentStatus(budget) ?? tally(budget, coverageOf(liveView(context.view, namespace), budget), budget.status);
      const status = spent(before, disruption, context.now);
      if (status === before) return {};
      if (!status) {
        const why =
          before.unavailableAllowed > 0
            ? `more than ${MOST_ENTRIES} disruptions are under way`
            : `${before.desiredAvailable} of ${before.totalReplicas} pods must stay available${holders(budget, before, context)}`;
        return refuse(budget, why, disruption, username);
      }
      const map = mapHolding(status, disruption.pod);
      if (!map || mapHolding(before, disruption.pod)) return { status };
      // Remove only the entry. The controller recomputes `unavailableAllowed`.
      const undo = ({ status: later }: Budget): object | undefined =>
        later && entry(later[map], podName) === entry(status[map], podName)
          ? { ...later, [map]: withEntries(later[map], { [podName]: undefined }) }
          : undefined;
      return { status, undo };
    },
  };
}
