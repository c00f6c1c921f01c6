/**
 * A pod's deletion cost has one writer. While a WorkloadSpread writes it, a PodProbeMarker leaves its value in another
 * annotation, and the spread adds that to the cost of the pod's subset.
 */

import { ANNOTATION } from "#api/keys";
import { MARKED_DELETION_COST } from "#api/metadata/pod";
import { read } from "#api/metadata/reader";
import type { Pod } from "./pod.ts";

const KEPT_EXACTLY = 20;

/** Where a marker writes its cost on this pod. The write needs a version guard, since a spread may claim the pod meanwhile. */
export function markerCostKey({ metadata }: Pod): string {
  const spread = metadata.annotations?.[ANNOTATION.deletionCostBy] !== undefined;
  return spread ? ANNOTATION.markedDeletionCost : ANNOTATION.deletionCost;
}

/** What a marker's cost adds to a subset's. It keeps the order and stays under 50, as subsets are 100 apart. */
export function markedOffset({ metadata }: Pod): number {
  const cost = read(MARKED_DELETION_COST, metadata) ?? 0;
  const size = Math.abs(cost);
  return size <= KEPT_EXACTLY ? cost : Math.sign(cost) * (KEPT_EXACTLY + Math.ceil(Math.log2(size / KEPT_EXACTLY)));
}
