/** The safety rules of a CloneSet named `web`, checked at the instant of each write by the manager. */
import { CLONESETS } from "#api/cloneset/schema";
import { CLAIMS, PODS } from "#kube/resource";
import { isActive, isAvailable, isReady, percentOf, recentAccidents, STATE, wasPlainlyAvailable } from "./pods.ts";

export const MARK = "apps.kruise.io/specified-delete";

export function limitsOf({ replicas, updateStrategy: { rollingUpdate: rolling } }) {
  const surge = percentOf(rolling.maxSurge, replicas, Math.ceil);
  const down = percentOf(rolling.maxUnavailable, replicas, surge > 0 && !rolling.paused ? Math.floor : Math.ceil);
  return {
    floor: replicas - Math.max(down, surge > 0 ? 0 : 1),
    ceiling: replicas + surge,
    partition: Math.min(rolling.partition, replicas),
  };
}

const appOf = ({ spec }) => spec.containers.find(({ name }) => name === "app");
export const runsTemplate = (pod, { template }) =>
  appOf(pod).image === appOf(template).image &&
  appOf(pod).env[0].value === appOf(template).env[0].value &&
  pod.metadata.labels.tier === template.metadata.labels.tier;

export function checkCloneSet(world) {
  const accidents = recentAccidents(world);
  const specs = [];
  let observed = 1;
  world.onChange(CLONESETS, ({ next }) => {
    specs[next.metadata.generation] = next.spec;
    observed = next.status?.observedGeneration ?? 1;
  });
  // The manager may be acting on any spec from the one that it last reported on.
  const some = (test) => specs.slice(observed).some(test);

  world.onChange(PODS, ({ old, next, byManager }) => {
    if (!byManager) return;
    const { name } = (old ?? next).metadata;
    const active = world.store.list(PODS).filter(isActive);
    const leaving = (pod) => pod?.metadata.labels[STATE] === "PreparingDelete";
    if (!old) {
      const counted = (spec) =>
        active.filter((pod) => !(spec.scaleStrategy.excludePreparingDelete && leaving(pod))).length;
      return world.check(
        some((spec) => counted(spec) <= limitsOf(spec).ceiling),
        () => `creating ${name} made ${active.length} pods, more than replicas plus surge`,
      );
    }
    const available = (spec) => active.filter((pod) => isAvailable(world, pod, spec.minReadySeconds)).length;
    const { minReadySeconds } = specs.at(-1);
    if (wasPlainlyAvailable(world, old, minReadySeconds) && !isAvailable(world, next, minReadySeconds)) {
      const holds = some((spec) => available(spec) + accidents() >= limitsOf(spec).floor);
      world.check(holds, () => `taking ${name} down left only ${available(specs.at(-1))} available`);
    }
    if (next && appOf(old).image !== appOf(next).image)
      world.check(!isReady(next), () => `${name} got a new image while it was ready`);
    if (isActive(old) && !leaving(old) && (!isActive(next) || leaving(next))) {
      const asked = old.metadata.labels[MARK] || some((spec) => spec.scaleStrategy.podsToDelete?.includes(name));
      const before = active.length + Number(!isActive(next));
      world.check(
        asked || some((spec) => before + accidents() > spec.replicas),
        () => `${name} was deleted, though the set had only ${before} pods`,
      );
    }
    if (!old.metadata.labels[MARK] && next?.metadata.labels[MARK]) {
      const needed = (spec) =>
        spec.updateStrategy.rollingUpdate.podUpdatePolicy === "ReCreate"
          ? !runsTemplate(old, spec)
          : appOf(old).env[0].value !== appOf(spec.template).env[0].value;
      world.check(
        some(needed) || world.settings.gates.CloneSetPartitionRollback,
        () => `${name} was marked for recreation, which it did not need`,
      );
    }
  });

  world.onChange(CLAIMS, ({ old, next, byManager }) => {
    const user =
      !next &&
      byManager &&
      world.store.list(PODS).find((pod) => isActive(pod) && `data-${pod.metadata.name}` === old.metadata.name);
    world.check(!user, () => `claim ${old.metadata.name} was deleted under its pod`);
  });
}
