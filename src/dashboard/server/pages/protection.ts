import type { Budget } from "#api/budget/schema";
import type { FlowControl } from "#api/flow-control/kind";
import { flowControlSource } from "#features/flow-control/guard";
import { blockageOf, openLedger, usedOf } from "#features/flow-control/ledger";
import { type Dependents, findDependents } from "#inspect/dependents/dependents";
import { messageOf } from "#kube/errors";
import { compareText } from "#kube/json";
import { byName, keyOf, timestamp } from "#kube/objects";
import { selectorProblems, selectorText } from "#kube/selector";
import { systemClock } from "#kube/time";
import { budgetSource } from "#workload/budget/coverage";
import type { BudgetLine, FlowControlLine, Live, Part, ProtectionPage } from "../../protocol.ts";
import { part, Refusal } from "../failure.ts";
import type { Watches } from "../watches.ts";

/** Finding the dependents takes a pass over all pods, so it is repeated only after this many times its cost. */
const REST = { factor: 10, least: 1000 };

export function budgetLine({ metadata: { namespace, name }, spec = {}, status }: Budget): BudgetLine {
  const { targetRef, selector = {}, maxUnavailable, minAvailable } = spec;
  const labels = selectorProblems("", selector).length === 0 ? selectorText(selector) : "an invalid selector";
  return {
    ...{ namespace, name },
    covers: targetRef ? `${targetRef.kind} ${targetRef.name}` : labels,
    limit:
      maxUnavailable === undefined ? `minAvailable ${minAvailable ?? "unset"}` : `maxUnavailable ${maxUnavailable}`,
    total: status?.totalReplicas ?? 0,
    available: status?.currentAvailable ?? 0,
    needed: status?.desiredAvailable ?? 0,
    allowed: status?.unavailableAllowed ?? 0,
  };
}

/** From the ledger as admission would open it now: the status is not written each time that a deletion ages out. */
function flowControlLine(control: FlowControl, now: number): FlowControlLine {
  const ledger = openLedger(control, now);
  const rules = ledger.windows.map((window) => ({
    interval: window.interval,
    limit: window.limit,
    used: usedOf(window),
  }));
  const { reopensAt } = blockageOf(ledger) ?? {};
  return {
    name: control.metadata.name,
    allowed: Math.max(Math.min(...rules.map(({ limit, used }) => limit - used)), 0),
    reopens: reopensAt === undefined ? undefined : timestamp(reopensAt),
    rules,
  };
}

export class Protection {
  private dependents?: Promise<Part<Dependents>>;
  private nextAt = 0;

  constructor(private readonly watches: Watches) {}

  async page(): Promise<Live<ProtectionPage>> {
    const { watches } = this;
    const warnings = new Set<string>();
    const lineOf = (control: FlowControl, now: number): FlowControlLine[] => {
      try {
        return [flowControlLine(control, now)];
      } catch (error) {
        warnings.add(`PodDeletionFlowControl ${control.metadata.name} is left out: ${messageOf(error)}`);
        return [];
      }
    };
    const [budgets, flowControls, dependents] = await Promise.all([
      part(
        watches.decide((view) =>
          view
            .all(budgetSource)
            .map(budgetLine)
            .sort((a, b) => Number(a.allowed > 0) - Number(b.allowed > 0) || compareText(keyOf(a), keyOf(b))),
        ),
      ),
      part(
        watches.decide((view, now) =>
          view
            .all(flowControlSource)
            .toSorted(byName)
            .flatMap((each) => lineOf(each, now)),
        ),
      ),
      this.findDependents(),
    ]);
    return watches.live({ budgets, flowControls, dependents }, [
      ...warnings,
      ...("value" in dependents ? dependents.value.warnings : []),
    ]);
  }

  private findDependents(): Promise<Part<Dependents>> {
    if (this.dependents && systemClock.elapsed() < this.nextAt) return this.dependents;
    const { watches } = this;
    this.nextAt = Infinity;
    let cost = 0;
    this.dependents = part(async () => {
      if (!watches.heartbeat.installation) await watches.heartbeat.beat();
      const { installation, failure = "" } = watches.heartbeat;
      if (!installation) throw new Refusal("Unreachable", failure);
      const found = await watches.decide((view, now) => {
        const started = systemClock.elapsed();
        const dependents = findDependents({ ...installation.settings, view, now, random: Math.random });
        cost = systemClock.elapsed() - started;
        return dependents;
      });
      return { ...found, warnings: [...installation.warnings, ...found.warnings] };
    }).finally(() => {
      this.nextAt = systemClock.elapsed() + Math.max(REST.least, REST.factor * cost);
    });
    return this.dependents;
  }
}
