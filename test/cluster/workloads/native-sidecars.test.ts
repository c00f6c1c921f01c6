import { expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { IMAGE_PULL_JOBS } from "#api/images/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { forecast } from "#inspect/plan/forecast";
import { clusterTest, eventually, fewestReady, isReady } from "../../support/cluster.ts";
import { daemonSet, handle, IN_PLACE_GATE, nodePool, statefulSet } from "../../support/kinds/advanced.ts";
import { cloneSet, converged, editSet, running } from "../../support/kinds/cloneset.ts";
import { expectOnlySidecarsRestarted, proxy } from "../../support/kinds/native-sidecars.ts";
import { ask, chains } from "../../support/why.ts";

const test = clusterTest.concurrent;
const OLD = "native sidecars update in place from Kubernetes 1.33";
const KINDS = {
  CloneSet: [CLONESETS, (pod) => cloneSet({ pod, rolling: { podUpdatePolicy: "InPlaceOnly" } })],
  StatefulSet: [
    ADVANCED_STATEFUL_SETS,
    (pod) =>
      statefulSet({ pod: { ...pod, readinessGates: [IN_PLACE_GATE] }, rolling: { podUpdatePolicy: "InPlaceOnly" } }),
  ],
  DaemonSet: [ADVANCED_DAEMON_SETS, (pod) => daemonSet({ pod, rolling: { rollingUpdateType: "InPlaceIfPossible" } })],
};

const allRun = (ns, image) =>
  eventually(async () => {
    const pods = await ns.pods();
    expect(pods.map((pod) => isReady(pod) && pod.status.initContainerStatuses[0].image.endsWith(image))).toEqual([
      true,
      true,
      true,
    ]);
    return pods;
  });

test.for(Object.keys(KINDS))("a %s updates a native sidecar in place, as `plan` says", async (kind, { ns, skip }) => {
  skip(ns.server.minor < 33, OLD);
  const [resource, manifest] = KINDS[kind];
  const pool = nodePool(ns);
  await pool.join(1, 2, 3);
  await ns.create(resource, manifest({ ...pool.pod, ...proxy("proxy:v1") }));
  const before = await allRun(ns, "proxy:v1");
  const next = manifest({ ...pool.pod, ...proxy("proxy:v2") });
  const [{ waves }] = (await forecast(ns.client, [next], ns.name, 100)).objects;
  expect(waves).toMatchObject(Array(3).fill([{ action: "update", restarts: ["proxy"] }]));
  const states = await ns.record();
  await handle(ns, resource).edit({ template: { spec: proxy("proxy:v2") } });
  expectOnlySidecarsRestarted(before, await allRun(ns, "proxy:v2"), "proxy:v2");
  expect(fewestReady(await states())).toBe(2);
});

test("a sidecar's image is pulled ahead, and one that cannot be pulled stops the update", async ({ ns, skip }) => {
  skip(ns.server.minor < 33, OLD);
  await running(ns, { replicas: 4, pod: proxy("proxy:v1") });
  await editSet(ns, { template: { spec: proxy("proxy:missing") } });
  await eventually(async () => {
    expect(await ns.list(IMAGE_PULL_JOBS)).toMatchObject([{ spec: { image: "proxy:missing" } }]);
    const roots = chains((await ask(ns, CLONESETS)).causes).map(({ message }) => message);
    expect(roots).toContainEqual(expect.stringContaining("container proxy cannot pull proxy:missing"));
  });
  expect((await ns.pods()).filter(isReady)).toHaveLength(3);
  await editSet(ns, { template: { spec: proxy("proxy:v1") } });
  expect((await converged(ns)).map(({ status }) => status.containerStatuses[0].restartCount)).toEqual([0, 0, 0, 0]);
});
