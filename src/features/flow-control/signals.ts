import { FLOW_CONTROLS, type FlowControl } from "../../api/flow-control/kind.ts";
import type { Effect } from "../../runtime/effects.ts";
import type { EventNote } from "../../runtime/telemetry/events.ts";
import type { Ledger } from "./ledger.ts";

const DELETIONS = {
  name: "pod_deletion_flow_control",
  help: "Pod deletions that a flow control charged, refused or refunded.",
  labelNames: ["name", "result"],
};

export const USED = {
  name: "pod_deletion_flow_control_used",
  help: "Deletions that count against a rule's limit.",
  labelNames: ["name", "interval"],
};

export function counted({ metadata: { name } }: FlowControl, result: "charged" | "refused" | "refunded"): Effect {
  return { count: { metric: DELETIONS, labels: { name, result } } };
}

export function announced(object: FlowControl, event: EventNote): Effect {
  return { event, on: { resource: FLOW_CONTROLS, object } };
}

/** For whichever write is the first to record a reset. */
export function resetNotice(control: FlowControl, { observedReset }: Ledger): Effect[] {
  if (observedReset === control.status?.observedReset) return [];
  const message = `the record of deletions was emptied for ${JSON.stringify(observedReset)}`;
  return [announced(control, { type: "Normal", reason: "FlowControlReset", message })];
}
