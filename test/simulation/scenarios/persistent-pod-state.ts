/** A StatefulSet with remembered places, while it is scaled, loses pods and nodes, and others edit the records. */
import { POD_STATES } from "#api/persistent-pod-state/schema";
import { ADVANCED_STATEFUL_SETS as SETS } from "#api/statefulset/schema";
import { forget } from "#features/persistent-pod-state/forget";
import { NODES, PODS } from "#kube/resource";
import { WEB } from "./cloneset.ts";
import { accident, isActive, isReady, NEWS_DELAY } from "./pods.ts";
import { changingNodes, editor, randomTemplate, settle, underFaults } from "./sets.ts";

const HOST = "kubernetes.io/hostname";

export const podStateScenario = {
  name: "persistent-pod-state",
  seeds: 20,
  kinds: ["PersistentPodState", "StatefulSet"],
  async play(world) {
    const { dice, store, clock } = world;
    await world.start();
    const nodes = await changingNodes(world);
    const isStranded = ({ spec: { nodeName, nodeSelector } }) =>
      !nodeName && nodeSelector && !store.get(NODES, { name: nodeSelector[HOST] });
    world.unschedulable = isStranded;
    const generated = dice.chance(0.5);
    const retention = generated ? undefined : dice.pick([undefined, "WhenScaled", "WhenDeleted"]);
    const records = () => store.get(POD_STATES, WEB)?.status?.podStates ?? {};
    const wanted = () => Array.from({ length: store.get(SETS, WEB).spec.replicas }, (_, i) => `web-${i}`);
    /** By pod name: the nodes on which it has been ready, and when its record changed or it was last scaled away. */
    const [readyOn, changedAt, unwantedAt] = [new Map(), new Map(), new Map()];
    world.onChange(SETS, ({ old, next }) => {
      for (let i = Math.min(old?.spec.replicas ?? 9, next.spec.replicas); i < 9; i++)
        unwantedAt.set(`web-${i}`, clock.time);
    });
    world.onChange(PODS, ({ old, next }) => {
      if (!next) return;
      const { name } = next.metadata;
      if (isReady(next)) readyOn.set(name, [...(readyOn.get(name) ?? []), next.spec.nodeName]);
      const [pin, node] = [next.spec.nodeSelector?.[HOST], records()[name]?.nodeName];
      // Admission reads the record a moment before the pod is stored.
      if (!old && !(changedAt.get(name) > clock.time - 1000))
        world.check(pin === node, () => `${name} is pinned to ${pin}, and its record says ${node}`);
    });
    world.onChange(POD_STATES, ({ old, next, byManager }) => {
      const [before, after] = [old, next].map((state) => state?.status?.podStates ?? {});
      world.check(!byManager || next, () => "the manager deleted the object");
      for (const name of new Set([...Object.keys(before), ...Object.keys(after)])) {
        if (before[name]?.nodeName === after[name]?.nodeName) continue;
        changedAt.set(name, clock.time);
        if (!byManager) continue;
        const away = !wanted().includes(name) || unwantedAt.get(name) > clock.time - NEWS_DELAY;
        if (after[name])
          world.check(readyOn.get(name)?.includes(after[name].nodeName), () => `${name} was never ready there`);
        else world.check(away && retention !== "WhenDeleted", () => `the record of ${name} was dropped`);
      }
    });
    const annotations = {
      "kruise.io/auto-generate-persistent-pod-state": String(generated),
      "kruise.io/required-persistent-topology": HOST,
    };
    const template = randomTemplate(dice);
    const spec = {
      replicas: dice.between(0, 4),
      podManagementPolicy: "Parallel",
      selector: { matchLabels: { app: "web" } },
      template,
    };
    await world.user.create(SETS, { metadata: { ...WEB, annotations }, spec });
    const targetRef = { apiVersion: "apps.kruise.io/v1beta1", kind: "StatefulSet", name: "web" };
    const own = {
      targetRef,
      requiredPersistentTopology: { keys: [HOST] },
      persistentPodStateRetentionPolicy: retention,
    };
    if (!generated) await world.user.create(POD_STATES, { metadata: WEB, spec: own });
    const release = (name) => forget(world.user, { ...WEB, name }).catch(() => undefined);
    const meddle = (write) => generated && write().catch(() => undefined);
    await clock.sleep(dice.pick([0, 8000]));
    await underFaults(world, () => {
      const pod = dice.pick(store.list(PODS).filter(isActive));
      const lose = () => pod && accident(world, pod).catch(() => undefined);
      const state = store.get(POD_STATES, WEB);
      return dice.pick([
        lose,
        lose,
        () => nodes.change(),
        () => editor(world, SETS).edit({ replicas: dice.between(0, 5) }),
        () => release(`web-${dice.between(0, 3)}`),
        () =>
          meddle(() =>
            world.user.patch(POD_STATES, WEB, {
              spec: { preferredPersistentTopology: [{ weight: 1, preference: { keys: ["pool"] } }] },
            }),
          ),
        () => state && meddle(() => world.user.delete(POD_STATES, state)),
      ])();
    });
    // Someone follows the advice of `why` for each pod whose node is gone.
    const rescue = world.actor(PODS, [5000, 9000], async (pod) => {
      if (isStranded(pod)) await release(pod.metadata.name);
    });
    for (const { metadata } of store.list(PODS)) rescue(metadata);
    await settle(world, () => {
      if (!store.get(POD_STATES, WEB)) return "no PersistentPodState is generated";
      const astray = wanted().filter((name) => {
        const pod = store.get(PODS, { ...WEB, name });
        return !isReady(pod) || records()[name]?.nodeName !== pod.spec.nodeName;
      });
      const stale =
        retention === "WhenDeleted" ? [] : Object.keys(records()).filter((name) => !wanted().includes(name));
      const edited = store.get(POD_STATES, WEB)?.spec.preferredPersistentTopology && "the generated spec stays edited";
      return (astray.length + stale.length > 0 && `no right record for ${[...astray, ...stale].join()}`) || edited;
    });
  },
};
