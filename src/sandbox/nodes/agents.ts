/** Runs the node agent on each simulated node. They share their watches, so a node costs no connection. */
import { NODE_IMAGES } from "../../api/images/node-image.ts";
import { NODE_PROBES } from "../../api/probes/schema.ts";
import { RESTART_LABEL, RESTARTS } from "../../api/restart/schema.ts";
import { startAgent } from "../../daemon/parts.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { childController } from "../../kube/time.ts";
import type { Runtime } from "../../runtime/cache/cache-view.ts";
import { EventRecorder } from "../../runtime/telemetry/events.ts";
import { source } from "../../runtime/view.ts";
import { isVirtual } from "../../workload/agent/admission.ts";
import type { AgentSources } from "../../workload/agent/agent.ts";
import { nodes, pods } from "./controllers.ts";
import { SimulatedContainers, simulatedRuntime } from "./runtime.ts";

const SOURCES: AgentSources = {
  nodeImages: source(NODE_IMAGES),
  nodeProbes: source(NODE_PROBES),
  restarts: source(RESTARTS, { selector: { matchLabels: { [RESTART_LABEL.active]: "true" } } }),
  pods,
};

export async function runAgents(runtime: Omit<Runtime, "events">, signal: AbortSignal): Promise<void> {
  const { host, client, cache, metrics, settings } = runtime;
  await cache.untilSynced([nodes, pods], signal);
  const network = new SimulatedContainers(cache.informer(pods).store, client, host.clock, signal);
  const events = new EventRecorder(client, host, signal);
  const shared = { host, client, cache, metrics, events, network, gates: settings.gates, sources: SOURCES };
  const running = new Map<string, AbortController>();
  function adjust(old: KubeObject | undefined, next: KubeObject | undefined): void {
    const node = (next ?? old)?.metadata.name ?? "";
    if (!next || isVirtual(next)) {
      running.get(node)?.abort();
      running.delete(node);
    } else if (!running.has(node)) {
      const life = childController(signal);
      running.set(node, life);
      void startAgent({ ...shared, node, runtime: simulatedRuntime(network, host.clock), signal: life.signal });
    }
  }
  const { store } = cache.informer(nodes);
  store.listen(adjust, signal);
  for (const node of store.all()) adjust(undefined, node);
}
