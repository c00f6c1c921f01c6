import { expect } from "vitest";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { NODES } from "#kube/resource";
import { SIMULATED } from "#sandbox/nodes/manifests";
import { eventually } from "../cluster.ts";

export const COST = "controller.kubernetes.io/pod-deletion-cost";
export const MATCHED = "apps.kruise.io/matched-workloadspread";
const POOL = "example.com/pool";

const term = (key, value) => ({ matchExpressions: [{ key, operator: "In", values: [value] }] });
export const zoneTerm = (letter) => term("topology.kubernetes.io/zone", `zone-${letter}`);
export const poolTerm = (pool) => term(POOL, pool);
export const poolToleration = (value) => ({ key: POOL, value, effect: "NoSchedule" });

/** A subset named after its zone. */
export const inZone = (name, maxReplicas, rest) => ({
  name,
  maxReplicas,
  requiredNodeSelector: zoneTerm(name),
  ...rest,
});

export function spread(subsets, { kind = "Deployment", apiVersion = "apps/v1", name = "web", ...spec } = {}) {
  return {
    apiVersion: "apps.kruise.io/v1beta1",
    kind: "WorkloadSpread",
    metadata: { name },
    spec: { targetRef: { apiVersion, kind, name }, subsets, ...spec },
  };
}

export const subsetOf = ({ metadata }) => JSON.parse(metadata.annotations?.[MATCHED] ?? "{}").subset ?? "none";

export function countBy(items, keyOf) {
  const counts = {};
  for (const item of items) counts[keyOf(item)] = (counts[keyOf(item)] ?? 0) + 1;
  return counts;
}

/** Waits until the pods fall into exactly these groups, and resolves with them. */
export function podsReach(ns, expected, keyOf = subsetOf) {
  return eventually(async () => {
    const pods = await ns.pods();
    expect(countBy(pods, keyOf)).toEqual(expected);
    return pods;
  });
}

/** Waits for these counts, with nothing in flight. */
export function spreadSettles(ns, replicas, name = "web") {
  return eventually(async () => {
    const { metadata, status } = await ns.get(WORKLOAD_SPREADS, name);
    expect(status?.observedGeneration).toBe(metadata.generation);
    expect(status.subsetStatuses.map((subset) => subset.replicas)).toEqual(replicas);
    expect(JSON.stringify(status)).not.toMatch(/creatingPods|deletingPods/);
    return status;
  });
}

/** A tainted node, which other tests' pods keep off. It resolves once only that taint is left. */
export async function addPool(ns, pool, pods = "110") {
  const name = `node-${pool}`;
  const capacity = { cpu: "8", memory: "8Gi", pods };
  await ns.client.create(NODES, {
    metadata: { name, labels: { [SIMULATED]: "true", [POOL]: pool } },
    spec: { taints: [poolToleration(pool)] },
    status: { capacity, allocatable: capacity },
  });
  await eventually(async () => expect((await ns.client.get(NODES, { name })).spec.taints).toHaveLength(1));
}
