import { holdOf } from "#api/rollout/hold";
import { type Change, pauseRollout } from "#features/rollout/commands";
import type { ReleaseTarget } from "#features/rollout/kinds/kind";
import { withValues } from "#features/rollout/styles/fields";
import { type Access, changeObject, retryingConflicts } from "#kube/client/change";
import { resourceOf, UNITED_DEPLOYMENT } from "./kinds.ts";
import { hint, managingRelease, readToChange, type Target, titleOf } from "./target.ts";

function whyNoPause({ type }: Target): string {
  return type === UNITED_DEPLOYMENT
    ? "any change to its template, paused included, updates every pod; hold it with spec.updateStrategy.manualUpdate.partitions"
    : "Kubernetes has no field for that; give it a Rollout";
}

/** Pauses or resumes the workload's Rollout or, if it has none, its own update. As in kubectl, that fails if it is so already. */
export function setWorkloadPaused(access: Access, target: Target, paused: boolean): Promise<Change> {
  return retryingConflicts(async () => {
    const before = (await readToChange(access, target)) as ReleaseTarget;
    const release = await managingRelease(access, target, before);
    if (release) return pauseRollout(access, release.rollout, paused);
    const [title, done] = [titleOf(target), paused ? "paused" : "resumed"];
    const { pausedAt, counts } = target.type;
    const now = counts?.(before);
    if (!pausedAt || !now) throw new Error(`${title} cannot be ${done}: ${whyNoPause(target)}`);
    if (holdOf(before))
      throw new Error(`${title} cannot be ${done} while a release holds it; see ${hint(access, "why", target)}`);
    if (now.onDelete && !now.paused)
      throw new Error(`${title} cannot be ${done}: under OnDelete it updates no pod by itself`);
    if (now.paused === paused) throw new Error(`${title} is ${paused ? "paused already" : "not paused"}`);
    const [resource, after] = [
      resourceOf(target.type),
      withValues(before, [pausedAt], { [pausedAt]: paused || undefined }),
    ];
    const written = await changeObject(access, resource, { before, after }, "trimtab-pause");
    return { ...written, resource, message: `${title} is ${done}.` };
  });
}
