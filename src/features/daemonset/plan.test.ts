import { expect, test } from "vitest";
import { pinnedNode } from "#kube/node-fit";
import { timestamp } from "#kube/objects";
import { NODES, PODS } from "#kube/resource";
import { daemonSet } from "../../../test/support/kinds/advanced.ts";
import {
  actionsOf,
  cachedPod,
  createdBy,
  hashFor,
  nodesUpTo,
  ownedBy,
  reasonsOf,
  revisionsOf,
  subjectsOf,
  tainted,
} from "../../../test/support/unit/passes.ts";
import { contextOf, LONG_AGO, meta, NOW, viewOf } from "../../../test/support/unit/plans.ts";
import { planDaemonSet } from "./plan.ts";

const [OLD, NEW] = ["web:v1", "web:v2"];
const FRESH = { image: NEW };
const STARTING = { image: NEW, ready: false };
const all = (numbers, value) => Object.fromEntries(numbers.map((n) => [n, value]));

/** The template is NEW. Each node has one OLD, available pod, unless `pods` lists its pods; with `empty`, none. */
function plan({ count = 10, nodes, pods = {}, empty, annotations, context, ...options }) {
  // As OpenKruise's earlier releases refer to it.
  const set = {
    ...daemonSet({ container: { image: NEW }, ...options }),
    apiVersion: "apps.kruise.io/v1alpha1",
    metadata: meta("web", { annotations }),
  };
  const cached = Object.entries({ ...(empty ? {} : all([...Array(count).keys()], [{}])), ...pods }).flatMap(
    ([n, some]) =>
      some.map(({ labels, image = OLD, spec, ...rest }, i) => {
        const own = { app: "web", "controller-revision-hash": hashFor(set, image), ...labels };
        return cachedPod(`${n}${"+".repeat(i)}`, {
          image,
          labels: own,
          ownerReferences: ownedBy(set),
          spec: { nodeName: `n${n}`, ...spec },
          ...rest,
        });
      }),
  );
  const view = viewOf([[PODS, cached], [NODES, nodesUpTo(count, nodes)], revisionsOf(set, [OLD, NEW])]);
  return planDaemonSet(set, contextOf({ view, ...context }));
}

const deleted = (options) => subjectsOf(plan(options), "delete pod").join(" ");
const filled = (options) =>
  createdBy(plan(options))
    .map(({ spec }) => pinnedNode(spec).slice(1))
    .join(" ");
const CANARIES = {
  nodes: all([1, 2, 3, 4], { labels: { canary: "yes" } }),
  selector: { matchLabels: { canary: "yes" } },
};

test.for([
  [{ partition: 7 }, "9 8 7"],
  [{ partition: "25%" }, "9 8 7 6 5 4 3 2"],
  [{ partition: 10 }, ""],
  [CANARIES, "4 3 2 1"],
  [{ ...CANARIES, partition: 7 }, "4 3 2"],
  [{ partition: 7, pods: { 0: [FRESH] } }, "9 8"],
  [{ partition: 7, pods: { 0: [] } }, "9 8"],
  [{ paused: true }, ""],
])("the scope of %j is %j", ([{ nodes, pods, ...rolling }, expected]) => {
  expect(deleted({ nodes, pods, rolling: { maxUnavailable: "100%", ...rolling } })).toBe(expected);
});

test("a larger maxSurge adds pods in mid-update", () => {
  const pods = all([2, 3], [{}, STARTING]);
  const surged = (maxSurge) => filled({ count: 4, pods, rolling: { maxSurge, maxUnavailable: 0 } });
  expect([surged(2), surged(4)]).toEqual(["", "1 0"]);
});

test.for([
  ["all healthy", "25%", {}, "9 8 7"],
  ["all healthy", "1%", {}, "9"],
  ["two new pods starting", 3, all([8, 9], [STARTING]), "7"],
  ["three new pods crashing", 3, all([7, 8, 9], [STARTING]), ""],
  ["three old pods broken", 2, all([0, 1, 2], [{ ready: false }]), "2 1 0"],
  ["a pod terminating", 1, { 9: [{ deletionTimestamp: LONG_AGO }] }, ""],
])("with %s and maxUnavailable %s, the right pods go", ([, maxUnavailable, pods, expected]) => {
  expect(deleted({ pods, rolling: { maxUnavailable } })).toBe(expected);
});

test("a surge opens a node for each new pod that has retired its old one", () => {
  const rolling = { maxSurge: "20%" };
  expect([filled({ rolling }), deleted({ rolling })]).toEqual(["9 8", ""]);
  const paired = { rolling, pods: { 9: [{}, FRESH], 8: [{}, STARTING] } };
  expect([filled(paired), deleted(paired)]).toEqual(["", "9"]);
  expect(
    filled({
      rolling,
      pods: { 9: [{ deletionTimestamp: LONG_AGO }, FRESH], 8: [{}, STARTING], 0: [{ ready: false }] },
    }),
  ).toBe("0 7");
  expect(
    deleted({ rolling: { ...rolling, paused: true }, pods: { 9: [{}, FRESH], 8: [{ ready: false }, STARTING] } }),
  ).toBe("8 9");
});

test.for([
  [7, {}, "0 1 2"],
  [4, all([0, 1, 2], [FRESH]), "3 4 5"],
  ["50%", {}, "0 1 2 3 4"],
  [0, all([0, 1, 2, 3, 4, 5], [FRESH]), "6 7 8 9"],
])("progressive creation with partition %s fills the lowest nodes", ([partition, pods, expected]) => {
  expect(filled({ empty: true, pods, scaleStrategy: { partitionedScaling: true }, rolling: { partition } })).toBe(
    expected,
  );
});

test.for([
  [undefined, 250],
  ["10%", 60],
  ["0%", 1],
  [0, 0],
])("burstReplicas %s fills %i of 600 nodes in a batch", ([burstReplicas, batch]) => {
  expect(createdBy(plan({ count: 600, empty: true, burstReplicas }))).toHaveLength(batch);
});

test("taints decide which nodes get a pod and which keep one; a cordon does not", () => {
  const cordon = {
    spec: { unschedulable: true, taints: [{ key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" }] },
  };
  const options = {
    count: 4,
    nodes: [tainted("NoExecute"), tainted("NoSchedule"), tainted("PreferNoSchedule"), cordon],
  };
  expect(filled({ ...options, empty: true })).toBe("2 3");
  expect(deleted({ ...options, rolling: { maxUnavailable: 4 } })).toBe("0 3 2");
  expect(plan(options).status).toMatchObject({
    desiredNumberScheduled: 2,
    currentNumberScheduled: 2,
    numberMisscheduled: 2,
  });
});

test("a keep-only node is updated in place, unless it is down or pruned; then it is not charged either", () => {
  const updated = (node, pod, gates = "") =>
    subjectsOf(
      plan({
        nodes: { 9: node },
        pods: { 9: [pod] },
        rolling: { rollingUpdateType: "InPlaceIfPossible" },
        context: { gates },
      }),
      "start an in-place update of pod",
    );
  expect(updated(tainted("NoSchedule"), {})).toEqual(["9"]);
  expect(updated(tainted("NoSchedule"), {}, "DaemonSetPruneIneligibleNodes=true")).toEqual(["8"]);
  expect(updated({ ...tainted("NoSchedule"), readySince: undefined }, STARTING)).toEqual(["8"]);
});

test("a pod that lacks the gate is recreated, and one whose update in place is unfinished is charged", () => {
  const rolling = { rollingUpdateType: "InPlaceIfPossible" };
  expect(deleted({ rolling, pods: { 9: [{ spec: { readinessGates: [] } }] } })).toBe("9");
  const state = JSON.stringify({
    revision: "x",
    updateTimestamp: LONG_AGO,
    lastContainerStatuses: { app: { imageID: OLD } },
  });
  const unfinished = {
    labels: { "controller-revision-hash": hashFor(daemonSet(), NEW) },
    annotations: { "apps.kruise.io/inplace-update-state": state },
  };
  const result = plan({
    rolling,
    pods: { 9: [{ ...unfinished, spec: { containers: [{ name: "app", image: NEW }] } }] },
  });
  expect([actionsOf(result, "start an in-place update of pod"), reasonsOf(result)]).toEqual([
    [],
    expect.arrayContaining(["UpdateLimited"]),
  ]);
});

test("a new pod has the daemon tolerations, each gate once and its node", () => {
  const tolerations = [
    { key: "node.kubernetes.io/unreachable", operator: "Exists", effect: "NoExecute", tolerationSeconds: 5 },
  ];
  const options = {
    ...{ count: 1, empty: true, rolling: { rollingUpdateType: "InPlaceIfPossible" } },
    pod: { hostNetwork: true, tolerations, readinessGates: [{ conditionType: "InPlaceUpdateReady" }] },
    annotations: { "deprecated.daemonset.template.generation": "4" },
  };
  const [{ metadata, spec }] = createdBy(plan(options));
  expect(
    spec.tolerations.map(({ key, tolerationSeconds = "" }) => key.split("/")[1] + tolerationSeconds).join(" "),
  ).toBe("unreachable not-ready disk-pressure memory-pressure pid-pressure unschedulable network-unavailable");
  expect([spec.readinessGates.length, metadata.labels["pod-template-generation"], spec.nodeName]).toEqual([
    2,
    "4",
    undefined,
  ]);
  const [bound] = createdBy(plan({ ...options, context: { flags: { "assign-pods-by-scheduler": false } } }));
  expect([bound.spec.nodeName, bound.spec.affinity]).toEqual(["n0", undefined]);
});

test("of duplicates the one that serves stays, and on a node that has gone only an unbound pod is deleted", () => {
  const unbound = { spec: { nodeName: undefined, affinity: createdBy(plan({ empty: true })).at(-1).spec.affinity } };
  expect(deleted({ count: 2, pods: { 0: [FRESH, FRESH], 1: [STARTING, FRESH], 8: [FRESH], 9: [unbound] } })).toBe(
    "0+ 1 9",
  );
});

test.for([{}, { maxSurge: 1 }])("with %j, a pod that keeps failing is replaced ever more slowly", (rolling) => {
  const after = (earlier, age, phase = "Failed") => {
    const failed = {
      ...FRESH,
      phase,
      creationTimestamp: timestamp(NOW - age * 1000),
      annotations: { "trimtab.io/earlier-failures": earlier },
    };
    const result = plan({ count: 1, rolling, pods: { 0: [failed] } });
    const counts = createdBy(result).map(({ metadata }) => metadata.annotations["trimtab.io/earlier-failures"]);
    return [subjectsOf(result, "delete pod").length, counts[0] ?? (result.wakeAt - NOW) / 1000];
  };
  expect([after("", 0), after("", 0, "Succeeded")]).toEqual([
    [1, "1/1"],
    [1, "1/1"],
  ]);
  expect([after("1/1", 1), after("1/3", 1), after("1/3", 5), after("1/40", 1)]).toEqual([
    [0, 1],
    [0, 4],
    [1, "1/4"],
    [0, 900],
  ]);
  expect([after("0/9", 1), after("1/40", 1800)]).toEqual([
    [1, "1/1"],
    [1, "1/1"],
  ]);
});

test("a failing new pod keeps its place in the surge", () => {
  expect(filled({ rolling: { maxSurge: 1 }, pods: { 9: [{}, { ...FRESH, phase: "Failed" }] } })).toBe("9");
});

test("a pod at the preDelete hook is deleted once released, even after a rollback", () => {
  const leaving = (labels) => ({
    ...FRESH,
    labels: { "lifecycle.apps.kruise.io/state": "PreparingDelete", ...labels },
  });
  const options = { count: 1, lifecycle: { preDelete: { labelsHandler: { hooked: "true" } } } };
  const held = { ...options, pods: { 0: [leaving({ hooked: "true" })] } };
  expect([deleted(held), filled(held), filled({ ...held, rolling: { maxSurge: 1 } })]).toEqual(["", "", "0"]);
  expect(deleted({ ...options, rolling: { paused: true }, pods: { 0: [leaving({})] } })).toBe("0");
});

test("pre-download that is told to wait for two updated ready pods pulls nothing before that", () => {
  const annotations = {
    "apps.kruise.io/image-predownload-min-updated-ready-pods": "2",
    "apps.kruise.io/image-predownload-parallelism": "10",
  };
  const jobs = (options) =>
    createdBy(
      plan({ annotations, context: { gates: "PreDownloadImageForDaemonSetUpdate=true" }, ...options }),
      "create ImagePullJob",
    );
  expect(jobs({ pods: { 9: [FRESH], 8: [STARTING] } })).toEqual([]);
  const pods = all([8, 9], [FRESH]);
  expect(jobs({ pods })).toMatchObject([{ spec: { image: NEW, parallelism: 10 } }]);
  expect(jobs({ pods, updateStrategy: { type: "OnDelete" } })).toHaveLength(1);
  expect(jobs({ pods, rolling: { maxUnavailable: "100%" } })).toEqual([]);
});

test("a set with an empty selector does nothing", () => {
  expect(plan({ selector: {} })).toMatchObject({ waits: [{ reason: { name: "SelectingAll" } }] });
});

test("a template with an empty list of containers is never recorded", () => {
  const result = plan({ pod: { containers: [] } });
  expect([result.actions, reasonsOf(result)]).toEqual([undefined, ["InvalidSpec"]]);
});

test("an adoption holds up everything else, so its failure is an event", () => {
  const set = { ...daemonSet(), metadata: meta("web") };
  const orphan = cachedPod("0", { labels: { app: "web" }, spec: { nodeName: "n0" } });
  const view = viewOf([[PODS, [orphan]], [NODES, nodesUpTo(2)], revisionsOf(set, [OLD])], () => ({
    code: 200,
    body: set,
  }));
  expect(planDaemonSet(set, contextOf({ view })).actions).toMatchObject([
    { what: "adopt pod", type: { failed: "FailedChangeOwner" } },
  ]);
});
