import { holdOf } from "#api/rollout/hold";
import { type Change, declined, type Objection, pauseRollout } from "#features/rollout/commands";
import type { ReleaseTarget } from "#features/rollout/kinds/kind";
import { withValues } from "#features/rollout/styles/fields";
import { type Access, changeObject, retryingConflicts } from "#kube/client/change";
import type { KubeObject } from "#kube/objects";
import { resourceOf, UNITED_DEPLOYMENT } from "./kinds.ts";
import { hint, managingRelease, readToChange, type Target, titleOf } from "./target.ts";

function whyNoPause({ type }: Target): string {
  return type === UNITED_DEPLOYMENT
    ? "any change to its template, paused included, updates every pod; hold it with spec.updateStrategy.manualUpdate.partitions"
    : "Kubernetes has no field for that; give it a Rollout";
}

/** For a workload with no Rollout. As in kubectl, it is refused if it is so already. */
export function whyNotPause(target: Target, workload: KubeObject, paused: boolean): Objection | undefined {
  const [title, done] = [titleOf(target), paused ? "paused" : "resumed"];
  const cannot = (why: string): Objection => ({ message: `${title} cannot be ${done}${why}` });
  const now = target.type.counts?.(workload);
  if (!target.type.pausedAt || !now) return cannot(`: ${whyNoPause(target)}`);
  if (holdOf(workload)) return cannot(` while a release holds it; see ${hint(workload.metadata, "why", target)}`);
  if (now.onDelete && !now.paused) return cannot(": under OnDelete it updates no pod by itself");
  return now.paused === paused ? { message: `${title} is ${paused ? "paused already" : "not paused"}` } : undefined;
}

/** One attempt, for a workload with no Rollout. */
export async function pauseOwnUpdate(
  access: Access,
  target: Target,
  before: KubeObject,
  paused: boolean,
): Promise<Change> {
  const [resource, objection] = [resourceOf(target.type), whyNotPause(target, before, paused)];
  if (objection) return declined(resource, before, objection);
  const { pausedAt = "" } = target.type;
  const after = withValues(before as ReleaseTarget, [pausedAt], { [pausedAt]: paused || undefined });
  const written = await changeObject(access, resource, { before, after }, "trimtab-pause");
  return { ...written, resource, message: `${titleOf(target)} is ${paused ? "paused" : "resumed"}.` };
}

/** Pauses or resumes the workload's Rollout or, if it has none, its own update. */
export function setWorkloadPaused(access: Access, target: Target, paused: boolean): Promise<Change> {
  return retryingConflicts(async () => {
    const before = await readToChange(access, target);
    const release = await managingRelease(access, target, before);
    return release ? pauseRollout(access, release.rollout, paused) : pauseOwnUpdate(access, target, before, paused);
  });
}
