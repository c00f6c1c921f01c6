import type { Split } from "#api/rollout/traffic-schema";
import { judgedCheck, plotOf } from "#features/rollout/inspect/gate-plot";
import type { ReleaseOverview } from "#features/rollout/inspect/overview";
import { describeSplit } from "#features/rollout/traffic/routes";
import { overviewOf } from "#inspect/status/rows";
import type { WatchedView } from "#inspect/status/watched-view";
import type { ReleasePage, Share, Target } from "../../protocol.ts";
import { findListed, objectPage, type Shown } from "./object.ts";

function shareOf(split: Split | undefined): Share | undefined {
  return split && { weight: split.weight, text: describeSplit(split) };
}

export function releasePage(target: Target, view: WatchedView, now: number): Shown<ReleasePage> {
  const listed = findListed(target, view);
  const overview = overviewOf(listed, view, now) as ReleaseOverview;
  const { steps = [], gates = [], report } = overview;
  return {
    ...objectPage(listed, view, now, overview),
    steps,
    traffic: report.traffic && { wanted: shareOf(report.traffic.wanted), inForce: shareOf(report.traffic.inForce) },
    gates: gates.map((gate) => ({
      ...gate,
      checks: gate.checks.map((check) => ({
        ...check,
        plot: plotOf(check, judgedCheck(view, target.namespace, gate.gate, check)),
      })),
    })),
  };
}
