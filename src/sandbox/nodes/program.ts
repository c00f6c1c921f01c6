import { parseGates } from "#api/gates";
import { Client } from "#kube/client/client";
import { discoverServer } from "#kube/client/discovery";
import { HttpTransport } from "#kube/client/http";
import { findConnection } from "#kube/config/connection";
import { systemClock } from "#kube/time";
import { runControllers } from "#manager/process/replica";
import { Cache } from "#runtime/cache/cache";
import type { Host } from "#runtime/context";
import { jsonLogger } from "#runtime/telemetry/log";
import { Metrics } from "#runtime/telemetry/metrics";
import type { Layout } from "../layout.ts";
import { runAgents } from "./agents.ts";
import { kubeletController, nodeController } from "./controllers.ts";
import { volumeControllers } from "./volumes.ts";

/** Plays every simulated node of a sandbox, with its agent, and the volume provisioner, until the signal aborts. */
export async function runNodes(layout: Layout, featureGates: string, signal: AbortSignal): Promise<void> {
  const host: Host = { clock: systemClock, random: Math.random, log: jsonLogger("info") };
  const http = new HttpTransport(
    await findConnection({ kubeconfig: layout.state("system.kubeconfig") }, {}, host.clock),
    "trimtab-simulated-node",
  );
  const client = new Client(http, host.clock, signal);
  const settings = { gates: parseGates(featureGates), flags: {}, namespace: "", server: await discoverServer(client) };
  const runtime = { host, client, cache: new Cache(client, host, signal), metrics: new Metrics(), settings };
  const controllers = [nodeController, kubeletController(), ...volumeControllers];
  await Promise.all([
    runControllers([{ controllers, permissions: [] }], runtime, undefined, signal),
    runAgents(runtime, signal),
  ]);
  await http.close();
}
