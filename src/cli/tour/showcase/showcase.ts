/** Something to see on the dashboard: releases that wait, roll and roll back, and workloads that are well or stuck. */
import { rolloutViewer } from "#features/rollout/inspect/overview";
import { CHANGE_CAUSE } from "#features/rollout/kinds/kind";
import { apply } from "#kube/client/apply";
import { type ClusterOptions, withCluster } from "../../cluster.ts";
import type { Invocation } from "../../invocation.ts";
import { showLive } from "../../render/live.ts";
import { serveSimulatedMetrics } from "./metrics.ts";
import { APPS, type App, showcaseObjects, templateOf } from "./objects.ts";

async function release(app: App, options: ClusterOptions, invocation: Invocation): Promise<void> {
  const { kind, namespace, name, replicas, next } = app;
  if (!next) return;
  await withCluster({ ...options, namespace }, invocation, async (cluster) => {
    await showLive(
      cluster,
      {
        viewer: rolloutViewer,
        name,
        until: ({ outcome, progress }) => outcome === "idle" && progress.done === replicas,
        silent: true,
      },
      invocation,
    );
    await cluster.client.patch(kind, app, {
      metadata: { annotations: { [CHANGE_CAUSE]: next.cause } },
      spec: { template: templateOf(app, next.tag) },
    });
  });
}

/** Resolves once every release has begun. The simulated Prometheus answers until the invocation's signal aborts. */
export async function startShowcase(options: ClusterOptions, invocation: Invocation): Promise<void> {
  const objects = showcaseObjects(await serveSimulatedMetrics(invocation.signal));
  await withCluster(options, invocation, async ({ client }) => {
    for (const object of objects) await apply(client, object);
  });
  await Promise.all(APPS.map((app) => release(app, options, invocation)));
}
