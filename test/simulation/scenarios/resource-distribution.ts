/** A distribution is edited while outsiders change its copies, its source and the namespaces. */
import { APPROVAL, COPY_FROM, DISTRIBUTED_LABEL } from "#api/resource-distribution/keys";
import { DISTRIBUTIONS } from "#api/resource-distribution/schema";
import { jsonEqual } from "#kube/json";
import { isControlledBy } from "#kube/objects";
import { CONFIG_MAPS, controllerReference, EVENTS, NAMESPACES, SECRETS } from "#kube/resource";
import { storeUnchecked } from "../isolation/examples.ts";

const NAME = "shared";
const TEAMS = ["a", "b", "c", "d", "e"];
const SOURCE = { namespace: "default", name: "original" };
/** How long an edit may be unknown to a manager that is frozen, or whose watch is late. */
const LAG = 45_000;

function randomTargets(dice) {
  const list = (names) => ({ list: names.map((name) => ({ name })) });
  const included = TEAMS.filter(() => dice.chance(0.3));
  return {
    allNamespaces: dice.chance(0.2),
    includedNamespaces: list(included),
    excludedNamespaces: list(TEAMS.filter((name) => !included.includes(name) && dice.chance(0.2))),
    namespaceSelector: dice.pick([{}, { matchLabels: { tier: "gold" } }, { matchLabels: { tier: "silver" } }]),
  };
}

/** The rule as the manual states it, apart from the product's code. */
function isTarget({ spec: { targets } }, name, namespace) {
  const lists = (field) => targets[field].list.some((each) => each.name === name);
  const tier = targets.namespaceSelector.matchLabels?.tier;
  if (lists("excludedNamespaces") || name === "kube-system") return false;
  if (targets.allNamespaces) return namespace !== undefined;
  return lists("includedNamespaces") || (tier !== undefined && namespace?.metadata.labels.tier === tier);
}

export const distributionScenario = {
  name: "resource-distribution",
  seeds: 40,
  quick: 20,
  kinds: ["ResourceDistribution"],
  async play(world) {
    const { dice, clock, store, user } = world;
    const resource = dice.pick([SECRETS, CONFIG_MAPS]);
    const follows = dice.chance(0.5);
    let serial = 0;
    const data = () => ({ [dice.pick(["user", "token"])]: btoa(`hush-${++serial}`) });
    const distribution = () => store.get(DISTRIBUTIONS, { name: NAME });
    const objectIn = (namespace) => store.get(resource, { namespace, name: NAME });
    const namespaceOf = (name) => store.get(NAMESPACES, { name });
    const type = resource === SECRETS ? "Opaque" : undefined;
    const template = () => ({
      apiVersion: "v1",
      kind: resource.kind,
      metadata: { name: NAME, labels: { [dice.pick(["one", "two"])]: "set" } },
      immutable: dice.chance(0.2),
      data: follows ? undefined : data(),
    });

    // Stored while nobody served the kind, with all that its author could forge.
    const intruder = storeUnchecked(world, DISTRIBUTIONS, {
      apiVersion: "apps.kruise.io/v1beta1",
      kind: DISTRIBUTIONS.kind,
      metadata: { name: "intruder", annotations: { [COPY_FROM.key]: "default/original", [APPROVAL]: "0".repeat(64) } },
      spec: {
        resource: { apiVersion: "v1", kind: resource.kind, metadata: { name: "loot" } },
        targets: { allNamespaces: true },
      },
      status: { observedGeneration: 1, desired: 3, succeeded: 3 },
    });
    await world.start({ gates: "ResourceDistributionGate=true" });
    for (const name of ["kube-system", ...TEAMS.slice(0, 3)]) await user.create(NAMESPACES, { metadata: { name } });
    await user.create(resource, { metadata: SOURCE, type, data: data() });
    const metadata = { name: NAME, annotations: follows ? { [COPY_FROM.key]: "default/original" } : undefined };
    const spec = { resource: template(), targets: randomTargets(dice) };
    await world.insist(() => user.create(DISTRIBUTIONS, { metadata, spec }));

    /** By namespace, the last instant at which it was a target, and the last at which it was none. */
    const [wasTarget, wasNone] = [new Map(), new Map()];
    const targeted = new Set();
    const everyName = () => [...new Set([...TEAMS, ...store.list(NAMESPACES).map((each) => each.metadata.name)])];
    function noteTargets() {
      for (const name of everyName()) {
        (targeted.has(name) ? wasTarget : wasNone).set(name, clock.time);
        if (distribution() && isTarget(distribution(), name, namespaceOf(name))) targeted.add(name);
        else targeted.delete(name);
      }
    }
    noteTargets();
    for (const watched of [NAMESPACES, DISTRIBUTIONS]) world.onChange(watched, noteTargets);
    const lately = (times, name) => clock.time - (times.get(name) ?? -Infinity) < LAG;
    const ours = distribution();
    world.onChange(resource, ({ old, next, byManager }) => {
      const { name, namespace } = (next ?? old).metadata;
      if (!byManager || name === "trimtab-distribution-key") return;
      world.check(name === NAME && isControlledBy(old ?? next, ours), () => `${namespace}/${name} is not a copy`);
      if (!next) {
        const mayGo = !targeted.has(namespace) || lately(wasNone, namespace) || old.immutable;
        return world.check(mayGo, () => `the copy in the target ${namespace} was deleted`);
      }
      const mayGet = targeted.has(namespace) || lately(wasTarget, namespace);
      world.check(mayGet || jsonEqual(old?.data, next.data), () => `${namespace} is no target, and got data`);
      world.check(Object.keys(next.data ?? {}).length > 0 || !old, () => `the copy in ${namespace} was emptied`);
      world.check(
        !old?.metadata.labels?.theirs || next.metadata.labels.theirs,
        () => "an outsider's label was removed",
      );
    });
    world.server.validate = (written, next, old) => {
      const changesFrozen = written === resource && old?.immutable && !jsonEqual(old.data, next.data);
      world.check(!changesFrozen, () => "an immutable copy was patched");
    };
    const shown = ({ next }) => JSON.stringify(next?.status ?? next?.message ?? "");
    for (const watched of [EVENTS, DISTRIBUTIONS])
      world.onChange(watched, (change) => world.check(!/hush-|aHVzaC/.test(shown(change)), () => "data has leaked"));

    const edit = (change) => user.patch(DISTRIBUTIONS, { name: NAME }, change, { type: "json" });
    const patchCopy = (name, change) => objectIn(name) && user.patch(resource, objectIn(name).metadata, change);
    const outsiders = [
      () => edit([{ op: "add", path: "/spec/targets", value: randomTargets(dice) }]),
      () => edit([{ op: "add", path: "/spec/resource", value: template() }]),
      () => user.patch(DISTRIBUTIONS, intruder.metadata, { metadata: { labels: { touched: String(++serial) } } }),
      (name) => namespaceOf(name) ?? user.create(NAMESPACES, { metadata: { name, labels: { tier: "gold" } } }),
      (name) =>
        namespaceOf(name) &&
        user.patch(NAMESPACES, { name }, { metadata: { labels: { tier: dice.pick(["gold", "silver", null]) } } }),
      (name) => namespaceOf(name) && user.delete(NAMESPACES, namespaceOf(name)),
      (name) => objectIn(name) && user.delete(resource, objectIn(name)),
      (name) => objectIn(name)?.immutable || patchCopy(name, { data: { added: btoa("by hand") } }),
      (name) => patchCopy(name, { metadata: { labels: { theirs: "yes", one: null, two: null } } }),
      (name) => patchCopy(name, { metadata: { labels: { [DISTRIBUTED_LABEL]: null } } }),
      (name) => patchCopy(name, { metadata: { ownerReferences: null } }),
      async (name) => {
        if (objectIn(name) || !namespaceOf(name)) return;
        // Either somebody's own object, or a copy as OpenKruise makes them.
        const ownerReferences =
          targeted.has(name) && dice.chance(0.5) ? [controllerReference(DISTRIBUTIONS, ours)] : undefined;
        const object = { metadata: { namespace: name, name: NAME, ownerReferences }, type, data: data() };
        await user.create(resource, object).catch((error) => world.check(error.code === 409, () => error.message));
      },
      async () => {
        const source = store.get(resource, SOURCE);
        if (!source) await user.create(resource, { metadata: SOURCE, type, data: data() });
        else await (dice.chance(0.3) ? user.delete(resource, source) : user.patch(resource, SOURCE, { data: data() }));
      },
    ];
    // The server in memory does not empty a namespace, or keep objects out of one that has gone.
    const empty = (name) =>
      !namespaceOf(name) && objectIn(name) && store.write(resource, objectIn(name), undefined, "namespace-controller");
    world.onChange(undefined, () => clock.after(0, () => TEAMS.forEach(empty)));

    world.startFaults();
    for (let count = 0; count < 30; count++) {
      const [act, name] = [dice.pick(outsiders), dice.pick(TEAMS)];
      await world.insist(() => act(name)).catch((error) => world.check(error.code === 404, () => error.stack));
      await clock.sleep(dice.pick([0, 100, 3000, 20_000]));
    }
    world.stopFaults();
    if (!store.get(resource, SOURCE)) await user.create(resource, { metadata: SOURCE, type, data: data() });

    const copyIn = (name) => objectIn(name) && isControlledBy(objectIn(name), ours) && objectIn(name);
    function wrongIn(name) {
      const [copy, wanted] = [copyIn(name), distribution().spec.resource];
      if (!targeted.has(name)) return copy && `${name} keeps a copy`;
      if (!copy) return namespaceOf(name) && !objectIn(name) && `${name} has no copy`;
      const { theirs: _, ...labels } = copy.metadata.labels ?? {};
      const content = [(follows ? store.get(resource, SOURCE) : wanted).data, wanted.immutable];
      return (
        (!jsonEqual([copy.data, copy.immutable ?? false], content) && `the copy in ${name} is out of date`) ||
        (!jsonEqual(labels, { ...wanted.metadata.labels, [DISTRIBUTED_LABEL]: "true" }) && `wrong labels in ${name}`)
      );
    }
    function wrongStatus() {
      const { desired = 0, succeeded = 0, conditions = [] } = distribution().status ?? {};
      const names = [...targeted].sort();
      const conflicts = names.filter((name) => objectIn(name) && !copyIn(name));
      const failed = [[], [], [], [], conflicts, names.filter((name) => !namespaceOf(name))];
      const said = [desired, succeeded, conditions.map(({ failedNamespaces = [] }) => failedNamespaces)];
      return !jsonEqual(said, [names.length, names.filter(copyIn).length, failed]) && JSON.stringify(said);
    }
    await world.converge(() => everyName().map(wrongIn).find(Boolean) || wrongStatus(), 180_000);
    await world.expectSilence();
    const before = world.requests.length;
    await clock.sleep(60_000);
    // Only a conflict is polled. A watch that a fault has expired may be listed again too.
    const spent = world.requests.slice(before).filter((request) => /secrets|configmaps|distributions/.test(request));
    world.check(spent.length <= 15, () => `a minute at rest cost ${spent.length} requests, ${spent.join(", ")}`);
    const { reason } = store.get(DISTRIBUTIONS, intruder.metadata).status.conditions.at(-1);
    world.check(reason === "NotApproved", () => `the intruder's last condition has the reason ${reason}`);
  },
};
