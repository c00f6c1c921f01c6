import { expect, test } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { agentProbes } from "#api/probes/liveness";
import { RESTARTS } from "#api/restart/schema";
import { jsonCopy } from "#kube/json";
import { NODES, PODS, REVISIONS } from "#kube/resource";
import { slimPod } from "#workload/pod/pod";
import { livenessMisses } from "#workload/safety/liveness";
import { contextOf, LONG_AGO, meta, viewOf } from "../../../test/support/unit/plans.ts";
import { livenessRule } from "./admission.ts";
import { planAdoption } from "./adoption.ts";
import { unrunProbes } from "./inspect.ts";
import { planRestarts } from "./plan.ts";

const OPT_IN = "apps.kruise.io/using-enhanced-liveness";
const SAVED = "apps.kruise.io/container-probe-context";
const GATE = "EnhancedLivenessProbe=true";
const PROBE = { exec: { command: ["check"] } };
const owner = (name = "web") => ({
  apiVersion: "apps.kruise.io/v1beta1",
  kind: "CloneSet",
  name,
  uid: `uid-${name}`,
  controller: true,
});
const node = (name, labels, taints) => ({
  metadata: { name, labels: { "kubernetes.io/os": "linux", ...labels } },
  spec: { taints },
});
const VIRTUAL = { type: "virtual-kubelet" };
const TAINT = { key: "serverless", effect: "NoSchedule" };
const AGENTS = {
  metadata: { labels: { "app.kubernetes.io/name": "trimtab" } },
  spec: {
    template: { spec: { nodeSelector: { "kubernetes.io/os": "linux" }, tolerations: [{ operator: "Exists" }] } },
  },
  status: { numberReady: 1 },
};

function cluster({ nodes = [node("node-1")], agents = AGENTS, sidecarSet, gates = GATE, contents = [] } = {}) {
  const answer = ({ path }) => {
    const body = path.includes("sidecarsets") ? sidecarSet : agents;
    return { code: body ? 200 : 404, body: body || {} };
  };
  return contextOf({ gates, view: viewOf([[NODES, nodes], ...contents], answer) });
}

function admit({ livenessProbe = PROBE, metadata, ...spec } = {}, context = cluster()) {
  const object = {
    metadata: meta("web-a", { annotations: { [OPT_IN]: "true" }, ownerReferences: [owner()], ...metadata }),
    spec: { containers: [{ name: "app", image: "web:v1", livenessProbe }], ...spec },
  };
  return jsonCopy({ object, ...livenessRule.review({ object }, context) });
}

const probesOf = (pod) => [...agentProbes(pod).values()];

test("admission moves a probe to the agent once, with the kubelet's defaults, and no annotation changes it", () => {
  const { object } = admit();
  expect(object.spec.containers[0].livenessProbe).toBeUndefined();
  expect(JSON.parse(object.metadata.annotations[SAVED])).toEqual([{ name: "app", livenessProbe: PROBE }]);
  expect(livenessRule.review({ object }, cluster())).toEqual({});
  object.metadata.annotations[SAVED] = JSON.stringify([{ name: "app", livenessProbe: { exec: { command: ["rm"] } } }]);
  expect(probesOf(object)).toEqual([
    {
      ...PROBE,
      initialDelaySeconds: 0,
      periodSeconds: 10,
      timeoutSeconds: 1,
      successThreshold: 1,
      failureThreshold: 3,
    },
  ]);
});

test.for([
  [{}, { nodes: [node("node-1"), node("virtual", VIRTUAL)] }, "node virtual"],
  [{}, { nodes: [node("node-1"), node("virtual", VIRTUAL, [TAINT])] }, undefined],
  [{ tolerations: [{ operator: "Exists" }] }, { nodes: [node("virtual", VIRTUAL, [TAINT])] }, "node virtual"],
  [{}, { nodes: [node("virtual", VIRTUAL, [{ ...TAINT, key: "node.kubernetes.io/unschedulable" }])] }, "node virtual"],
  [{ tolerations: [{ key: "virtual-kubelet.io/provider" }] }, {}, "virtual node"],
  [{ schedulerName: "fargate-scheduler" }, {}, "virtual node"],
  [{}, { nodes: [node("windows", { "kubernetes.io/os": "windows" })] }, "node windows"],
  [{ nodeSelector: { pool: "new" } }, {}, undefined],
  [{ nodeSelector: { "kubernetes.io/os": "windows" } }, {}, "no node with a node agent"],
  [{}, { agents: null }, "node node-1"],
  [{}, { agents: { ...AGENTS, metadata: {} } }, "node node-1"],
  [{}, { agents: { ...AGENTS, status: {} } }, "node node-1"],
  [{}, { agents: null, nodes: [node("node-1", { "trimtab.io/node-agent": "true" })] }, undefined],
  [{ restartPolicy: "OnFailure" }, {}, "restartPolicy"],
  [{ livenessProbe: { tcpSocket: { host: "10.0.0.1", port: 22 } } }, {}, "names a host"],
  [{ livenessProbe: { httpGet: { port: "undeclared" } } }, {}, "invalid"],
  [{ livenessProbe: { ...PROBE, successThreshold: 2 } }, {}, "invalid"],
  [{ livenessProbe: { ...PROBE, grpc: { port: 1 } } }, {}, "invalid"],
  [{ livenessProbe: { grpc: { port: 9000 } } }, {}, undefined],
])("%j in %j keeps its probe because of: %s", ([pod, surroundings, why]) => {
  const { object, warnings } = admit(pod, cluster(surroundings));
  expect(warnings).toEqual(why ? [expect.stringContaining(why)] : []);
  expect([!!object.spec.containers[0].livenessProbe, probesOf(object).length]).toEqual(why ? [true, 0] : [false, 1]);
});

test("a pod that has not opted in, or is not of our workloads, is left alone", () => {
  for (const metadata of [{ annotations: {} }, { ownerReferences: [{ ...owner(), apiVersion: "apps/v1" }] }])
    expect(admit({ metadata }).object.spec.containers[0].livenessProbe).toEqual(PROBE);
});

const revision = (name, livenessProbe, namespace = "shop") => ({
  metadata: meta(`${name}-1`, { namespace, ownerReferences: [owner(name)] }),
  data: { spec: { template: { spec: { containers: [{ name: "app", livenessProbe }] } } } },
});
const OTHER = { exec: { command: ["drop", "tables"] } };
const ELSEWHERE = { httpGet: { host: "10.0.0.1", port: 80 } };

test.for([
  ["its template has it", { ...PROBE, periodSeconds: 10 }, revision("web", PROBE), true],
  ["its SidecarSet has it", { tcpSocket: { port: 1 } }, revision("web", PROBE), true],
  ["someone has edited it", OTHER, revision("web", PROBE), false],
  ["someone has named another workload as the owner", OTHER, revision("web-db", OTHER), false],
  ["the revision is of another namespace", OTHER, revision("web", OTHER, "theirs"), false],
  ["it names a host", ELSEWHERE, revision("web", ELSEWHERE), false],
])("a probe that OpenKruise saved, when %s", ([, livenessProbe, stored, runs]) => {
  const annotations = {
    [SAVED]: JSON.stringify([{ name: "app", livenessProbe }]),
    "kruise.io/sidecarset-injected-list": "log",
  };
  const pod = {
    metadata: meta("web-a", { annotations, ownerReferences: stored.metadata.ownerReferences }),
    spec: { nodeName: "node-1", containers: [{ name: "app" }] },
  };
  const sidecarSet = { spec: { containers: [{ name: "app", livenessProbe: { tcpSocket: { port: 1 } } }] } };
  const context = cluster({ sidecarSet, contents: [[REVISIONS, [stored]]] });
  expect(unrunProbes(pod, cluster({ gates: "" })).why).toContain("gate");
  expect(planAdoption(slimPod(pod), context)).toEqual({});
  pod.metadata.annotations["trimtab.io/run-saved-probes"] = "true";
  pod.status = planAdoption(slimPod(pod), context).actions?.[0].writes[0].patch.status;
  expect(probesOf(pod)).toHaveLength(Number(runs));
  expect(unrunProbes(pod, context)?.containers).toEqual(runs ? undefined : ["app"]);
  expect(unrunProbes(pod, cluster({ agents: null })).why).toContain("no node agent");
  expect(planAdoption(slimPod(pod), context).actions).toBeUndefined();
});

/** Each letter is a pod: Failing and ready, failing and Down, failing with an Entry in the budget, Well, Restarting, or restarted and Unrecovered. */
function restarted(letters, maxUnavailable, gates = GATE) {
  const pods = [...letters].map((letter, i) => {
    const failure = {
      name: "app",
      containerID: `id-${i}`,
      restartCount: 0,
      since: LONG_AGO,
      graceSeconds: 7,
      message: "",
    };
    const conditions = [
      { type: "Ready", status: "DU".includes(letter) ? "False" : "True" },
      ...(letter === "W"
        ? []
        : [{ type: "trimtab.io/LivenessFailed", status: "True", message: JSON.stringify([failure]) }]),
    ];
    return slimPod({
      metadata: meta(`web-${i}`, { labels: { app: "web" }, ownerReferences: [owner()] }),
      spec: { containers: [{ name: "app" }] },
      status: {
        phase: "Running",
        conditions,
        containerStatuses: [{ name: "app", restartCount: Number(letter === "U") }],
      },
    });
  });
  const annotations = { "trimtab.io/failed-containers": "id" };
  const requests = [...letters].flatMap((letter, i) =>
    letter === "R" ? { metadata: meta(`r-${i}`, { annotations }), spec: { podName: `web-${i}` } } : [],
  );
  const status = {
    observedGeneration: 1,
    totalReplicas: pods.length,
    unavailablePods: Object.fromEntries([...letters].flatMap((it, i) => (it === "E" ? [[`web-${i}`, LONG_AGO]] : []))),
    desiredAvailable: pods.length - maxUnavailable,
    unavailableAllowed: Math.max(maxUnavailable - letters.replace(/[FW]/g, "").length, 0),
  };
  const budget = { metadata: meta("web"), spec: { selector: { matchLabels: { app: "web" } }, maxUnavailable }, status };
  const contents = [
    [PODS, pods],
    [RESTARTS, requests],
    [BUDGETS, maxUnavailable === undefined ? [] : [budget]],
  ];
  const { actions = [] } = planRestarts("shop", cluster({ contents, gates }));
  for (const { writes } of actions) expect(writes[0].object.spec.strategy.terminationGracePeriodSeconds).toBe(7);
  return actions.map(({ subject }) => subject.slice(4)).join("");
}

test.for([
  ["FFFF", undefined, "0"],
  ["FRFF", undefined, ""],
  ["FUFF", undefined, ""],
  ["FUDD", undefined, "2"],
  ["FFFF", 2, "01"],
  ["FRFF", 2, "0"],
  ["FUUF", 2, ""],
  ["DDDD", 2, "01"],
  ["FFFD", 1, "3"],
  ["FEUW", 2, ""],
  ["EFUW", 2, "0"],
  ["FWWW", 0, ""],
  ["WWWU", 1, ""],
])("of the pods %s, under the budget %s, %j restart", ([letters, maxUnavailable, due]) => {
  expect(restarted(letters, maxUnavailable)).toBe(due);
});

test("with budgets turned off, pods restart one at a time", () => {
  expect(restarted("FFFF", 3, "PodUnavailableBudgetDeleteGate=false")).toBe("0");
});

test.for([
  ["apps.kruise.io", { spec: { template: { metadata: { annotations: { [OPT_IN]: "true" } } } } }, undefined],
  ["apps.kruise.io", { spec: { template: { metadata: { annotations: { [OPT_IN]: "True" } } } } }, "the value"],
  ["apps.kruise.io", { metadata: { annotations: { [OPT_IN]: "true" } } }, "the pod template"],
  ["apps", { spec: { template: { metadata: { annotations: { [OPT_IN]: "true" } } } } }, "CloneSets"],
])("a StatefulSet of %s with %j is warned of: %s", ([group, object, named]) => {
  const messages = livenessMisses({ group, kind: "StatefulSet" }, object).map(({ message }) => message);
  expect(messages).toEqual(named ? [expect.stringContaining(named)] : []);
});
