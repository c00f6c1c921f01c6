/** A UnitedDeployment under each strategy, whose size, template and subsets are edited under every fault. */

import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import { jsonCopy, jsonEqual } from "#kube/json";
import { PODS, REVISIONS } from "#kube/resource";
import { RESERVED, REVISION, SUBSET, templateOf, united } from "../../support/kinds/united.ts";
import { WEB } from "./cloneset.ts";
import { isReady } from "./pods.ts";

const KINDS = { cloneSet: CLONESETS, advancedStatefulSet: ADVANCED_STATEFUL_SETS };
/** No node has room for a pod with this image. */
const HUGE = "web:huge";
const subsetOf = ({ metadata }) => metadata.labels[SUBSET];
const imageOf = ({ spec }) => spec.containers[0].image;

function specOf({ kind, image, subsets, ...rest }) {
  const pace =
    kind === "cloneSet"
      ? { updateStrategy: { rollingUpdate: { maxUnavailable: 1 } } }
      : { podManagementPolicy: "Parallel" };
  return jsonCopy(united(subsets, { ...rest, template: templateOf(kind, { image, ...pace }) }).spec);
}

/** A removed subset never returns, nor does a kind, so the rules hold however late the manager hears of an edit. */
function checkRules(world, wanted) {
  for (const [kind, resource] of Object.entries(KINDS)) {
    world.onChange(resource, ({ old, next, object, byManager }) => {
      const name = subsetOf(object);
      const twins = world.store.list(resource).filter((each) => subsetOf(each) === name);
      world.check(twins.length <= 1, () => `subset ${name} has ${twins.length} workloads`);
      const needed = kind === wanted.kind && wanted.subsets.some((subset) => subset.name === name);
      world.check(next || !byManager || !needed, () => `the workload of subset ${name} was deleted`);
      const origin = ({ metadata }) => [metadata.labels[REVISION], metadata.annotations["apps.kruise.io/subset-patch"]];
      if (!old || !next || !jsonEqual(origin(old), origin(next))) return;
      world.check(jsonEqual(old.spec.template, next.spec.template), () => `scaling changed the pods of subset ${name}`);
    });
  }
}

function unsettled({ store }, { kind, replicas, image, subsets, partitions }) {
  const { metadata, status } = store.get(UNITED_DEPLOYMENTS, WEB);
  const pods = store.list(PODS);
  if (pods.length !== replicas || !pods.every((pod) => isReady(pod) && pod.metadata.labels[RESERVED] !== "true"))
    return `there are ${pods.length} pods, and ${replicas} should be ready and unreserved`;
  if (status?.observedGeneration !== metadata.generation || status.readyReplicas !== replicas)
    return `status has ${JSON.stringify(status)}`;
  if (!store.get(REVISIONS, { ...WEB, name: status.updatedRevision })) return "the revision is not stored";
  const workloads = Object.values(KINDS).flatMap((resource) => store.list(resource));
  if (workloads.length !== subsets.length || store.list(KINDS[kind]).length !== subsets.length)
    return `there are ${workloads.length} workloads`;
  return subsets
    .map(({ name, maxReplicas = replicas, patch }, at) => {
      const own = pods.filter((pod) => subsetOf(pod) === name);
      const { replicas: share = 0, conditions } = status.subsetStatuses[at];
      if (own.length !== share || share > maxReplicas) return `subset ${name} has ${own.length} pods of ${share}`;
      if (conditions?.[0].status === "False") return `subset ${name} is unschedulable`;
      const old = own.filter(
        (pod) => imageOf(pod) !== image || pod.metadata.labels.tier !== patch?.metadata.labels.tier,
      );
      return old.length > (partitions?.[name] ?? 0) && `subset ${name} has ${old.length} old pods`;
    })
    .find(Boolean);
}

function randomEdit(world, wanted, round) {
  const { pick, between } = world.dice;
  const patch = { metadata: { labels: { tier: String(round) } } };
  return pick([
    { replicas: between(0, 7) },
    { replicas: between(3, 7) },
    { image: `web:v${between(1, 3)}` },
    { partitions: { z: between(0, 2) } },
    { subsets: wanted.subsets.map((subset, at) => (at === 0 ? { ...subset, patch } : subset)) },
    { subsets: wanted.subsets.slice(wanted.subsets.length > 1 ? 1 : 0) },
    { subsets: [{ name: `new-${round}`, maxReplicas: wanted.subsets[0].maxReplicas }, ...wanted.subsets] },
    wanted.adaptive?.reserveUnschedulablePods ? {} : { kind: "advancedStatefulSet", partitions: undefined },
  ]);
}

export const unitedDeploymentScenario = {
  name: "united-deployment",
  seeds: 8,
  kinds: ["CloneSet", "StatefulSet", "UnitedDeployment"],
  async play(world) {
    const { dice, clock, store, user } = world;
    await world.start();
    const timing = { rescheduleCriticalSeconds: 5, unschedulableDuration: 20 };
    const wanted = {
      kind: "cloneSet",
      image: "web:v1",
      replicas: dice.between(3, 7),
      revisionHistoryLimit: dice.pick([0, 10]),
      subsets: [{ name: "a", maxReplicas: dice.pick([undefined, 2]) }, { name: "b" }, { name: "z" }],
      adaptive: dice.pick([undefined, timing, { ...timing, reserveUnschedulablePods: true }]),
    };
    const apply = (change) => {
      const value = specOf(Object.assign(wanted, change));
      const replace = [{ op: "replace", path: "/spec", value }];
      return world.insist(() => user.patch(UNITED_DEPLOYMENTS, WEB, replace, { type: "json" }));
    };
    let full = dice.pick(["a", "b", undefined]);
    world.unschedulable = (pod) => subsetOf(pod) === full || imageOf(pod) === HUGE;
    checkRules(world, wanted);

    world.startFaults();
    await world.insist(() => user.create(UNITED_DEPLOYMENTS, { metadata: WEB, spec: specOf(wanted) }));
    for (let round = 0; round < 5; round++) {
      await clock.sleep(dice.pick([0, 300, 3000, 12_000]));
      await apply(randomEdit(world, wanted, round));
    }
    world.stopFaults();
    const serving = () => store.list(PODS).filter(isReady);
    if (wanted.adaptive)
      await world.converge(() => serving().length < wanted.replicas && `only ${serving().length} pods are ready`);
    full = undefined;
    await world.converge(() => unsettled(world, wanted));
    await world.expectSilence();

    // A template that runs nowhere costs a subset one pod, and one more for the first pod that moves on.
    const before = serving();
    await apply({ image: dice.pick([HUGE, "web:missing"]) });
    await clock.sleep(60_000);
    for (const { name } of wanted.subsets) {
      const [had, has] = [before, serving()].map((pods) => pods.filter((pod) => subsetOf(pod) === name).length);
      world.check(has >= had - 2, () => `a template that runs nowhere took subset ${name} from ${had} pods to ${has}`);
    }
  },
};
