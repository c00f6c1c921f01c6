/** A staged release of a Deployment, in either style, or of a CloneSet: interrupted in every way, under every fault. */
import { CLONESETS } from "../../../src/api/cloneset/kind.ts";
import { BATCH_RELEASES } from "../../../src/api/rollout/batch-release.ts";
import { ROLLOUTS } from "../../../src/api/rollout/kind.ts";
import { jsonEqual } from "../../../src/kube/json.ts";
import { apiVersionOf, DEPLOYMENTS, PODS } from "../../../src/kube/resource.ts";
import { runDeployments } from "../deployments.ts";
import { NAMESPACE } from "../world.ts";
import { isActive, isAvailable, percentOf } from "./pods.ts";

const WEB = { namespace: NAMESPACE, name: "web" };
const IN_RELEASE = "rollouts.kruise.io/in-progressing";
const imageOf = ({ spec }) => spec.containers[0].image;

function randomPlan({ pick, between }) {
  const style = pick(["MinReadySeconds", "MinReadySeconds", "paused", "CloneSet"]);
  const maxSurge = style === "CloneSet" ? 0 : pick([0, 1, "25%"]);
  const pace = { maxSurge, maxUnavailable: pick(maxSurge === 0 ? [1, 2] : [0, 1, "25%"]) };
  const replicas = between(2, 7);
  const own =
    style === "CloneSet"
      ? { updateStrategy: { rollingUpdate: { ...pace, partition: 0, podUpdatePolicy: "InPlaceIfPossible" } } }
      : { progressDeadlineSeconds: 600, strategy: { type: "RollingUpdate", rollingUpdate: pace } };
  const steps = [
    { replicas: pick([1, "20%"]) },
    { replicas: "50%", pause: pick([{}, { duration: 2 }]) },
    { replicas: pick(["100%", "80%"]) },
  ];
  const surge = percentOf(maxSurge, replicas, Math.ceil);
  const floor = replicas - Math.max(percentOf(pace.maxUnavailable, replicas, Math.floor), surge > 0 ? 0 : 1);
  return {
    style,
    resource: style === "CloneSet" ? CLONESETS : DEPLOYMENTS,
    steps,
    surge,
    floor,
    spec: { replicas, minReadySeconds: pick([undefined, 3]), ...own },
  };
}

function checkRelease(world, { style, resource, steps, surge, floor, spec }) {
  const { store } = world;
  let [step, versions] = [1, new Set(["web:v1"])];
  world.onChange(resource, ({ old, next }) => {
    if (old && imageOf(old.spec.template) !== imageOf(next.spec.template))
      [step, versions] = [1, versions.add(imageOf(old.spec.template))];
  });
  // A step counts from when the Rollout enters it, and only for the template that the Rollout was looking at.
  world.onChange(ROLLOUTS, ({ old, next }) => {
    const [before, after] = [old, next].map((rollout) => rollout?.status?.canaryStatus?.currentStepIndex);
    if (after === before + 1) step = Math.max(step, after);
  });
  // Under inflation Kubernetes cannot tell which of two superseded versions is serving, and takes the older one's pod.
  const misjudged = (taken, pods, image) =>
    pods.filter(
      (pod) =>
        style === "MinReadySeconds" &&
        ![image, imageOf(taken)].includes(imageOf(pod)) &&
        !isAvailable(world, pod, spec.minReadySeconds),
    ).length;
  world.onChange(PODS, ({ old, next }) => {
    const workload = store.get(resource, WEB);
    const pods = store.list(PODS).filter(isActive);
    const available = pods.filter((pod) => isAvailable(world, pod, spec.minReadySeconds)).length;
    const matured = spec.minReadySeconds && spec.minReadySeconds + 3;
    if (isAvailable(world, old, matured) && !isAvailable(world, next, spec.minReadySeconds))
      world.check(
        available + misjudged(old, pods, imageOf(workload.spec.template)) >= floor,
        () => `only ${available} pods are available, not ${floor}`,
      );
    const image = imageOf(workload.spec.template);
    const gained = next && imageOf(next) === image && (!old || imageOf(old) !== image);
    if (!gained || !workload.metadata.annotations?.[IN_RELEASE] || versions.has(image)) return;
    const allowed = Math.max(
      percentOf(steps[step - 1].replicas, spec.replicas, Math.ceil),
      style === "MinReadySeconds" ? surge : 0,
    );
    const exposed = pods.filter((pod) => imageOf(pod) === image).length;
    world.check(exposed <= allowed, () => `step ${step} exposes ${exposed} pods, more than ${allowed}`);
  });
}

function unrestored(world, { resource, spec }, image) {
  const workload = world.store.get(resource, WEB);
  const rollout = world.store.get(ROLLOUTS, WEB);
  const pods = world.store.list(PODS).filter(isActive);
  if (rollout && !["Healthy", "Disabled"].includes(rollout.status?.phase))
    return `the Rollout says ${JSON.stringify(rollout.status)}`;
  if (world.store.get(BATCH_RELEASES, WEB)) return "the BatchRelease is still there";
  const markers = Object.keys({ ...workload.metadata.annotations, ...workload.metadata.labels }).filter(
    (key) => /kruise/.test(key) && !/workload-type/.test(key),
  );
  if (markers.length > 0) return `markers are left: ${markers}`;
  const intact =
    resource === CLONESETS
      ? workload.spec.updateStrategy.rollingUpdate.partition === 0
      : jsonEqual({ ...workload.spec, template: undefined, selector: undefined }, spec);
  if (!intact) return `the spec is not the user's: ${JSON.stringify(workload.spec)}`;
  return pods.length === spec.replicas &&
    pods.every((pod) => imageOf(pod) === image && isAvailable(world, pod, spec.minReadySeconds))
    ? undefined
    : "the pods have not converged";
}

export const rolloutScenario = {
  name: "rollout",
  seeds: 100,
  kinds: ["CloneSet", "Rollout"],
  async play(world) {
    const { dice, clock, store, user } = world;
    const plan = randomPlan(dice);
    const { resource, spec, steps } = plan;
    await world.start({ gates: `MinReadySecondsStrategy=${plan.style === "MinReadySeconds"}` });
    runDeployments(world);
    let [image, version] = ["web:v1", 1];
    const template = () => ({ metadata: { labels: { app: "web" } }, spec: { containers: [{ name: "app", image }] } });
    await user.create(resource, {
      metadata: WEB,
      spec: { ...spec, selector: { matchLabels: { app: "web" } }, template: template() },
    });
    const workloadRef = { apiVersion: apiVersionOf(resource), kind: resource.kind, name: "web" };
    await user.create(ROLLOUTS, { metadata: WEB, spec: { workloadRef, strategy: { canary: { steps } } } });
    await world.converge(() => unrestored(world, plan, image));
    checkRelease(world, plan);

    const edit = (target, body, options) => world.insist(() => user.patch(target, WEB, body, options));
    const deploy = (next) => {
      image = next;
      return edit(resource, { spec: { template: template() } });
    };
    const approve = async () => {
      const { metadata, status } = store.get(ROLLOUTS, WEB) ?? {};
      const approval = {
        metadata: { resourceVersion: metadata?.resourceVersion },
        status: { canaryStatus: { currentStepState: "StepReady" } },
      };
      if (status?.canaryStatus?.currentStepState === "StepPaused")
        await user.patch(ROLLOUTS, WEB, approval, { subresource: "status" }).catch(() => undefined);
    };
    const reapply = () =>
      resource === DEPLOYMENTS &&
      edit(resource, { spec: { ...spec, minReadySeconds: spec.minReadySeconds ?? null, paused: null } });
    const interruptions = [
      approve,
      approve,
      approve,
      reapply,
      reapply,
      () => deploy(`web:v${++version}`),
      () => deploy("web:v1"),
      () => edit(ROLLOUTS, { spec: { strategy: { paused: dice.chance(0.5) } } }),
    ];

    world.startFaults();
    await deploy(`web:v${++version}`);
    for (let count = dice.between(2, 9); count > 0; count--) {
      await clock.sleep(dice.pick([0, 500, 3000, 8000, 15_000]));
      await dice.pick(interruptions)();
    }
    const ending = dice.pick(["finish", "finish", "delete", "disable"]);
    if (ending === "delete") await user.delete(ROLLOUTS, store.get(ROLLOUTS, WEB));
    else await edit(ROLLOUTS, { spec: { disabled: ending === "disable", strategy: { paused: false } } });
    await clock.sleep(dice.pick([0, 5000]));
    world.stopFaults();
    world.actor(ROLLOUTS, [100, 2000], approve)(WEB);
    await world.converge(() => unrestored(world, plan, image));
    await world.expectSilence();
    world.check(!unrestored(world, plan, image), () => `it did not stay converged: ${unrestored(world, plan, image)}`);
  },
};
