import { expect, test } from "vitest";
import { fromStored, toStored } from "#api/kind";
import { podStateKind } from "#api/persistent-pod-state/kind";
import { POD_STATES } from "#api/persistent-pod-state/schema";
import { specProblems } from "#api/persistent-pod-state/validate";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { jsonCopy } from "#kube/json";
import { CONFIG_MAPS, NODES, PODS, pathOf, resource, STATEFUL_SETS } from "#kube/resource";
import { nearMisses } from "#workload/safety/settings";
import { contextOf, LONG_AGO, meta, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { podStateRule } from "./admission.ts";
import { planGenerated } from "./generate.ts";
import { planCustomKinds } from "./generate-custom.ts";
import { planState } from "./plan.ts";

const SHARDS = resource("example.com/v1", "Shard", "shards");
const TARGET = { apiVersion: "apps/v1", kind: "StatefulSet", name: "db" };
const owned = (target = TARGET) => ({ ownerReferences: [{ ...target, uid: "uid-db", controller: true }] });
const OLD = { nodeName: "old", nodeTopologyLabels: { zone: "b", host: "old" } };
const NEW = { nodeName: "node-1", nodeTopologyLabels: { zone: "a", host: "node-1" } };
const NODE = { metadata: { name: "node-1", labels: { zone: "a", host: "node-1", other: "x" } }, readySince: 0 };
const ASKING = {
  "kruise.io/auto-generate-persistent-pod-state": "true",
  "kruise.io/required-persistent-topology": " zone, rack ,",
};

function stateOf({ podStates = { "db-0": OLD }, metadata, ...spec } = {}) {
  const preferredPersistentTopology = [{ weight: 50, preference: { keys: ["host"] } }];
  return {
    metadata: meta("db", { uid: "uid-state", ...metadata }),
    spec: {
      targetRef: TARGET,
      requiredPersistentTopology: { keys: ["zone", "rack"] },
      preferredPersistentTopology,
      ...spec,
    },
    status: { podStates },
  };
}

/** The server has what the cache has, unless `live` says otherwise. */
function contextWith(cached, live = cached, paths = {}) {
  const answer = ({ path }) => {
    if (paths[path]) return paths[path];
    const one = live.flatMap(([kind, all]) => all.filter(({ metadata }) => pathOf(kind, metadata) === path))[0];
    if (one) return { code: 200, body: one };
    const items = live.flatMap(([kind, all]) =>
      [{ namespace: "shop" }, {}].some((at) => pathOf(kind, at) === path) ? all : [],
    );
    return path.endsWith("s") ? { code: 200, body: { items } } : { code: 404, body: {} };
  };
  return contextOf({ view: viewOf(cached, answer) });
}

const setOf = (spec, metadata) => [STATEFUL_SETS, [{ metadata: meta("db", metadata), spec: { replicas: 1, ...spec } }]];
const recordsAfter = (state, ...context) => jsonCopy(planState(state, contextWith(...context)).status).podStates;

test.for([
  ["a ready pod replaces its record", {}, NEW],
  ["a pod that is not ready does not", { ready: false }, OLD],
  ["nor does one that is being deleted", { deletionTimestamp: LONG_AGO }, OLD],
  ["nor one whose node is gone", { node: "gone" }, OLD],
])("%s", ([, options, record]) => {
  const pods = [podOf("db-0", { ...owned(), ...options })];
  expect(recordsAfter(stateOf(), [setOf(), [PODS, pods], [NODES, [NODE]]])).toEqual({ "db-0": record });
});

test.for([
  [{ replicas: 1 }, undefined, ["db-0", "leader"]],
  [{ replicas: 1 }, "WhenDeleted", ["db-0", "db-1", "db-5", "leader"]],
  [{ replicas: 1, ordinals: { start: 5 } }, "WhenScaled", ["db-5", "leader"]],
])("a workload with %j under %s keeps %j", ([spec, persistentPodStateRetentionPolicy, kept]) => {
  const state = stateOf({
    podStates: { "db-0": OLD, "db-1": OLD, "db-5": OLD, leader: OLD },
    persistentPodStateRetentionPolicy,
  });
  expect(Object.keys(recordsAfter(state, [setOf(spec)]))).toEqual(kept);
});

test("a label that the pod's node has lost stays in its record, and one that it never had is reported", () => {
  const bare = { ...NODE, metadata: { name: "node-1", labels: { host: "node-1" } } };
  const world = [setOf(), [PODS, [podOf("db-0", owned())]], [NODES, [bare]]];
  const missing = (record) =>
    planState(stateOf({ podStates: { "db-0": record } }), contextWith(world)).waits.map(
      ({ message }) => message.split(" ")[2],
    );
  expect(recordsAfter(stateOf({ podStates: { "db-0": NEW } }), world)).toEqual({ "db-0": NEW });
  expect([missing(NEW), missing(OLD)]).toEqual([["rack"], ["zone", "rack"]]);
});

test.for([
  [{}, []],
  [{ "kruise.io/auto-generate-persistent-pod-state": "false" }, []],
  [{ "kruise.io/auto-generate-persistent-pod-state": "True" }, ['must be "true"']],
  [{ "kruise.io/required-persistent-topology": "a b" }, ['"a b" is no key']],
])("check, plan and why say of the annotations %j: %j", ([change, texts]) => {
  const found = nearMisses(STATEFUL_SETS, { metadata: { annotations: { ...ASKING, ...change } } });
  expect(found.map(({ message }) => message)).toEqual(texts.map((text) => expect.stringContaining(text)));
});

test("a reserved ordinal is not wanted, and the one that takes its place is", () => {
  const targetRef = { ...TARGET, apiVersion: "apps.kruise.io/v1alpha1" };
  const set = [ADVANCED_STATEFUL_SETS, setOf({ reserveOrdinals: [0] })[1]];
  expect(recordsAfter(stateOf({ targetRef, podStates: { "db-0": OLD, "db-1": OLD } }), [set])).toEqual({ "db-1": OLD });
});

test("records are dropped only when the server agrees with the cache", () => {
  for (const cached of [[], [setOf({ replicas: 0 })], [setOf({}, { deletionTimestamp: LONG_AGO })]]) {
    expect(recordsAfter(stateOf(), cached, [setOf()])).toEqual({ "db-0": OLD });
    expect(recordsAfter(stateOf(), cached)).toBeUndefined();
  }
});

function withShards(listed, shards, paths) {
  const data = { PPS_Watch_Custom_Workload_WhiteList: listed };
  const all = [
    [CONFIG_MAPS, [{ metadata: meta("kruise-configuration", { namespace: "kruise-system" }), data }]],
    [SHARDS, shards],
  ];
  const discovery = {
    "/apis/example.com": { code: 200, body: { versions: [{ version: "v1" }] } },
    "/apis/example.com/v1": { code: 200, body: { resources: [{ name: "shards", kind: "Shard", namespaced: true }] } },
  };
  return [all, all, { ...discovery, ...paths }];
}

const LISTED = '{"workloads":[{"Group":"example.com","version":"v1","kind":"Shard"}]}';

test("a custom kind's size is its replicas, and its records are kept while it cannot be read", () => {
  const state = stateOf({
    targetRef: { apiVersion: "example.com/v1", kind: "Shard", name: "db" },
    podStates: { "db-0": OLD, "db-1": OLD },
  });
  const kept = (...world) => Object.keys(recordsAfter(state, ...withShards(...world)) ?? {});
  expect(kept(LISTED, [{ metadata: meta("db"), spec: { replicas: 1 } }])).toEqual(["db-0"]);
  expect(kept(LISTED, [{ metadata: meta("db") }])).toEqual([]);
  for (const listed of ["{}", "{"]) expect(kept(listed, [])).toHaveLength(2);
  expect(kept(LISTED, [], { [pathOf(SHARDS, { namespace: "shop" })]: { code: 403, body: {} } })).toHaveLength(2);
});

test("a workload of a custom kind gets its object, whatever is wrong with another", () => {
  const shards = [
    { metadata: meta("bad", { annotations: { ...ASKING, "kruise.io/preferred-persistent-topology": "a b" } }) },
    { metadata: meta("db", { annotations: ASKING }) },
  ];
  const { actions, waits } = planCustomKinds(contextWith(...withShards(LISTED, shards)));
  expect(actions).toMatchObject([{ writes: [{ object: { spec: { targetRef: { kind: "Shard", name: "db" } } } }] }]);
  expect(waits).toMatchObject([{ message: expect.stringMatching(/^Shard shop\/bad: .*"a b" is no key/) }]);
});

const generate = (annotations, states, live) =>
  planGenerated("shop/db", contextWith([setOf({}, { annotations }), [POD_STATES, states]], live));

test("generation trims the lists, and adopts what an earlier workload of the name left behind", () => {
  const [{ object }] = generate(ASKING, []).actions[0].writes;
  expect(jsonCopy(object.spec)).toEqual({ targetRef: TARGET, requiredPersistentTopology: { keys: ["zone", "rack"] } });
  const stored = { ...jsonCopy(object), metadata: meta("db", object.metadata) };
  expect(generate(ASKING, [stored]).actions).toEqual([]);
  const orphan = { ...stored, metadata: { ...stored.metadata, ownerReferences: undefined } };
  expect(generate(ASKING, [orphan]).actions).toMatchObject([
    { writes: [{ patch: { metadata: { ownerReferences: [{ uid: "uid-db" }] } } }] },
  ]);
});

test("only an object that the workload owns is deleted, and only when the server agrees", () => {
  const ours = stateOf({ metadata: owned() });
  expect(generate({}, [ours]).actions).toMatchObject([{ writes: [{ verb: "delete" }] }]);
  expect(generate({}, [ours], [setOf({}, { annotations: ASKING }), [POD_STATES, [ours]]]).actions).not.toMatchObject([
    { writes: [{ verb: "delete" }] },
  ]);
  for (const annotations of [{}, ASKING]) expect(generate(annotations, [stateOf()]).actions).toEqual([]);
  expect(generate({ ...ASKING, "kruise.io/required-persistent-topology": "" }, [ours])).toMatchObject({
    actions: [],
    waits: [{ event: "Warning" }],
  });
});

function admitted(spec, state = stateOf(), paths = {}) {
  const object = { metadata: meta("db-0", owned()), spec: { containers: [], ...spec } };
  const context = contextWith([[POD_STATES, [stateOf({ podStates: {} })]]], [[POD_STATES, [state]]], paths);
  return podStateRule.review({ object, namespace: "shop" }, context).object;
}

const requiring = (operator, ...values) => ({
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: "zone", operator, values }] }],
      },
    },
  },
});

test.for([
  [{}, { zone: "b" }],
  [{ nodeSelector: { disk: "ssd" } }, { disk: "ssd", zone: "b" }],
  [{ nodeSelector: { zone: "c" } }, { zone: "c" }],
  [requiring("In", "a", "b"), { zone: "b" }],
  [requiring("NotIn", "b"), undefined],
])("a pod with %j gets the selector %j from the live record", ([spec, selector]) => {
  expect(admitted(spec).spec.nodeSelector).toEqual(selector);
});

test("a second review changes nothing, and no term is empty or has an invalid weight", () => {
  const item = (weight, key) => ({ weight, preference: { keys: [key] } });
  const state = stateOf({ preferredPersistentTopology: [item(0, "host"), item(9, "rack"), item(7, "host")] });
  const { spec } = admitted({}, state);
  expect(spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution).toEqual([
    { weight: 7, preference: { matchExpressions: [{ key: "host", operator: "In", values: ["old"] }] } },
  ]);
  expect(admitted(spec, state).spec).toEqual(spec);
});

test("a record that cannot be read does not let the pod through", () => {
  expect(() => admitted({}, stateOf(), { [pathOf(POD_STATES, meta("db"))]: { code: 500, body: {} } })).toThrow(/500/);
});

test.for([
  [
    { preferredPersistentTopology: [{ weight: 0, preference: { keys: ["a"] } }] },
    "spec.preferredPersistentTopology[0].weight",
  ],
  [{ requiredPersistentTopology: { keys: ["a b"] } }, "spec.requiredPersistentTopology.keys[0]"],
  [{ requiredPersistentTopology: { keys: Array(65).fill("a") } }, "spec.requiredPersistentTopology.keys"],
  [{ requiredPersistentTopology: undefined, preferredPersistentTopology: [] }, "spec.requiredPersistentTopology"],
  [{ targetRef: { ...TARGET, kind: "" } }, "spec.targetRef.kind"],
  [{ persistentPodStateRetentionPolicy: "Never" }, "spec.persistentPodStateRetentionPolicy"],
])("%j is refused at %s", ([spec, field]) => {
  expect(specProblems(stateOf(spec).spec)).toMatchObject([{ field }]);
});

test("conversion loses nothing", () => {
  const alpha = fromStored(podStateKind, "v1alpha1", stateOf());
  expect(alpha.spec.preferredPersistentTopology).toEqual([{ weight: 50, preference: { nodeTopologyKeys: ["host"] } }]);
  expect(toStored(podStateKind, "v1alpha1", alpha)).toEqual({ ...stateOf(), apiVersion: "apps.kruise.io/v1beta1" });
});
