/** What the scenarios of the Advanced workloads share. */
import { NODES, PODS } from "#kube/resource";
import { nodeManifests } from "#sandbox/nodes/manifests";
import { WEB } from "./cloneset.ts";
import { NEWS_DELAY } from "./pods.ts";

export const randomImage = ({ pick }) => `web:${pick(["v1", "v2", "v3", "v4", "broken", "missing"])}`;

export function randomTemplate({ pick }, spec) {
  const readinessProbe = { tcpSocket: { port: 80 }, initialDelaySeconds: pick([0, 2]) };
  return {
    metadata: { labels: { app: "web", hooked: "true" } },
    spec: { containers: [{ name: "app", image: "web:v1", readinessProbe }], ...spec },
  };
}

export const randomHook = ({ chance }) =>
  chance(0.25) ? { labelsHandler: { hooked: "true" }, markPodNotReady: chance(0.5) } : undefined;

export function editor(world, resource) {
  const edit = (spec) => world.insist(() => world.user.patch(resource, WEB, { spec }));
  const path = "/spec/template/spec/containers/0/image";
  return {
    edit,
    roll: (rollingUpdate) => edit({ updateStrategy: { rollingUpdate } }),
    image: (value) =>
      world.insist(() => world.user.patch(resource, WEB, [{ op: "add", path, value }], { type: "json" })),
  };
}

/** The specs that the manager may be acting on: the one in its status, and any later. */
export function knownSpecs(world, resource) {
  const specs = new Map();
  let observed = 0;
  world.onChange(resource, ({ next }) => {
    if (next) specs.set(next.metadata.generation, next.spec);
    observed = next?.status?.observedGeneration ?? observed;
  });
  return () => [...specs].filter(([generation]) => generation >= observed).map(([, spec]) => spec);
}

/** Nodes that join, leave, and gain or lose the label `pool`. */
export async function changingNodes(world) {
  const { store, dice, clock } = world;
  const changes = [];
  const allocatable = { pods: "110" };
  const put = (old, next) => {
    changes.push([clock.time, (next ?? old).metadata.name]);
    store.write(NODES, old, next, "accident");
  };
  const label = (node, pool) =>
    put(node, {
      ...node,
      metadata: { ...node.metadata, labels: { ...node.metadata.labels, pool } },
      status: { allocatable },
    });
  let count = 3;
  const join = async () => label(await world.user.create(NODES, nodeManifests(++count).at(-1)), "in");
  for (const node of store.list(NODES)) label(node, "in");
  for (let more = dice.between(0, 3); more > 0; more--) await join();
  // No fault delays a watch yet, so by then the manager knows these nodes.
  await clock.sleep(1000);
  changes.length = 0;
  // Kubernetes' pod collector.
  const collect = world.actor(PODS, [1000, 20_000], (pod) => {
    if (pod.spec.nodeName && !store.get(NODES, { name: pod.spec.nodeName }))
      store.write(PODS, pod, undefined, "pod-collector");
  });
  return {
    selected: () => store.list(NODES).flatMap(({ metadata }) => (metadata.labels.pool === "in" ? [metadata.name] : [])),
    /** The nodes that changed so recently that the manager may not know. */
    recent: () => changes.filter(([time]) => time > clock.time - NEWS_DELAY).map(([, name]) => name),
    join,
    async change() {
      const node = dice.pick(store.list(NODES));
      if (dice.chance(0.4) || store.list(NODES).length < 2) return join();
      if (dice.chance(0.6)) return label(node, node.metadata.labels.pool === "in" ? "out" : "in");
      put(node, undefined);
      return store.list(PODS).forEach(({ metadata }) => collect(metadata));
    },
  };
}

export const nodeOf = ({ spec }) =>
  spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchFields[0]
    .values[0];

/** Edits under faults, with pauses of random length between them. */
export async function underFaults(world, edit) {
  world.startFaults();
  for (let edits = world.dice.between(2, 7); edits > 0; edits--) {
    await edit();
    await world.clock.sleep(world.dice.pick([0, 100, 700, 3000, 8000]));
  }
  world.stopFaults();
}

export async function settle(world, pending) {
  const stranded = ({ spec }) => spec.nodeName && !world.store.get(NODES, { name: spec.nodeName });
  await world.converge(() => pending() || (world.store.list(PODS).some(stranded) && "a pod's node is gone"));
  // A former leader still sends the events that it had queued when it froze.
  await world.converge(() => world.replicas.some(({ alive, frozen }) => alive && frozen) && "a replica is frozen");
  await world.expectSilence();
  world.check(!pending(), () => `it did not stay converged: ${pending()}`);
}
