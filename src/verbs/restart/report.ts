/** What a workload's restart has done, in words. */
import { counted, some } from "#kube/lists";
import { type Target, titleOf } from "../target.ts";
import type { RestartResult } from "./restart.ts";

export interface RestartReport {
  readonly summary: string;
  readonly leftOut: readonly string[];
  /** Why it counts as failed, if it does. */
  readonly failures: readonly string[];
}

export function reportOf(target: Target, result: RestartResult, dryRun: boolean): RestartReport {
  const { restarted, skipped, refused, limits, heldBy } = result;
  const pods = `${counted(restarted.length, "pod")} of ${titleOf(target)}`;
  const idle = restarted.length === 0 && skipped.length > 0 && refused.length === 0;
  const wait = heldBy ? ` It would first wait for room in ${heldBy}, which has none now.` : "";
  return {
    summary: dryRun ? `Would restart ${pods}, within ${limits.join(" and ")}.${wait}` : `Restarted ${pods}.`,
    leftOut: skipped.length > 0 ? [`Left out, since a container is not running: ${some(skipped)}.`] : [],
    failures: idle
      ? [`no pod of ${titleOf(target)} has containers that run`]
      : refused.map(({ pod, message }) => `pod ${pod} was refused: ${message}`),
  };
}
