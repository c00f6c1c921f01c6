/** Scenes that the node agent must get right on simulated and on real nodes alike. */

import { expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { RESTARTS } from "#api/restart/schema";
import { PODS } from "#kube/resource";
import { condition, eventually, isReady, names } from "../cluster.ts";
import { trimtab } from "../run.ts";
import { converged, editSet, running } from "./cloneset.ts";

export const statusIn = (pod, name) => pod.status.containerStatuses.find((each) => each.name === name);
export const restartCounts = (pod) => ["app", "neighbour"].map((name) => statusIn(pod, name).restartCount);
export const NEIGHBOURS = ["app", "neighbour"].map((name) => ({ name, image: "web:v1" }));

export const restartCommand = (ns, ...args) =>
  trimtab(["restart", `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name, ...args]);

export const readyPod = (ns, name = "web") =>
  eventually(async () => {
    const pod = await ns.get(PODS, name);
    expect(isReady(pod)).toBe(true);
    return pod;
  });

export const askRestart = (ns, name, podName, spec = {}) =>
  ns.create(RESTARTS, { metadata: { name }, spec: { podName, containers: [{ name: "app" }], ...spec } });

export const completed = (ns, name) =>
  eventually(async () => {
    const { status } = await ns.get(RESTARTS, name);
    expect(status?.phase).toBe("Completed");
    return status;
  });

/** `admitPlayers` makes a pod's probe fail. */
export async function scaleInIdleServers(ns, admitPlayers) {
  await ns.kubectl(["apply", "-f", "examples/probe-marker.yaml"]);
  const pods = await converged(ns, "game-server");
  await eventually(async () => expect(await ns.pods("gameserver-idle=true")).toHaveLength(4));
  // Without their cost, the youngest and those first by name would go.
  const busy = pods.slice(0, 2);
  for (const pod of busy) await admitPlayers(pod);
  await eventually(async () => {
    const marked = await ns.pods("gameserver-idle=false");
    expect(names(marked)).toEqual(names(busy));
    expect(marked.map((pod) => condition(pod, "game.io/idle").status)).toEqual(["False", "False"]);
  });
  await ns.patch(CLONESETS, "game-server", { spec: { replicas: 2 } });
  expect(names(await converged(ns, "game-server"))).toEqual(names(busy));
}

/** Resolves with the pod afterwards. */
export async function changeLabelThatEnvReads(ns, value) {
  const env = [{ name: "MODE", valueFrom: { fieldRef: { fieldPath: "metadata.annotations['mode']" } } }];
  const tier = { name: "TIER", valueFrom: { fieldRef: { fieldPath: "metadata.labels['tier']" } } };
  const containers = [{ ...NEIGHBOURS[0], env: [...env, tier] }, NEIGHBOURS[1]];
  const [before] = await running(ns, { replicas: 1, labels: { tier: "old" }, pod: { containers } });
  await editSet(ns, { template: { metadata: { labels: { tier: "new" }, annotations: { mode: value } } } });
  const [after] = await converged(ns);
  expect(after.metadata.uid).toBe(before.metadata.uid);
  expect(restartCounts(after)).toEqual([1, 0]);
  expect(statusIn(after, "neighbour").containerID).toBe(statusIn(before, "neighbour").containerID);
  return after;
}
