/** Kubernetes' DaemonSet controller, as far as a release depends on it. It has no surge. */
import { pinnedNode, pinnedTo } from "#kube/node-fit";
import { DAEMON_SETS, NODES, PODS } from "#kube/resource";
import { isActive, isReady, percentOf } from "../scenarios/pods.ts";
import { claim, createPod, HASH, hashOf, keepHistory, runController } from "./controller.ts";

async function sync(world, client, set) {
  const { metadata, spec } = set;
  const { template, updateStrategy } = spec;
  const owned = () => claim(world, DAEMON_SETS, set, PODS);
  const inUse = owned().map((pod) => `${metadata.name}-${pod.metadata.labels[HASH]}`);
  await keepHistory(world, client, DAEMON_SETS, set, inUse);
  const hash = hashOf(template);
  const isUpdated = (pod) => pod.metadata.labels[HASH] === hash;
  const nodes = world.store.list(NODES).map((node) => node.metadata.name);
  for (const pod of owned().filter(({ status }) => status.phase === "Failed")) await client.delete(PODS, pod);
  const bare = nodes.filter((node) => !owned().some((pod) => pinnedNode(pod.spec) === node));
  const podOn = (node) => ({ ...template, spec: pinnedTo(template.spec, node) });
  await Promise.all(bare.map((node) => createPod(client, DAEMON_SETS, set, podOn(node), { labels: { [HASH]: hash } })));
  const pods = owned().filter(isActive);
  if (updateStrategy.type === "RollingUpdate") {
    const budget = percentOf(updateStrategy.rollingUpdate.maxUnavailable, nodes.length, Math.ceil);
    const old = pods.filter((pod) => !isUpdated(pod));
    const spare = Math.max(budget - nodes.length + pods.filter(isReady).length, 0);
    for (const pod of [...old.filter((each) => !isReady(each)), ...old.filter(isReady).slice(0, spare)])
      await client.delete(PODS, pod);
  }
  const status = {
    observedGeneration: metadata.generation,
    desiredNumberScheduled: nodes.length,
    updatedNumberScheduled: pods.filter(isUpdated).length,
  };
  const live = world.store.get(DAEMON_SETS, metadata);
  if (live?.metadata.uid === metadata.uid)
    world.store.write(DAEMON_SETS, live, { ...live, status }, "daemonset-controller");
}

export function runDaemonSets(world) {
  const client = world.as("daemonset-controller");
  const poke = runController(world, DAEMON_SETS, PODS, (set) => sync(world, client, set));
  world.onChange(NODES, () => world.store.list(DAEMON_SETS).forEach(({ metadata }) => poke(metadata)));
}
