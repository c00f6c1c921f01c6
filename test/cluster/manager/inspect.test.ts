import { afterAll, beforeAll, describe, expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { FLOW_CONTROLS } from "#api/flow-control/kind";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { findInstallation } from "#inspect/cluster/installation";
import { diagnose } from "#inspect/doctor/doctor";
import { forecast } from "#inspect/plan/forecast";
import { LEASES, PODS } from "#kube/resource";
import { stop } from "#sandbox/processes";
import { dice } from "../../simulation/time.ts";
import { eventually, isReady, Namespace, testIn } from "../../support/cluster.ts";
import { createHeldNodes, HeldKubelet, ON_HELD_NODES } from "../../support/held-nodes.ts";
import { daemonSet, IN_PLACE_GATE, statefulSet } from "../../support/kinds/advanced.ts";
import { cloneSet, editSet, statusReaches } from "../../support/kinds/cloneset.ts";
import { relaunch } from "../../support/kinds/mesh.ts";
import { sidecarSet } from "../../support/kinds/sidecarset.ts";
import { restartManager } from "../../support/manager.ts";
import { managerLease } from "../../support/operations.ts";
import { startSandbox } from "../../support/sandbox.ts";
import { ask, chains, explains } from "../../support/why.ts";

/** `PLAN_SEEDS=50` runs more. */
const SEEDS = Array.from({ length: Number(process.env.PLAN_SEEDS ?? 2) }, (_, i) => i + 1);
const NODES = 4;

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox(["--nodes=0"]);
  // The held nodes send no heartbeat.
  await relaunch(sandbox.layout, "kube-controller-manager", ["--controllers=serviceaccount,serviceaccount-token"]);
  const ns = await Namespace.create(sandbox.layout);
  await createHeldNodes(ns, NODES);
  await ns.close();
});
afterAll(() => sandbox?.stop());
const test = testIn(() => sandbox.layout);

const pod = { ...ON_HELD_NODES, readinessGates: [IN_PLACE_GATE] };
const edits = ({ pick }) =>
  pick([
    { container: { image: "web:v2" } },
    { container: { image: "web:v2" } },
    { container: { env: [{ name: "A", value: "1" }] } },
  ]);

/** Each gives the objects that exist, and the one to apply. The last that exists is the one to change. */
const CASES = {
  CloneSet(_, roll) {
    const replicas = roll.between(3, 6);
    const rolling = {
      podUpdatePolicy: roll.pick(["InPlaceIfPossible", "InPlaceIfPossible", "ReCreate"]),
      maxUnavailable: roll.pick([1, 2, "50%"]),
      partition: roll.pick([0, 0, 1]),
    };
    const next = cloneSet({ pod, rolling, replicas: replicas - roll.pick([0, 0, 1]), ...edits(roll) });
    return [CLONESETS, cloneSet({ pod, replicas }), next];
  },
  StatefulSet(_, roll) {
    const replicas = roll.between(3, 5);
    const parallel = roll.chance(0.7);
    const common = { pod, podManagementPolicy: parallel ? "Parallel" : "OrderedReady" };
    const rolling = {
      podUpdatePolicy: "InPlaceIfPossible",
      maxUnavailable: parallel ? roll.between(1, 3) : 1,
      partition: roll.pick([0, 1]),
    };
    const next = statefulSet({ ...common, rolling, replicas: replicas - roll.pick([0, 0, 1]), ...edits(roll) });
    return [ADVANCED_STATEFUL_SETS, statefulSet({ ...common, replicas }), next];
  },
  DaemonSet(_, roll) {
    const rolling = {
      rollingUpdateType: roll.pick(["InPlaceIfPossible", "InPlaceIfPossible", "Standard"]),
      maxUnavailable: roll.between(1, 3),
      partition: roll.pick([0, 1]),
    };
    return [ADVANCED_DAEMON_SETS, daemonSet({ pod }), daemonSet({ pod, rolling, ...edits(roll) })];
  },
  SidecarSet(ns, roll) {
    const updateStrategy = { maxUnavailable: roll.pick([1, 2, "50%"]), partition: roll.pick([0, 1]) };
    const next = sidecarSet(ns, { updateStrategy, sidecar: { image: "log:v2" } });
    return [SIDECARSETS, sidecarSet(ns), next, cloneSet({ pod, replicas: roll.between(3, 6) })];
  },
};

/** What has become of the pods that there were: by name, `gone`, or the containers that have restarted. */
function fates(before, now) {
  const entries = before.flatMap(({ metadata: { name, uid } }) => {
    const present = now.find(({ metadata }) => metadata.uid === uid);
    const restarts = present?.status.containerStatuses
      .filter(({ restartCount }) => restartCount > 0)
      .map((each) => each.name);
    return !present || restarts.length > 0 ? [[name, restarts ?? "gone"]] : [];
  });
  return {
    ...Object.fromEntries(entries),
    created: now.filter(
      ({ metadata, status }) => status.containerStatuses && !before.some((old) => old.metadata.uid === metadata.uid),
    ).length,
  };
}

describe.concurrent("what plan predicts is what the controller then does", () => {
  test.for(SEEDS.flatMap((seed) => Object.keys(CASES).map((kind) => [kind, seed])))(
    "%s, seed %i",
    async ([kind, seed], { ns }) => {
      const [resource, first, next, workload] = CASES[kind](ns, dice(seed));
      const kubelet = new HeldKubelet(ns);
      const address = { namespace: resource.namespaced ? ns.name : undefined, name: first.metadata.name };
      await ns.kubectl(["apply", "-f", "-"], first);
      if (workload) await ns.create(CLONESETS, workload);
      const size = (workload ?? first).spec.replicas ?? NODES;
      const atRest = async (count) => {
        const pods = await kubelet.step();
        kubelet.release(pods);
        expect(pods.map(isReady)).toEqual(Array(count).fill(true));
        const { metadata, status } = await ns.client.get(resource, address);
        expect([
          status.observedGeneration,
          status.availableReplicas ?? status.numberAvailable ?? status.readyPods,
        ]).toEqual([metadata.generation, count]);
        return pods;
      };
      const before = await eventually(() => atRest(size));
      /** Whole passes have run, so what has not happened by now was not decided. */
      async function afterPasses() {
        for (const revisionHistoryLimit of [11, 12]) {
          const { metadata } = await ns.client.patch(resource, address, { spec: { revisionHistoryLimit } });
          await eventually(async () =>
            expect((await ns.client.get(resource, address)).status.observedGeneration).toBe(metadata.generation),
          );
          await kubelet.step();
        }
        return ns.list(PODS);
      }

      const [outcome] = (await forecast(ns.client, [next], ns.name, 100)).objects;
      expect(outcome).toMatchObject({ change: "change", unfinished: [] });
      expect(outcome.waves.length).toBeGreaterThan(0);
      expect(fates(before, await kubelet.step())).toEqual({ created: 0 });
      await ns.kubectl(["apply", "-f", "-"], next);
      const expected = { created: 0 };
      for (const wave of outcome.waves) {
        for (const { action, name, restarts } of wave) {
          if (action === "create") expected.created++;
          else expected[name] = restarts ?? "gone";
        }
        await eventually(async () => expect(fates(before, await kubelet.step())).toEqual(expected));
        const pods = await afterPasses();
        expect(fates(before, pods)).toEqual(expected);
        kubelet.release(pods);
      }
      await eventually(() => atRest((workload ?? next).spec.replicas ?? NODES));
      expect(fates(before, await afterPasses())).toEqual(expected);
    },
  );
});

test("plan and why follow a deletion to the flow control that holds it", async ({ ns }) => {
  const spec = {
    limitRules: [{ interval: "1h", limit: 1 }],
    whiteListSelector: { matchExpressions: [{ key: "braked", operator: "DoesNotExist" }] },
  };
  await ns.client.create(FLOW_CONTROLS, { metadata: { name: "brake" }, spec });
  const options = { labels: { braked: "yes" }, pod: { schedulerName: "none" } };
  await ns.create(CLONESETS, cloneSet(options));
  await statusReaches(ns, { replicas: 3 });
  const [{ waves, holds }] = (await forecast(ns.client, [cloneSet({ ...options, replicas: 0 })], ns.name, 100)).objects;
  expect(waves.map((wave) => wave.length)).toEqual([1, 1, 1]);
  expect(holds).toMatchObject([{ message: expect.stringContaining("forbidden by PodDeletionFlowControl brake") }]);
  await editSet(ns, { replicas: 0 });
  await eventually(async () =>
    expect(chains((await ask(ns, CLONESETS)).causes)[0].path).toBe(
      "CloneSet:Refused > PodDeletionFlowControl:LimitReached",
    ),
  );
});

test("the commands take the manager's gates, warn of another version, and notice that it has stopped", async ({
  ns,
  onTestFinished,
}) => {
  const problems = async () =>
    (await diagnose(ns.client, ns.name)).findings.flatMap(({ status, area }) => (status === "problem" ? area : []));
  await ns.create(CLONESETS, cloneSet({ replicas: 0 }));
  await statusReaches(ns, { replicas: 0 });
  await eventually(async () => expect(await problems()).toEqual([]));
  expect(await findInstallation(ns.client)).toMatchObject({
    settings: { gates: { CloneSetPartitionRollback: true } },
    warnings: [],
  });
  onTestFinished(() => restartManager(ns));
  await stop(ns.layout, "manager", 10_000);
  const { metadata } = await managerLease(ns);
  const older = metadata.annotations["trimtab.io/manager"].replace(/"version":"[^"]*"/, '"version":"0.0.1"');
  await ns.client.patch(LEASES, metadata, { metadata: { annotations: { "trimtab.io/manager": older } } });
  await explains(ns, CLONESETS, "Lease:NoManager");
  expect((await ask(ns, CLONESETS)).warnings).toEqual([expect.stringContaining("the manager is version 0.0.1")]);
  expect(new Set(await problems())).toEqual(new Set(["CRDs", "webhooks", "leader"]));
});
