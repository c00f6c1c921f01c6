/** The end of a release, however it comes: the workload is handed back, and the BatchRelease goes. */
import { isTerminating } from "../../../kube/meta.ts";
import type { Action } from "../../../runtime/plan.ts";
import { changeWorkload, controllerOfRelease, hasMarkers, isInRelease, withMarkersOf } from "../markers.ts";
import { deleteRelease, endRelease } from "./release-object.ts";
import type { Scene } from "./scene.ts";

export const END = "END";

export interface Cleanup {
  /** For `finalisingStep`. It is empty until the workload has been handed back. */
  readonly task: string;
  readonly actions?: readonly Action[];
  /** Why it cannot go on. */
  readonly obstacle?: string;
}

export interface Ending {
  /** Whether the mark on the workload, if there is one, is this release's. Otherwise a new release has begun. */
  readonly owned: boolean;
  readonly succeeded?: boolean;
  readonly keepHeld?: boolean;
}

/** Marks count unless they are those of some BatchRelease that works alone. */
export function isHeld({ rollout, workload }: Scene): boolean {
  const controller = controllerOfRelease(workload)?.name ?? rollout.metadata.name;
  return isInRelease(workload) || (hasMarkers(workload) && controller === rollout.metadata.name);
}

/**
 * One patch restores the workload and removes every marker, whether or not a BatchRelease ever took control. So at no
 * moment is it held without being marked, or marked without being held.
 */
export function planCleanup(scene: Scene, { owned, succeeded = false, keepHeld = false }: Ending): Cleanup {
  const { driver, workload, release } = scene;
  if (isHeld(scene) && (owned || !isInRelease(workload))) {
    const obstacle = driver.degradation?.(workload)?.message;
    const restored = withMarkersOf(driver.release(workload, keepHeld));
    return obstacle
      ? { task: "", obstacle }
      : { task: "", actions: changeWorkload(driver.resource, workload, restored, "hand back", "its release is over") };
  }
  if (!release) return { task: END };
  if (release.status?.phase === "Completed" || isTerminating(release))
    return { task: "ReleaseWorkloadControl", actions: deleteRelease(release, "the release is over") };
  return {
    task: "ResumeWorkload",
    actions: release.spec.releasePlan.batchPartition === undefined ? [] : endRelease(release, succeeded),
  };
}
