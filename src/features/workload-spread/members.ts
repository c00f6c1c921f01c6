/** A WorkloadSpread's pods, sorted into versions and subsets. */
import type { WorkloadSpread } from "../../api/workload-spread/schema.ts";
import type { Context } from "../../runtime/feature.ts";
import type { Pod } from "../../workload/pod/pod.ts";
import { matchOf, podsOf, versionOf } from "./membership.ts";

/** The position of a pod that is in no subset. */
export const UNASSIGNED = -1;

export interface SpreadPod {
  readonly pod: Pod;
  readonly version: string;
  /** Its subset's position in the spec. */
  readonly at: number;
  /** Admission or adoption has given it a subset, which may have been removed since. */
  readonly matched: boolean;
  /** What stood for it in `creatingPods`. */
  readonly key: string;
}

export function membersOf(spread: WorkloadSpread, context: Context): SpreadPod[] {
  return podsOf(spread, context).map((pod) => {
    const found = matchOf(pod);
    const match = found?.name === spread.metadata.name ? found : undefined;
    return {
      pod,
      version: versionOf(spread, pod, context),
      at: spread.spec.subsets.findIndex(({ name }) => name === match?.subset),
      matched: match !== undefined,
      key: match?.uid ?? pod.metadata.name,
    };
  });
}
