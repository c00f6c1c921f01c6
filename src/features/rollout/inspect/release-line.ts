/** A release in one line of a list. */
import type { Split, TrafficStatus } from "#api/rollout/traffic-schema";
import type { GateReport } from "#workload/status/gates";
import type { ReleaseLine } from "#workload/status/listing";

const WORST_FIRST = ["Failed", "Inconclusive", "Running", "Overridden", "Passed"];

interface Report extends Pick<ReleaseLine, "outcome" | "steps"> {
  readonly traffic?: Pick<TrafficStatus, "wanted" | "inForce">;
  readonly gates?: readonly GateReport[];
}

function shareOf({ weight, matches }: Split = {}): string {
  return [matches && "matches", weight !== undefined && `${weight}%`].filter(Boolean).join(" + ") || "0%";
}

export function releaseLineOf({ outcome, steps, traffic, gates = [] }: Report, step: number | undefined): ReleaseLine {
  const [wanted, inForce] = [shareOf(traffic?.wanted), shareOf(traffic?.inForce)];
  const routes = traffic?.wanted ?? traffic?.inForce;
  const [worst] = gates.toSorted((a, b) => WORST_FIRST.indexOf(a.phase) - WORST_FIRST.indexOf(b.phase));
  return {
    ...{ outcome, step, steps },
    traffic: routes && (wanted === inForce ? inForce : `${inForce} (wanted ${wanted})`),
    gate: worst && { name: worst.gate, phase: worst.phase },
  };
}
