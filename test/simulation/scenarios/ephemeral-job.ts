/** An EphemeralJob while its pods are relabelled, lost and debugged by others, under every fault. */
import { EPHEMERAL_JOBS } from "#api/ephemeral-job/schema";
import { PODS } from "#kube/resource";
import { ephemeralJob } from "../../support/kinds/ephemeral-job.ts";
import { WEB } from "./cloneset.ts";
import { accident, isActive } from "./pods.ts";
import { editor, settle, underFaults } from "./sets.ts";

const isOurs = ({ env }) => env?.some(({ name }) => name === "KRUISE_EJOB_ID");
const isServed = (pod) => pod?.spec.ephemeralContainers?.some(isOurs) ?? false;
const exitOf = (pod) =>
  pod.status.ephemeralContainerStatuses?.find(({ name }) => name === "probe")?.state.terminated?.exitCode;

export const ephemeralJobScenario = {
  name: "ephemeral-job",
  seeds: 20,
  kinds: ["EphemeralJob"],
  async play(world) {
    const { dice, store } = world;
    await world.start();
    let made = 0;
    const addPod = () =>
      world.insist(() =>
        world.user.create(PODS, {
          metadata: { ...WEB, name: `web-${made++}`, labels: { app: dice.pick(["web", "web", "web", "db"]) } },
          spec: { containers: [{ name: "app", image: "web:v1" }] },
        }),
      );
    for (let more = dice.between(0, 7); more > 0; more--) await addPod();
    const container = {
      image: `tool:${dice.pick(["v1", "v1", "v1", "broken", "missing"])}`,
      command: ["sleep", dice.pick(["1", "9"])],
    };
    const { spec } = ephemeralJob({
      container,
      parallelism: dice.pick([undefined, 1, 2, 9]),
      replicas: dice.pick([undefined, 1, 3, 50]),
    });
    const status = () => store.get(EPHEMERAL_JOBS, WEB)?.status ?? {};
    const served = () => store.list(PODS).filter((pod) => isActive(pod) && isServed(pod));
    let [ever, lost] = [0, false];
    world.onChange(PODS, ({ old, next, byManager }) => {
      lost ||= isActive(old) && !isActive(next);
      if (!byManager) return;
      const { name, labels } = (next ?? old).metadata;
      world.check(isServed(next) && !isServed(old), () => `the manager did something else to ${name}`);
      world.check(labels.app === "web" && isActive(old), () => `${name} is no target`);
      world.check(
        !old.spec.ephemeralContainers?.some((each) => each.name === "probe"),
        () => `${name} had such a container`,
      );
      world.check(!status().completionTime, () => `${name} was served after the end`);
      const busy = served().filter((pod) => exitOf(pod) === undefined).length;
      world.check(busy <= (spec.parallelism ?? 1), () => `${busy} pods have containers that have not ended`);
      world.check(++ever <= (spec.replicas ?? Infinity), () => `${ever} pods were served`);
    });
    let final;
    world.onChange(EPHEMERAL_JOBS, ({ next }) => {
      if (!next) return world.check(final, () => "an unfinished job was deleted");
      world.check(!final || next.status.phase === final, () => `the job left ${final} for ${next.status.phase}`);
      if (final || !next.status?.completionTime) return undefined;
      final = next.status.phase;
      const sound = container.image === "tool:v1";
      if (final === "Succeeded")
        return world.check(sound && served().every((pod) => exitOf(pod) === 0), () => "it succeeded too early");
      return world.check(
        !sound || next.status.match === 0 || (lost && spec.replicas),
        () => `it failed for no reason: ${JSON.stringify(next.status)}`,
      );
    });
    await world.user.create(EPHEMERAL_JOBS, { metadata: WEB, spec });
    const { edit } = editor(world, EPHEMERAL_JOBS);
    await underFaults(world, () => {
      const pod = dice.pick(store.list(PODS).filter(isActive));
      const change = (body, options) => pod && world.insist(() => world.user.patch(PODS, pod.metadata, body, options));
      const name = isServed(pod) ? "shell" : dice.pick(["probe", "shell"]);
      return dice.pick([
        addPod,
        () => edit({ paused: dice.chance(0.5) }),
        () => pod && accident(world, pod),
        () => change({ metadata: { labels: { app: dice.pick(["web", "db"]) } } }),
        () =>
          change(
            { spec: { ephemeralContainers: [{ name, image: "shell:v1" }] } },
            { type: "strategic", subresource: "ephemeralcontainers" },
          ),
      ])();
    });
    await edit({ paused: false });
    await world.converge(() => !final && `the job has not ended: ${JSON.stringify(status())}`, 900_000);
    await settle(world, () => false);
    await world.converge(() => store.get(EPHEMERAL_JOBS, WEB) && "the job outlives its TTL", 1_900_000);
  },
};
