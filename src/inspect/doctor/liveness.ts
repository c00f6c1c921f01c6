/** Pods whose liveness probes were taken from the kubelet, and that nothing runs. */
import type { Client } from "#kube/client/client";
import { groupBy } from "#kube/lists";
import { keyOf, type WholePod } from "#kube/objects";
import { PODS } from "#kube/resource";
import type { Settings } from "#runtime/context";
import { hasSavedProbes, unrunProbes } from "../catalog.ts";
import { ClusterCopy } from "../cluster/cluster-copy.ts";
import { type CheckResult, problem } from "./finding.ts";

const MOST_NAMED = 100;

export async function livenessHealth(client: Client, settings: Settings): Promise<CheckResult[]> {
  const stripped: WholePod[] = [];
  await client.listPages(PODS, {}, (page) => stripped.push(...page.filter(hasSavedProbes)));
  const found = await new ClusterCopy(client, settings).decide((context) =>
    stripped.flatMap((pod) => {
      const unrun = unrunProbes(pod, context);
      return unrun ? [{ pod: keyOf(pod.metadata), why: unrun.why }] : [];
    }),
  );
  return groupBy(found, ({ why }) => why).map(([why, pods]) => {
    const named = pods.slice(0, MOST_NAMED).map(({ pod }) => pod);
    const more = pods.length > MOST_NAMED ? ` and ${pods.length - MOST_NAMED} more` : "";
    return problem(
      `nothing runs the liveness probes of ${named.join(", ")}${more}, because ${why}. Remove that cause, or recreate them`,
    );
  });
}
