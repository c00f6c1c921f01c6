import { NODE_IMAGES } from "#api/images/node-image";
import { NODE_PROBES } from "#api/probes/schema";
import { nodeLabel, RESTART_LABEL, RESTARTS } from "#api/restart/schema";
import { imagePuller } from "#features/images/agent/part";
import { livenessProber } from "#features/liveness/agent/part";
import { podProber } from "#features/probes/agent/part";
import { restarter } from "#features/restart/agent/part";
import { runtimeReporter } from "#features/runtime-report/agent/part";
import { PODS } from "#kube/resource";
import { source } from "#runtime/view";
import type { Agent, AgentPart, AgentSources } from "#workload/agent/agent";

/** Everything that the node agent does. */
const PARTS: readonly AgentPart[] = [imagePuller, podProber, livenessProber, restarter, runtimeReporter];

/** An agent watches only its own node's objects. */
export function sourcesFor(node: string): AgentSources {
  const own = { fieldSelector: `metadata.name=${node}` };
  const matchLabels = { [RESTART_LABEL.node]: nodeLabel(node), [RESTART_LABEL.active]: "true" };
  return {
    nodeImages: source(NODE_IMAGES, own),
    nodeProbes: source(NODE_PROBES, own),
    restarts: source(RESTARTS, { selector: { matchLabels } }),
    pods: source(PODS, { fieldSelector: `spec.nodeName=${node}`, fromWatchCache: true }),
  };
}

/** Resolves once every part has started. One whose watches cannot be listed does not hold up the others. */
export async function startAgent(agent: Agent): Promise<void> {
  const { gates, cache, sources, signal } = agent;
  async function start(part: AgentPart): Promise<void> {
    await cache.untilSynced(
      part.reads.map((name) => sources[name]),
      signal,
    );
    if (!signal.aborted) part.start(agent);
  }
  await Promise.all(PARTS.filter((part) => gates.KruiseDaemon && part.enabled(gates)).map(start));
}
