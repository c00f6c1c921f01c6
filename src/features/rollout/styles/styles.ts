import type { Gates } from "#api/gates";
import { holdOf, shareOf } from "#api/rollout/hold";
import { MARKER } from "#api/rollout/keys";
import type { IntOrPercent } from "#kube/int-or-percent";
import type { Deployment } from "#kube/objects";
import type { ReleaseTarget, StyleName, WorkloadKind } from "../kinds/kind.ts";
import { annotationOf, hasTrueMarkers } from "../markers.ts";
import { isInflated } from "./inflation.ts";
import { minReadyStyle } from "./min-ready.ts";
import { onDeleteStyle } from "./on-delete.ts";
import { ordinalsStyle } from "./ordinals.ts";
import { partitionStyle } from "./partition.ts";
import { pausedStyle } from "./paused.ts";
import type { Style } from "./style.ts";

/** A release ends in the style that it began in, whatever happens to the gate. */
export function styleNameOf(kind: WorkloadKind, workload: ReleaseTarget, gates: Gates): StyleName {
  if (kind.type !== "deployment" || !hasTrueMarkers(workload)) return kind.styleFor(workload, gates);
  const hold = holdOf(workload);
  const enrolled = isInflated(workload as Deployment) || annotationOf(workload, MARKER.originalMinReady) !== undefined;
  return (hold ? hold.style === "min-ready" : enrolled) ? "min-ready" : "paused";
}

/** Only a Deployment has a choice. */
export function styleOf(kind: WorkloadKind, { style }: { readonly style: string }): Style {
  if (kind.type === "deployment") return style === "min-ready" ? minReadyStyle : pausedStyle;
  if (kind.resource.group !== "apps") return partitionStyle(kind.type);
  return kind.type === "statefulset" ? ordinalsStyle : onDeleteStyle;
}

/** How many pods a step of this size moves. */
export function podsFor(style: Style, size: IntOrPercent | undefined, replicas: number): number {
  return style.podsFor?.(size, replicas) ?? shareOf(size, replicas);
}
