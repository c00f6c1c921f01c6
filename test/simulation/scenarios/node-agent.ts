/** Pulls, probes, restarts and env updates all at once, while managers and node agents crash. */

import { CLONESETS } from "#api/cloneset/schema";
import { NODE_IMAGES } from "#api/images/node-image";
import { IMAGE_LIST_PULL_JOBS, IMAGE_PULL_JOBS } from "#api/images/schema";
import { AGENT_CONFIG_NAMESPACE } from "#api/images/secrets";
import { MARKERS } from "#api/probes/schema";
import { RESTARTS } from "#api/restart/schema";
import { NAMESPACES, PODS, SECRETS } from "#kube/resource";
import { startAgents } from "../agents.ts";
import { NAMESPACE } from "../world.ts";
import { WEB } from "./cloneset.ts";
import { isReady } from "./pods.ts";

const FAILING = "sandbox.trimtab.io/failing-probes";
const SELECTOR = { matchLabels: { app: "web" } };
const TIER = { name: "TIER", valueFrom: { fieldRef: { fieldPath: "metadata.labels['tier']" } } };
const CONTAINERS = [
  { name: "app", image: "web:v1" },
  { name: "reader", image: "web:v1", env: [TIER] },
  { name: "neighbour", image: "web:v1" },
];

const restartsOf = (pod, name) => pod?.status.containerStatuses?.find((each) => each.name === name)?.restartCount ?? 0;
const tagsOf = (node) =>
  Object.entries(node?.spec.images ?? {}).flatMap(([key, { tags }]) =>
    tags.map((tag) => {
      const status = node.status?.imageStatuses?.[key]?.tags.find((each) => each.tag === tag.tag);
      return { ...tag, done: !!status?.completionTime && (status.version ?? 0) === tag.version };
    }),
  );

function watchRules(world, edits) {
  const { store } = world;
  const requestsFor = (pod) => store.list(RESTARTS).filter(({ spec }) => spec.podName === pod.metadata.name);
  world.onChange(PODS, ({ old, next, by }) => {
    if (!next) return world.fail(`pod ${old.metadata.name} was deleted`);
    const allowed = { app: requestsFor(next).length, reader: edits.tier, neighbour: 0 };
    for (const [name, most] of Object.entries(allowed))
      world.check(
        restartsOf(next, name) <= most,
        () => `${name} of ${next.metadata.name} restarted over ${most} times`,
      );
    const drained = requestsFor(next).every(({ spec }) => spec.strategy.unreadyGracePeriodSeconds !== undefined);
    world.check(by !== "runtime" || !drained || !isReady(old), () => `${next.metadata.name} was stopped while ready`);
  });
  world.onChange(NODE_IMAGES, () => {
    const open = store
      .list(NODE_IMAGES)
      .flatMap(tagsOf)
      .filter(({ done }) => !done);
    for (const { metadata, spec } of store.list(IMAGE_PULL_JOBS)) {
      const active = open.filter(({ ownerReferences }) => ownerReferences.some(({ uid }) => uid === metadata.uid));
      world.check(
        active.length <= (spec.parallelism ?? 1),
        () => `job ${metadata.name} has ${active.length} active nodes`,
      );
    }
  });
}

/** `expected` gets the number of nodes that each job must succeed on. */
function moves(world, edits, expected) {
  const { dice, store, user } = world;
  const strategy = { forceRecreate: dice.chance(0.7), unreadyGracePeriodSeconds: dice.pick([undefined, 2]) };
  const job = (resource, metadata, spec, succeeded) => {
    expected.push({ resource, metadata, succeeded });
    const limits = { parallelism: dice.between(1, 3), pullPolicy: { backoffLimit: 0 }, completionPolicy: {} };
    return () => user.create(resource, { metadata, spec: { ...limits, ...spec } });
  };
  const anyPod = () => dice.pick(store.list(PODS)).metadata;
  const restart = (metadata) => () =>
    user.create(RESTARTS, { metadata, spec: { podName: anyPod().name, containers: [{ name: "app" }], strategy } });
  return [
    restart,
    restart,
    (metadata) => job(IMAGE_PULL_JOBS, metadata, { image: `web:${metadata.name}` }, 3),
    (metadata) =>
      job(IMAGE_PULL_JOBS, metadata, { image: `hub.test/${metadata.name}:private`, pullSecrets: ["login"] }, 3),
    ({ name }) =>
      job(
        IMAGE_PULL_JOBS,
        { namespace: "default", name },
        { image: `hub.test/${name}:private`, pullSecrets: ["login"] },
        0,
      ),
    (metadata) =>
      job(IMAGE_LIST_PULL_JOBS, metadata, { images: [`${metadata.name}:v1`, `${metadata.name}:missing`] }, 1),
    () => () => user.patch(PODS, anyPod(), { metadata: { annotations: { [FAILING]: dice.pick(["all", null]) } } }),
    () => {
      const labels = { tier: `t${++edits.tier}` };
      return () => user.patch(CLONESETS, WEB, { spec: { template: { metadata: { labels } } } });
    },
  ];
}

function unconverged({ store }) {
  const { metadata, status } = store.get(CLONESETS, WEB);
  const done = status?.observedGeneration === metadata.generation && status.updatedAvailableReplicas === 2;
  return !done && `the CloneSet has the status ${JSON.stringify(status)}`;
}

function pending(world, expected) {
  const { store } = world;
  const job = expected.find(({ resource, metadata }) => !store.get(resource, metadata).status?.completionTime);
  const request = store.list(RESTARTS).find(({ status, metadata }) => !status?.completionTime || metadata.finalizers);
  const mismarked = store
    .list(PODS)
    .find(({ metadata }) => metadata.labels.idle !== String(!metadata.annotations[FAILING]));
  const copy = store.list(SECRETS).find(({ metadata }) => metadata.namespace === AGENT_CONFIG_NAMESPACE);
  const open = job ?? request ?? mismarked ?? copy;
  return open ? `${open.metadata.name} is not settled` : unconverged(world);
}

export const nodeAgentScenario = {
  name: "node-agent",
  seeds: 10,
  kinds: ["CloneSet", "ImagePullJob", "PodProbeMarker", "ContainerRecreateRequest"],
  async play(world) {
    const { dice, clock, store, user } = world;
    await world.start({ gates: "ImagePullJobGate=true" });
    await user.create(NAMESPACES, { metadata: { name: AGENT_CONFIG_NAMESPACE } });
    const data = { ".dockerconfigjson": btoa(JSON.stringify({ auths: { "hub.test": { auth: btoa("user:word") } } })) };
    await user.create(SECRETS, { metadata: { namespace: NAMESPACE, name: "login" }, data });
    const kill = startAgents(world);
    const template = { metadata: { labels: { app: "web", tier: "t0" } }, spec: { containers: CONTAINERS } };
    const updateStrategy = { rollingUpdate: { podUpdatePolicy: "InPlaceOnly", maxUnavailable: 1 } };
    await user.create(CLONESETS, {
      metadata: WEB,
      spec: { replicas: 2, selector: SELECTOR, template, updateStrategy },
    });
    const markerPolicy = Object.entries({ Succeeded: "true", Failed: "false" }).map(([state, idle]) => ({
      state,
      labels: { idle },
    }));
    const probe = { exec: { command: ["idle"] }, periodSeconds: 10, failureThreshold: dice.between(1, 2) };
    const probes = [{ name: "idle", containerName: "app", probe, markerPolicy }];
    await user.create(MARKERS, { metadata: WEB, spec: { selector: SELECTOR, probes } });
    await world.converge(() => unconverged(world) || (store.list(NODE_IMAGES).length < 3 && "a NodeImage is missing"));

    const [edits, expected] = [{ tier: 0 }, []];
    watchRules(world, edits);
    world.startFaults();
    const possible = moves(world, edits, expected);
    for (let step = 0; step < 10; step++) {
      await world.insist(dice.pick(possible)({ namespace: NAMESPACE, name: `step-${step}` }));
      await clock.sleep(dice.between(0, 5000));
      if (dice.chance(0.4)) kill(`node-${dice.between(1, 3)}`);
    }
    world.stopFaults();
    await world.converge(() => pending(world, expected));

    for (const { resource, metadata, succeeded } of expected) {
      const { status } = store.get(resource, metadata);
      world.check(status.succeeded === succeeded, () => `job ${metadata.name} ended with ${JSON.stringify(status)}`);
    }
    for (const pod of store.list(PODS)) {
      const taken = store
        .list(RESTARTS)
        .filter(({ spec, status }) => spec.podName === pod.metadata.name && !status.message);
      const least = taken[0]?.spec.strategy.forceRecreate ? taken.length : Math.min(taken.length, 1);
      world.check(restartsOf(pod, "app") >= least, () => `a restart of ${pod.metadata.name} was lost`);
    }
    for (const { resource, metadata } of expected)
      await world.insist(() => user.delete(resource, store.get(resource, metadata)));
    await world.converge(() => store.list(NODE_IMAGES).flatMap(tagsOf).length > 0 && "a tag has outlived its job");
    await world.expectSilence();
  },
};
