/** The commands that steer a release. Each resolves with a line that says what it did. */
import { ROLLOUTS } from "../api/rollout/kind.ts";
import type { Rollout } from "../api/rollout/schema.ts";
import { driverFor } from "../features/rollout/drivers.ts";
import { isInRelease } from "../features/rollout/markers.ts";
import { findCondition } from "../kube/conditions.ts";
import { hasCode } from "../kube/errors.ts";
import { CacheView } from "../runtime/view.ts";
import type { Cluster } from "./cluster.ts";

const TRIES = 10;

/** Reads and decides again when the object changed between the read and the write. */
export async function retryingConflicts<T>(attempt: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      if (!hasCode(error, 409) || tries === TRIES) throw error;
    }
  }
}

async function read({ client, namespace }: Cluster, name: string): Promise<Rollout> {
  const rollout = await client.get(ROLLOUTS, { namespace, name });
  if (!rollout) throw new Error(`Rollout "${name}" not found in namespace "${namespace}"`);
  return rollout;
}

/** The write is guarded by version, so it can only approve the step that was seen waiting. */
export function approve(cluster: Cluster, name: string): Promise<string> {
  return retryingConflicts(async () => {
    const { metadata, status } = await read(cluster, name);
    const { currentStepIndex, currentStepState } = status?.canaryStatus ?? {};
    const rolling = /^(InRolling|Paused)$/.test(findCondition(status?.conditions, "Progressing")?.reason ?? "");
    if (!rolling || currentStepState !== "StepPaused")
      throw new Error(`Rollout ${name} has no step waiting for approval: ${status?.message ?? "it has no status"}`);
    const approval = {
      metadata: { resourceVersion: metadata.resourceVersion },
      status: { canaryStatus: { currentStepState: "StepReady" } },
    };
    await cluster.client.patch(ROLLOUTS, metadata, approval, { subresource: "status" });
    return `Step ${currentStepIndex} of Rollout ${name} is approved.`;
  });
}

export async function setPaused(cluster: Cluster, name: string, paused: boolean): Promise<string> {
  await cluster.client.patch(ROLLOUTS, (await read(cluster, name)).metadata, { spec: { strategy: { paused } } });
  return `Rollout ${name} is ${paused ? "paused" : "resumed"}.`;
}

export function undo(cluster: Cluster, name: string): Promise<string> {
  const { client, cache, namespace } = cluster;
  return retryingConflicts(async () => {
    const { spec, status } = await read(cluster, name);
    const target = `${spec.workloadRef.kind} ${spec.workloadRef.name}`;
    const driver = driverFor(spec.workloadRef);
    const workload = driver && (await client.get(driver.resource, { namespace, name: spec.workloadRef.name }));
    if (!driver || !workload) throw new Error(`${target} was not found`);
    const view = new CacheView(cache, client);
    const recorded = status?.phase === "Progressing" ? status.canaryStatus?.stableRevision : undefined;
    const template = await view.decide(() => {
      const stable = isInRelease(workload)
        ? (recorded ?? driver.observe(workload, { view, now: 0 }).stableRevision)
        : undefined;
      return driver.earlierTemplate(workload, stable, { view });
    });
    if (!template) throw new Error(`${target} has no earlier revision to go back to`);
    const changes = [
      { op: "replace", path: "/metadata/resourceVersion", value: workload.metadata.resourceVersion },
      { op: "replace", path: "/spec/template", value: template },
    ];
    const stored = await client.patch(driver.resource, workload.metadata, changes, { type: "json" });
    if (isInRelease(workload)) return `${target} is going back to its stable template.`;
    return `${target} has its previous template again, ${isInRelease(stored) ? "as a new release" : "and rolls out with no steps"}.`;
  });
}
