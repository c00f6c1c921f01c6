import { imagePuller } from "../features/images/agent/part.ts";
import { podProber } from "../features/probes/agent/part.ts";
import { restarter } from "../features/restart/agent/part.ts";
import { runtimeReporter } from "../features/runtime-report/agent/part.ts";
import type { Agent, AgentPart } from "../workload/agent/agent.ts";

/** Everything that the node agent does. */
const PARTS: readonly AgentPart[] = [imagePuller, podProber, restarter, runtimeReporter];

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
