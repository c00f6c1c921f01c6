import { expect } from "vitest";
import { IMAGE_PULL_JOBS } from "#api/images/schema";
import { ADVANCED_STATEFUL_SETS as SETS } from "#api/statefulset/schema";
import { CLAIMS, PODS } from "#kube/resource";
import { clusterTest, eventually, fewestReady, imageOf, isReady, names, stateOf, uids } from "../../support/cluster.ts";
import {
  allOf,
  claimTemplate,
  deleteOrphaning,
  handle,
  IN_PLACE_GATE,
  runningStatefulSet,
  statefulSet,
} from "../../support/kinds/advanced.ts";
import { dryRun } from "../../support/kinds/protection.ts";
import { succeeds, trimtab } from "../../support/run.ts";

const test = clusterTest.concurrent;
const PARALLEL = { podManagementPolicy: "Parallel" };
const claimsAre = (ns, expected) => eventually(async () => expect(names(await ns.list(CLAIMS))).toEqual(expected));

test("examples/statefulset.yaml skips its reserved ordinal, and is updated in place", async ({ ns }) => {
  await ns.kubectl(["apply", "-f", "examples/statefulset.yaml"]);
  const set = handle(ns, SETS, "db");
  const { status } = await set.reaches(allOf(4));
  const before = await ns.pods();
  expect(names(before)).toEqual(["db-0", "db-2", "db-3", "db-4"]);
  expect(before[1]).toMatchObject({
    metadata: {
      labels: {
        "statefulset.kubernetes.io/pod-name": "db-2",
        "apps.kubernetes.io/pod-index": "2",
        "controller-revision-hash": status.updateRevision,
      },
    },
    spec: {
      hostname: "db-2",
      subdomain: "db",
      volumes: expect.arrayContaining([{ name: "data", persistentVolumeClaim: { claimName: "data-db-2" } }]),
    },
  });
  const states = await ns.record();
  await set.image("redis:7.4");
  await set.reaches(allOf(4));
  expect(uids(await ns.pods())).toEqual(uids(before));
  expect((await ns.pods()).map(imageOf)).toEqual(Array(4).fill("redis:7.4"));
  expect(fewestReady(await states())).toBeGreaterThanOrEqual(2);
  expect(await succeeds(trimtab(["status", "asts/db", `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name]))).toMatch(
    /reserved 1.*up to date and available/s,
  );
});

test("OrderedReady creates upwards, updates downwards to the partition, and removes downwards", async ({ ns }) => {
  const states = await ns.record();
  const set = await runningStatefulSet(ns);
  expect(Math.max(...(await states()).map((pods) => pods.filter((pod) => !isReady(pod)).length))).toBe(1);
  await set.roll({ partition: 1 });
  await set.image("web:v2");
  await set.reaches({ updatedAvailableReplicas: 2, currentReplicas: 1 });
  const updated = async () =>
    (await states()).flat().flatMap((pod) => (imageOf(pod) === "web:v2" ? [pod.metadata.name] : []));
  await eventually(async () => expect([...new Set(await updated())]).toEqual(["web-2", "web-1"]));
  const first = await ns.get(PODS, "web-0");
  await ns.client.delete(PODS, first);
  await eventually(async () =>
    expect((await ns.pods()).filter((pod) => isReady(pod) && pod.metadata.uid !== first.metadata.uid)).toHaveLength(3),
  );
  expect(imageOf(await ns.get(PODS, "web-0"))).toBe("web:v1");
  const removal = await ns.record();
  await ns.kubectl(["scale", "asts/web", "--replicas=0"]);
  await eventually(async () => expect((await removal()).at(-1)).toEqual([]));
  expect([...new Set((await removal()).map((pods) => names(pods).join()))]).toEqual([
    "web-0,web-1,web-2",
    "web-0,web-1",
    "web-0",
    "",
  ]);
});

test("claims displace a volume of their name, and outlive updates and scaling, until the retention policy says Delete", async ({
  ns,
}) => {
  const set = await runningStatefulSet(ns, {
    ...PARALLEL,
    rolling: { maxUnavailable: 3 },
    volumeClaimTemplates: [claimTemplate()],
    pod: { volumes: [{ name: "data", emptyDir: {} }] },
  });
  expect((await ns.get(PODS, "web-0")).spec.volumes.filter(({ name }) => name === "data")).toEqual([
    { name: "data", persistentVolumeClaim: { claimName: "data-web-0" } },
  ]);
  const claims = await ns.list(CLAIMS);
  await set.edit({ replicas: 2 });
  await set.reaches(allOf(2));
  await set.edit({ persistentVolumeClaimRetentionPolicy: { whenScaled: "Delete", whenDeleted: "Delete" } });
  await set.image("web:v2");
  await set.reaches(allOf(2));
  expect(uids(await ns.list(CLAIMS))).toEqual(uids(claims));
  await set.edit({ replicas: 1 });
  await claimsAre(ns, ["data-web-0", "data-web-2"]);
  await ns.kubectl(["delete", "asts/web"]);
  await claimsAre(ns, ["data-web-2"]);
});

test("claims grow as far as the partition, with no pod restarted", async ({ ns }) => {
  const set = await runningStatefulSet(ns, {
    ...PARALLEL,
    rolling: { partition: 2 },
    volumeClaimTemplates: [claimTemplate()],
    volumeClaimUpdateStrategy: { type: "OnPodRollingUpdate" },
  });
  const before = await ns.pods();
  await set.edit({ volumeClaimTemplates: [claimTemplate("2Gi")] });
  await set.reaches({ volumeClaims: [{ volumeClaimName: "data", compatibleReplicas: 1, compatibleReadyReplicas: 1 }] });
  expect((await ns.list(CLAIMS)).map(({ status }) => status.capacity.storage)).toEqual(["1Gi", "1Gi", "2Gi"]);
  await set.edit({ volumeClaimTemplates: [claimTemplate()] });
  await set.reaches({ volumeClaims: [{ compatibleReplicas: 3, compatibleReadyReplicas: 3 }] });
  expect(uids(await ns.pods())).toEqual(uids(before));
  await expect(set.edit({ volumeClaimTemplates: [] })).rejects.toThrow("no template can be added, removed or renamed");
  await expect(
    set.edit({ volumeClaimTemplates: [claimTemplate("3Gi", { storageClassName: "absent" })] }),
  ).rejects.toThrow('storage class "absent" does not exist');
});

test("under OrderedReady a hook holds one pod at a time, and a pod that is wanted again comes back", async ({ ns }) => {
  const lifecycle = { preDelete: { labelsHandler: { hooked: "true" }, markPodNotReady: true } };
  const set = await runningStatefulSet(ns, { labels: { hooked: "true" }, lifecycle });
  const statesAre = (expected) => eventually(async () => expect((await ns.pods()).map(stateOf)).toEqual(expected));
  await set.edit({ replicas: 1 });
  await statesAre(["Normal", "Normal", "PreparingDelete"]);
  await ns.label(await ns.get(PODS, "web-2"), { hooked: null });
  await statesAre(["Normal", "PreparingDelete"]);
  const kept = await ns.pods();
  await set.edit({ replicas: 2 });
  await set.reaches(allOf(2));
  expect(uids(await ns.pods())).toEqual(uids(kept));
});

test("a new image is pulled ahead while the update is paused, and its job goes when the update is done", async ({
  ns,
}) => {
  const rolling = { podUpdatePolicy: "InPlaceIfPossible", maxUnavailable: 3, paused: true };
  const set = await runningStatefulSet(ns, {
    ...PARALLEL,
    replicas: 4,
    rolling,
    pod: { readinessGates: [IN_PLACE_GATE] },
  });
  await set.image("web:ahead");
  const nodes = new Set((await ns.pods()).map(({ spec }) => spec.nodeName));
  const jobsAre = (expected) => eventually(async () => expect(await ns.list(IMAGE_PULL_JOBS)).toMatchObject(expected));
  await jobsAre([{ spec: { image: "web:ahead" }, status: { succeeded: nodes.size } }]);
  await set.roll({ paused: false });
  await set.reaches(allOf(4));
  await jobsAre([]);
});

test("a new set adopts the pods and revisions that an earlier one left", async ({ ns }) => {
  // Text that JSON encoders spell and order differently.
  const options = {
    ...PARALLEL,
    replicas: 2,
    labels: { 10: "a", 9: "b" },
    container: { command: ["sh", "-c", "a && b > c"] },
  };
  await runningStatefulSet(ns, options);
  const before = await ns.pods();
  await deleteOrphaning(ns, "asts/web");
  await (await runningStatefulSet(ns, options)).passes();
  expect(uids(await ns.pods())).toEqual(uids(before));
});

test("a write through v1alpha1 keeps what only v1beta1 has", async ({ ns }) => {
  const betaOnly = { reserveOrdinals: [1, "3-4"], persistentVolumeClaimRetentionPolicy: { whenScaled: "Delete" } };
  await ns.create(SETS, statefulSet({ replicas: 0, ...betaOnly }));
  const alpha = { ...SETS, version: "v1alpha1" };
  expect((await ns.patch(alpha, "web", { spec: { revisionHistoryLimit: 3 } })).spec.reserveOrdinals).toBeUndefined();
  await handle(ns, SETS).reaches({});
  await ns.replace({ ...statefulSet({ replicas: 0 }), apiVersion: "apps.kruise.io/v1alpha1" });
  const stored = await ns.get(SETS, "web");
  expect(stored.spec).toMatchObject({ ...betaOnly, revisionHistoryLimit: 10 });
  expect(stored.metadata.annotations).toBeUndefined();
});

test("admission names the field that is wrong, and warns of one that does nothing", async ({ ns }) => {
  const refusals = [
    [{ name: "a.b" }, "metadata.name"],
    [{ rolling: { maxUnavailable: 2 } }, "rollingUpdate.maxUnavailable"],
    [{ ...PARALLEL, rolling: { maxUnavailable: "5" } }, "rollingUpdate.maxUnavailable"],
    [{ rolling: { podUpdatePolicy: "InPlaceIfPossible" } }, "readinessGates"],
    [{ rolling: { unorderedUpdate: {} } }, "unorderedUpdate"],
    [{ rolling: { minReadySeconds: 301 } }, "minReadySeconds"],
    [{ updateStrategy: { type: "OnDelete", rollingUpdate: {} } }, "rollingUpdate"],
    ...["3", "5-2", "1 - 3", -1].map((value) => [{ reserveOrdinals: [value] }, "reserveOrdinals[0]"]),
    [{ lifecycle: { preNormal: { markPodNotReady: true } } }, "preNormal.markPodNotReady"],
    [{ rolling: { inPlaceUpdateStrategy: { imagePreDownloadParallelism: "10%" } } }, "imagePreDownloadParallelism"],
    [{ ordinals: { start: -1 } }, "ordinals.start"],
    [{ persistentVolumeClaimRetentionPolicy: { whenScaled: "delete" } }, "whenScaled"],
    [{ container: { image: "" } }, "containers[0].image"],
  ];
  for (const [options, field] of refusals)
    expect(await dryRun(ns, SETS, statefulSet(options))).toMatchObject({
      code: 422,
      body: { message: expect.stringContaining(field) },
    });
  const { stderr } = await ns.tryKubectl(
    ["create", "-f", "-"],
    statefulSet({
      replicas: 0,
      scaleStrategy: { maxUnavailable: "10%" },
      rolling: { podUpdatePolicy: "InPlaceOnly" },
      pod: { readinessGates: [IN_PLACE_GATE] },
    }),
  );
  if (ns.server.minor >= 19) expect(stderr).toContain("it needs podManagementPolicy Parallel");
  await expect(handle(ns, SETS).edit({ serviceName: "other" })).rejects.toThrow("spec.serviceName");
  const pullPolicy = [{ op: "add", path: "/spec/template/spec/containers/0/imagePullPolicy", value: "Never" }];
  await expect(ns.patch(SETS, "web", pullPolicy, { type: "json" })).rejects.toThrow("InPlaceOnly cannot update");
});
