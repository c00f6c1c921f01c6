/** A set of any kind whose images and resources change together, where the server or the node refuses some resizes. */
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { PODS } from "#kube/resource";
import { refusal } from "../server/writes.ts";
import { answerHooks, WEB } from "./cloneset.ts";
import { accident, isActive, isAvailable, isReady } from "./pods.ts";
import { randomHook, randomTemplate, settle, underFaults } from "./sets.ts";

const REPLICAS = 3;
/** Requests for cpu, by what becomes of a resize to them. */
const CPU = { fine: ["1", "2"], refused: "3", refusedForReal: "4", infeasible: "100" };

const appOf = ({ spec }) => spec.containers[0];
const cpuOf = ({ resources }) => resources?.requests.cpu;

function randomSet(dice) {
  const { pick } = dice;
  const template = randomTemplate(dice, { readinessGates: [{ conditionType: "InPlaceUpdateReady" }] });
  const restartPolicy = pick(["NotRequired", "RestartContainer"]);
  Object.assign(appOf(template), {
    resources: { requests: { cpu: "1" } },
    resizePolicy: [{ resourceName: "cpu", restartPolicy }],
  });
  const common = { selector: { matchLabels: { app: "web" } }, template };
  const numbered = (podUpdatePolicy) => ({
    ...common,
    replicas: REPLICAS,
    lifecycle: { inPlaceUpdate: randomHook(dice), preDelete: randomHook(dice) },
    updateStrategy: { rollingUpdate: { podUpdatePolicy, inPlaceUpdateStrategy: { gracePeriodSeconds: pick([0, 2]) } } },
  });
  const podManagementPolicy = pick(["Parallel", "OrderedReady"]);
  return pick([
    [CLONESETS, numbered("InPlaceIfPossible")],
    [CLONESETS, numbered("InPlaceOnly")],
    [ADVANCED_STATEFUL_SETS, { ...numbered("InPlaceIfPossible"), podManagementPolicy }],
    [
      ADVANCED_DAEMON_SETS,
      { ...common, updateStrategy: { rollingUpdate: { rollingUpdateType: "InPlaceIfPossible" } } },
    ],
  ]);
}

function refuseResizes({ subResource, object, dryRun, name }) {
  const cpu = subResource === "resize" && cpuOf(appOf(object));
  if (cpu === CPU.refused || (cpu === CPU.refusedForReal && !dryRun))
    throw refusal(403, "Forbidden", `pods "${name}" is forbidden: no resize to ${cpu} cpu`, name);
}

export const resizeScenario = {
  name: "resize",
  seeds: 20,
  kinds: ["CloneSet", "StatefulSet", "DaemonSet"],
  async play(world) {
    const { dice, store } = world;
    await world.start({ gates: "InPlaceWorkloadVerticalScaling=true" });
    world.server.policy = refuseResizes;
    answerHooks(world);
    const [resource, spec] = randomSet(dice);
    const inPlaceOnly = spec.updateStrategy.rollingUpdate.podUpdatePolicy === "InPlaceOnly";
    const shipped = new Map([["web:v1", "1"]]);
    world.onChange(PODS, ({ old, next, byManager }) => {
      if (!byManager || !old) return;
      const { name } = old.metadata;
      world.check(!inPlaceOnly || !isActive(old) || isActive(next), () => `${name} was deleted under InPlaceOnly`);
      if (!next || appOf(old).image === appOf(next).image) return;
      const { image } = appOf(next);
      world.check(cpuOf(appOf(next)) === shipped.get(image), () => `${name} got ${image} without its resources`);
      world.check(!isReady(next), () => `${name} got a new image while it was ready`);
    });

    let wanted = { image: "web:v1", cpu: "1" };
    function deploy(cpu) {
      const earlier = [...shipped].find(([, each]) => each === cpu)?.[0];
      const image = earlier && dice.chance(0.5) ? earlier : `web:v${shipped.size + 1}`;
      wanted = { image, cpu };
      shipped.set(image, cpu);
      const set = (field, value) => ({ op: "add", path: `/spec/template/spec/containers/0/${field}`, value });
      const edit = [set("image", image), set("resources/requests/cpu", cpu)];
      return world.insist(() => world.user.patch(resource, WEB, edit, { type: "json" }));
    }
    const lacking = (what, holds) => () => {
      const pods = store.list(PODS).filter(isActive);
      const good = pods.filter(holds).length;
      return (good !== REPLICAS || pods.length !== REPLICAS) && `${good} of ${pods.length} pods are ${what}`;
    };
    const unready = lacking("ready", isReady);
    const unconverged = lacking(
      "updated and available",
      (pod) =>
        isAvailable(world, pod) &&
        appOf(pod).image === wanted.image &&
        cpuOf(pod.status.containerStatuses[0]) === wanted.cpu &&
        !pod.metadata.annotations?.["trimtab.io/update-refused"],
    );

    await world.user.create(resource, { metadata: WEB, spec });
    await world.converge(unconverged);
    await underFaults(world, () => {
      const pod = dice.pick(store.list(PODS).filter(isActive));
      return pod && dice.chance(0.15) ? accident(world, pod) : deploy(dice.pick(Object.values(CPU).flat()));
    });
    if (!CPU.fine.includes(wanted.cpu) && (inPlaceOnly || wanted.cpu === CPU.infeasible)) {
      // The update cannot be finished, and every pod must come to rest in service.
      await world.clock.sleep(90_000);
      // In order, a lost pod waits for the one below it. No node could run its replacement anyway.
      const waitsInOrder = () =>
        spec.podManagementPolicy === "OrderedReady" && store.list(PODS).filter(isActive).every(isReady);
      await world.converge(() => !waitsInOrder() && unready());
      await deploy("2");
    }
    await settle(world, unconverged);
  },
};
