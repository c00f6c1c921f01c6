/** Situations in which others write to a workload in mid-release. Unless one says otherwise: 4 pods, 25% and 100%. */

import { expect } from "vitest";
import { BATCH_RELEASES } from "#api/rollout/batch-release";
import { ROLLOUTS } from "#api/rollout/schema";
import { DEPLOYMENTS, EVENTS, MUTATING_WEBHOOKS, NODES, PODS, REPLICA_SETS, REVISIONS } from "#kube/resource";
import { condition, eventually, fewestReady, Namespace, uids } from "../../support/cluster.ts";
import { foreignWebhook } from "../../support/foreign-webhook.ts";
import { casesOf, countOf, isMinReady, KINDS, Release } from "../../support/kinds/release.ts";
import { tagOf, workloadOf } from "../../support/kinds/release-workloads.ts";
import {
  approve,
  cli,
  markersOn,
  outcome,
  pausedAt,
  podsAre,
  releaseTest,
  rolloutReaches,
} from "../../support/kinds/rollout.ts";
import { succeeds } from "../../support/run.ts";

const test = releaseTest(["--nodes=12"]).concurrent;
const ownersOf = ({ metadata }) =>
  metadata.managedFields
    .filter(({ subresource, manager }) => !subresource && manager !== "kube-controller-manager")
    .map(({ manager, operation, fieldsV1 }) => ({ manager, operation, fieldsV1 }));

/** The API server refuses a change of `revisionHistoryLimit`. */
const hasFixedHistory = (kind, ns) => kind === "StatefulSet" && ns.server.minor < 33;
const NO_SERVER_SIDE_APPLY = "server-side apply is dependable from Kubernetes 1.18";

function needsOrphanedRevisions(kind, { ns, skip }) {
  skip(kind !== "Deployment" && ns.server.minor < 25, "a DaemonSet may adopt the orphaned revisions of any namespace");
}

async function heldAtStep1(release, form = "apply", changes = { tag: "v2" }) {
  await release.write(form, changes);
  await pausedAt(release.ns, 1);
  await release.rests(changes.tag, 1);
}

test.for(casesOf(KINDS))(
  "a replaced %s is held, and keeps its share and a ready pod from 1 to 8 pods",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { maxUnavailable: 0, podManagementPolicy: "Parallel" });
    expect(await release.plannedStep({ tag: "v2" })).toBe(1);
    await heldAtStep1(release, "replace");
    if (!release.daemon) expect(await release.plannedStep({ replicas: 1 })).toBe(1);
    await release.scale(1);
    await release.rests("v2", 1);
    // The kinds that cannot surge replace their only pod, as their own update would.
    if (/Deployment|CloneSet/.test(kind)) expect(fewestReady(await release.states())).toBeGreaterThanOrEqual(1);
    if (!release.daemon) expect(await release.plannedStep({ replicas: 8 })).toBe(2);
    await release.scale(8);
    await release.rests("v2", 2);
    await pausedAt(ns, 1);
    expect(await release.most("v2")).toBe(2);
  },
);

test.for(casesOf(KINDS))(
  "at a step of 1, a %s adds only stable pods: to 12, from 0, and after deletions",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, {
      steps: [1, "100%"],
      maxSurge: "25%",
      podManagementPolicy: "Parallel",
    });
    await heldAtStep1(release);
    if (!release.daemon) {
      const { resize, waves } = await release.plan({ replicas: 12 });
      expect([await release.plannedStep({ replicas: 12 }), resize ?? waves[0].length]).toEqual([1, 8]);
    }
    for (const size of [12, 0, 4]) {
      await release.scale(size);
      await release.rests("v2", Math.min(size, 1));
    }
    const before = await ns.pods();
    await Promise.all(before.map((pod) => ns.client.delete(PODS, pod)));
    await release.rests("v2", 1);
    expect(await release.most("v2")).toBe(1);
  },
);

test.for(casesOf(KINDS))(
  "a %s is applied again in every form, with no conflict, no move and no trace",
  async (kind, { ns, skip }) => {
    skip(ns.server.minor < 18, NO_SERVER_SIDE_APPLY);
    const release = await Release.start(ns, kind, { more: { revisionHistoryLimit: 0 } });
    const before = await release.get();
    await heldAtStep1(release);
    const pods = uids(await ns.pods());
    expect(await release.plan()).toMatchObject({ change: "none" });
    await eventually(async () => {
      const { metadata } = await release.get();
      for (const form of ["apply", "force"])
        expect((await release.write(form)).metadata.resourceVersion).toBe(metadata.resourceVersion);
    });
    expect([uids(await ns.pods()), await release.most("v2")]).toEqual([pods, 1]);

    await release.expectPlannedRollback();
    await release.write("apply", { tag: "v1" });
    expect(await outcome(ns, release.resource)).toBe(false);
    await podsAre(ns, { v1: 4 });
    const { status } = await ns.get(ROLLOUTS, "web");
    expect([status.currentStepState, JSON.stringify(status).includes("is moving")]).toEqual(["Completed", false]);
    const after = await release.get();
    expect([after.spec, ownersOf(after)]).toEqual([before.spec, ownersOf(before)]);

    const { waves = [], method, error } = await release.plan({ maxUnavailable: 2 });
    expect([waves, method, error]).toEqual([[], undefined, undefined]);
    await release.write("apply", { maxUnavailable: 2 });
    await ns.kubectl(["delete", "rollout.rollouts.kruise.io/web"]);
    const left = [await release.get(), ...(await ns.list(REPLICA_SETS))];
    expect([left.flatMap(markersOn), left[0].metadata.labels]).toEqual([[], undefined]);
    expect(fewestReady(await release.states())).toBeGreaterThanOrEqual(3);
  },
);

test.for(casesOf(KINDS))(
  "a %s's export, written back in mid-release, is no wish of its owner's",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { form: "client-side", more: { revisionHistoryLimit: 3 } });
    const { spec } = await release.get();
    await heldAtStep1(release, "client-side");
    const revisionHistoryLimit = hasFixedHistory(kind, ns) ? 3 : 10;
    if (!hasFixedHistory(kind, ns)) await release.write("client-side", { more: {} });
    for (const verb of ["replace", "apply"]) await ns.replace(release.get, verb);
    await approve(ns, 1);
    expect(await outcome(ns, release.resource)).toBe(true);
    expect({ ...(await release.get()).spec, template: 0 }).toEqual({ ...spec, revisionHistoryLimit, template: 0 });
  },
);

test("an Advanced DaemonSet that only surges takes its excess back with no pod down", async ({ ns }) => {
  const release = await Release.start(ns, "Advanced DaemonSet", { maxUnavailable: 0, steps: ["50%", "100%"] });
  await release.write("apply", { tag: "v2" });
  await pausedAt(ns, 1);
  await release.rests("v2", 2);
  for (const { spec } of (await ns.pods()).filter((pod) => tagOf(pod) === "v1"))
    await ns.client.patch(NODES, { name: spec.nodeName }, { metadata: { labels: { [ns.name]: null } } });
  await podsAre(ns, { v1: 1, v2: 1 });
  expect(fewestReady(await release.states())).toBe(2);
});

test("what a manifest changes or drops in mid-release is what the Deployment ends with", async ({ ns, skip }) => {
  skip(ns.server.minor < 18, NO_SERVER_SIDE_APPLY);
  const release = await Release.start(ns, "Deployment", { more: { minReadySeconds: 1, revisionHistoryLimit: 3 } });
  await heldAtStep1(release);
  await ns.kubectl(["apply", "--server-side", "--field-manager=second", "-f", "-"], {
    ...release.manifest(),
    spec: { strategy: { rollingUpdate: { maxSurge: 1 } } },
  });
  await release.write("apply", { maxUnavailable: 2, more: {} });
  await approve(ns, 1);
  expect(await outcome(ns)).toBe(true);
  const { spec } = await release.get();
  expect([spec.minReadySeconds, spec.revisionHistoryLimit, spec.strategy.rollingUpdate]).toEqual([
    undefined,
    10,
    { maxSurge: 1, maxUnavailable: 2 },
  ]);
});

test.for(casesOf(["Deployment", "CloneSet"]))(
  "under a later webhook that mirrors a %s's images, a sync changes nothing",
  async (kind, { ns }) => {
    const { resource } = new Release(ns, kind, {});
    const remove = await foreignWebhook(ns, {
      prefix: "zz-mirror",
      resource,
      mutate({ spec }) {
        for (const container of spec.template.spec.containers)
          container.image = container.image.replace(/^web/, "mirror/web");
      },
      probe: () => ns.kubectl(["create", "--dry-run=server", "-f", "-"], workloadOf(kind)),
    });
    const release = await Release.start(ns, kind, { form: "client-side" });
    await heldAtStep1(release, "client-side");
    for (const phase of ["Progressing", "Healthy"]) {
      const [{ metadata }, pods] = [await release.get(), uids(await ns.pods())];
      expect(await release.plan()).toMatchObject({ change: "none" });
      await release.write("client-side");
      expect([(await release.get()).metadata.labels, uids(await ns.pods())]).toEqual([metadata.labels, pods]);
      await rolloutReaches(ns, { phase });
      if (phase === "Progressing") await approve(ns, 1);
      expect(await outcome(ns, resource)).toBe(true);
      await podsAre(ns, { v2: 4 });
    }
    await remove();
  },
);

test("a DaemonSet's pod that is made stable keeps another injector's sidecar, and is updated later", async ({ ns }) => {
  const remove = await foreignWebhook(ns, {
    prefix: "a-injector",
    resource: PODS,
    mutate({ spec }) {
      if (spec.containers.length === 1) spec.containers.push({ name: "proxy", image: "proxy:1" });
    },
    probe: () => ns.kubectl(["run", "probe", "--image=probe", "--dry-run=server"]),
  });
  const release = await Release.start(ns, "DaemonSet", { form: "client-side" });
  await ns.kubectl(["set", "resources", "daemonset/web", "--limits=cpu=2"]);
  await heldAtStep1(release, "client-side");
  await release.scale(5);
  await release.rests("v2", 2);
  const stable = (await ns.pods()).filter((pod) => tagOf(pod) === "v1").map(({ spec }) => spec.containers);
  expect(stable.map(([app, proxy]) => [app.resources, proxy.name])).toEqual(Array(3).fill([{}, "proxy"]));
  await approve(ns, 1);
  expect(await outcome(ns, release.resource)).toBe(true);
  await podsAre(ns, { v2: 5 });
  await remove();
});

test.for(casesOf(KINDS))("a restored %s goes on, with no more new pods than before", async (kind, { ns, skip }) => {
  needsOrphanedRevisions(kind, { ns, skip });
  const release = await Release.start(ns, kind, { steps: ["25%", "50%", "100%"], podManagementPolicy: "Parallel" });
  await heldAtStep1(release);
  await approve(ns, 1);
  await pausedAt(ns, 2);
  await release.rests("v2", 2);
  const copy = await Namespace.create(ns.layout);
  const states = await copy.record();
  // In the order of Velero, which restores pods first and custom resources last.
  const native = release.resource.group === "apps";
  const order = [
    PODS,
    REPLICA_SETS,
    REVISIONS,
    ...(native ? [release.resource, BATCH_RELEASES] : [BATCH_RELEASES, release.resource]),
    ROLLOUTS,
  ];
  for (const resource of order) {
    for (const { metadata, status: _, ...rest } of await ns.list(resource)) {
      const { name, labels, annotations, finalizers } = metadata;
      const envelope = {
        apiVersion: [resource.group, resource.version].filter(Boolean).join("/"),
        kind: resource.kind,
      };
      if (!metadata.deletionTimestamp)
        await copy.create(resource, { ...envelope, ...rest, metadata: { name, labels, annotations, finalizers } });
    }
  }
  await pausedAt(copy, 2);
  expect(Math.max(...(await states()).map((pods) => countOf(pods, "v2")))).toBe(2);
  const restored = new Release(copy, kind, release.options);
  expect(await restored.plannedStep({ annotations: { "example.com/restored": "yes" } })).toBe(2);
  await approve(copy, 2);
  expect(await outcome(copy, release.resource)).toBe(true);
  await podsAre(copy, { v2: 4 });
  await copy.close();
});

test.for(casesOf(["StatefulSet", "Advanced StatefulSet"]))(
  "an ordered %s makes no new pod while a scale-in has yet to remove its new ones",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { steps: [1, "100%"] });
    await heldAtStep1(release);
    await ns.patch(PODS, "web-0", { metadata: { finalizers: ["example.com/slow"] } });
    await ns.kubectl(["delete", "pod/web-0", "--wait=false"]);
    await release.scale(2);
    await ns.patch(PODS, "web-0", { metadata: { finalizers: null } });
    await release.rests("v2", 1);
    expect(await release.most("v2")).toBe(1);
  },
);

test.for(casesOf(KINDS))(
  "a %s that is created again over its orphaned pods stays at its step",
  async (kind, { ns, skip }) => {
    needsOrphanedRevisions(kind, { ns, skip });
    const release = await Release.start(ns, kind, { podManagementPolicy: "Parallel" });
    const { spec } = await release.get();
    await heldAtStep1(release);
    const pods = uids(await ns.pods());
    await ns.kubectl(["delete", `${release.resource.plural}.${release.resource.group}/web`, "--cascade=orphan"]);
    await ns.event("WorkloadDeleted", "deleted in mid-release");
    await release.write("apply");
    await pausedAt(ns, 1);
    expect([uids(await ns.pods()), await release.most("v2")]).toEqual([pods, 1]);
    await approve(ns, 1);
    expect(await outcome(ns, release.resource)).toBe(true);
    await podsAre(ns, { v2: 4 });
    const after = await release.get();
    expect([{ ...after.spec, template: 0 }, markersOn(after)]).toEqual([{ ...spec, template: 0 }, []]);
  },
);

test.for(casesOf(KINDS))(
  "a %s that starts over with most pods new keeps a stable one through a gradual scale-in",
  async (kind, { ns, skip }) => {
    needsOrphanedRevisions(kind, { ns, skip });
    const release = await Release.start(ns, kind, { steps: [1, "75%", "100%"], podManagementPolicy: "Parallel" });
    await heldAtStep1(release);
    await approve(ns, 1);
    await pausedAt(ns, 2);
    await release.rests("v2", 3);
    // The next hold is backdated by 2 s and times are in whole seconds, so a younger pod would count as made under it.
    const youngest = Math.max(...(await ns.pods()).map(({ metadata }) => Date.parse(metadata.creationTimestamp)));
    await eventually(() => expect(Date.now()).toBeGreaterThanOrEqual(youngest + 3000));
    await ns.kubectl(["delete", `${release.resource.plural}.${release.resource.group}/web`, "--cascade=orphan"]);
    await ns.event("WorkloadDeleted", "deleted in mid-release");
    await release.write("apply");
    await pausedAt(ns, 1);
    // MinReady rests with its surge, so there the share is three in five.
    for (const [i, kept] of (isMinReady(kind) ? [2, 1, 1] : [3, 2, 1]).entries()) {
      await release.scale(4 - i);
      await release.rests("v2", kept);
    }
  },
);

test.for(casesOf(["Deployment", "StatefulSet", "DaemonSet"]))(
  "a %s's export, created again with a third template after the last approval, starts at step 1",
  async (kind, { ns, skip }) => {
    needsOrphanedRevisions(kind, { ns, skip });
    const options = { podManagementPolicy: "Parallel", maxUnavailable: 0, steps: [1] };
    const release = await Release.start(ns, kind, options);
    await heldAtStep1(release);
    // The pod that replaces the next one never starts, which keeps the release at its end.
    const remove = await foreignWebhook(ns, {
      prefix: "zz-unschedulable",
      resource: PODS,
      mutate(pod) {
        if (!pod.spec.nodeName && tagOf(pod) === "v2") pod.spec.schedulerName = "absent";
      },
      probe: async () => ns.kubectl(["run", "probe", "--image=probe", "--dry-run=server"]),
    });
    await approve(ns, 1);
    await eventually(async () => expect(countOf(await ns.pods(), "v2")).toBe(2));
    const exported = await release.get();
    exported.spec.template = release.manifest({ tag: "v3" }).spec.template;
    await ns.kubectl(["replace", "--force", "--cascade=orphan", "-f", "-"], exported);
    await remove();
    await rolloutReaches(ns, { canaryStatus: { holdID: (await release.get()).metadata.labels["trimtab.io/hold"] } });
    await pausedAt(ns, 1);
    expect(await release.most("v3")).toBe(1);
    await approve(ns, 1);
    expect(await outcome(ns, release.resource)).toBe(true);
    await podsAre(ns, { v3: 4 });
  },
);

test.for(casesOf(["Deployment", "CloneSet", "StatefulSet"]))(
  "a %s that is deleted with its pods and created again is reported, until the next release",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { podManagementPolicy: "Parallel" });
    await heldAtStep1(release);
    await ns.kubectl(["delete", `${release.resource.plural}.${release.resource.group}/web`, "--cascade=foreground"]);
    await release.write("apply");
    await ns.event("WorkloadRecreated", `${kind} web was deleted in mid-release`);
    const exception = async () => condition(await ns.get(ROLLOUTS, "web"), "HoldException");
    await eventually(async () => expect(await exception()).toMatchObject({ status: "True" }));
    await release.rests("v2", 4);
    expect(await cli(ns, "status", "web")).toMatchObject({ code: 1, stderr: expect.stringContaining("with no hold") });
    await release.write("apply", { tag: "v3" });
    await pausedAt(ns, 1);
    await release.rests("v3", 1);
    expect(await exception()).toBeUndefined();
  },
);

test("a Deployment that is created again from its stable manifest, in its second release, is no exception", async ({
  ns,
}) => {
  const release = await Release.start(ns, "Deployment");
  await heldAtStep1(release);
  await approve(ns, 1);
  expect(await outcome(ns)).toBe(true);
  await release.write("apply", { tag: "v3" });
  await pausedAt(ns, 1);
  await ns.kubectl(["replace", "--force", "-f", "-"], release.manifest({ tag: "v2" }));
  await ns.event("WorkloadDeleted");
  await rolloutReaches(ns, { phase: "Healthy", message: "no release is under way" });
  await podsAre(ns, { v2: 4 });
  expect((await ns.list(EVENTS)).map(({ reason }) => reason)).not.toContain("WorkloadRecreated");
});

test.for(casesOf(KINDS))(
  "a %s that takes over orphaned pods with a new template starts a release",
  async (kind, { ns, skip }) => {
    needsOrphanedRevisions(kind, { ns, skip });
    const release = await Release.start(ns, kind, { podManagementPolicy: "Parallel" });
    await ns.kubectl(["delete", `${release.resource.plural}.${release.resource.group}/web`, "--cascade=orphan"]);
    const unchanged = await ns.kubectl(["create", "--dry-run=server", "-o", "json", "-f", "-"], release.manifest());
    expect([markersOn(JSON.parse(unchanged)), await release.plannedStep({ tag: "v2" })]).toEqual([[], 1]);
    await heldAtStep1(release);
    expect([await release.most("v2"), fewestReady(await release.states()) >= 3]).toEqual([1, true]);
    await approve(ns, 1);
    expect(await outcome(ns, release.resource)).toBe(true);
    await podsAre(ns, { v2: 4 });
    expect(markersOn(await release.get())).toEqual([]);
  },
);

test("a DaemonSet that only surges, and is created again, replaces the pods of its first generation", async ({
  ns,
  skip,
}) => {
  needsOrphanedRevisions("DaemonSet", { ns, skip });
  const release = await Release.start(ns, "DaemonSet", { maxUnavailable: 0 });
  await heldAtStep1(release);
  await ns.kubectl(["delete", "daemonset.apps/web", "--cascade=orphan"]);
  await ns.event("WorkloadDeleted");
  await release.write("apply");
  await approve(ns, 1);
  await podsAre(ns, { v2: 4 });
});

test.for(casesOf(KINDS))(
  "with revisionHistoryLimit 0, a %s can go back from a last step with no old pod",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { steps: [4], more: { revisionHistoryLimit: 0 } });
    await release.write("apply", { tag: "v2" });
    await pausedAt(ns, 1);
    await podsAre(ns, { v2: 4 });
    await release.expectPlannedRollback();
    await succeeds(cli(ns, "undo", "web"));
    expect(await outcome(ns, release.resource)).toBe(false);
    await podsAre(ns, { v1: 4 });
    // Undo has left the template with its owner, who can apply the rejected version again without force.
    await release.write("apply");
    await pausedAt(ns, 1);
    expect(fewestReady(await release.states())).toBeGreaterThanOrEqual(3);
  },
);

test.for(["v1", "v4"])("after v2 at 80% and a broken v3, going to %s keeps 8 of 10 ready", async (tag, { ns }) => {
  const release = await Release.start(ns, "Deployment", {
    replicas: 10,
    maxSurge: 3,
    maxUnavailable: 2,
    steps: ["80%", "100%"],
  });
  await release.write("apply", { tag: "v2" });
  await pausedAt(ns, 1);
  await release.write("apply", { tag: "broken" });
  await eventually(async () => expect(countOf(await ns.pods(), "broken")).toBeGreaterThanOrEqual(3));
  if (tag === "v1") await release.expectPlannedRollback();
  else expect(await release.plannedStep({ tag })).toBe(8);
  await release.write("apply", { tag });
  if (tag === "v4") await eventually(async () => expect(await release.most("v4")).toBe(8)).then(() => approve(ns, 1));
  expect(await outcome(ns)).toBe(tag === "v4");
  await podsAre(ns, { [tag]: 10 });
  expect(fewestReady(await release.states())).toBeGreaterThanOrEqual(8);
});

test("2 replicas, scaled to 1 while the write of desired-replicas conflicts, go on to a third version", async ({
  ns,
}) => {
  const release = await Release.start(ns, "Deployment", { replicas: 2 });
  await heldAtStep1(release);
  const conflicted = new Set();
  const [{ metadata: stable }] = await ns.list(REPLICA_SETS);
  const remove = await foreignWebhook(ns, {
    prefix: "zz-conflict",
    resource: REPLICA_SETS,
    mutate({ metadata }) {
      if (metadata.annotations["deployment.kubernetes.io/desired-replicas"] !== "1" || conflicted.has(metadata.name))
        return;
      conflicted.add(metadata.name);
      metadata.resourceVersion = "1";
    },
    probe: () => ns.kubectl(["annotate", `replicaset/${stable.name}`, "example.com/probe=", "--dry-run=server"]),
  });
  await release.scale(1);
  await eventually(() => expect(conflicted.size).toBeGreaterThan(0));
  expect(await release.plannedStep({ tag: "v3" })).toBe(1);
  await release.write("force", { tag: "v3" });
  await release.rests("v3", 1);
  await remove();
});

test("markers that kubectl rollout undo brings back do nothing once the Rollout is gone", async ({ ns }) => {
  const release = await Release.start(ns, "Deployment", { form: "client-side", steps: [1, "100%"] });
  await heldAtStep1(release, "client-side");
  const { annotations } = (await release.get()).metadata;
  await approve(ns, 1);
  await outcome(ns);
  await ns.kubectl(["delete", "rollout.rollouts.kruise.io/web"]);
  const { spec } = await release.get();
  await release.write("client-side", { tag: "v3" });
  await podsAre(ns, { v3: 4 });
  await ns.kubectl(["rollout", "undo", "deployment/web"]);
  expect(markersOn(await release.get())).toEqual([]);
  // As from a ReplicaSet that an earlier Trimtab left marked.
  await ns.patch(DEPLOYMENTS, "web", { metadata: { annotations } });
  await podsAre(ns, { v2: 4 });
  expect(await release.plan({ tag: "v4" })).toBeUndefined();
  for (const step of ["rollout pause", "set image", "rollout resume"])
    await ns.kubectl([...step.split(" "), "deployment/web", ...(step === "set image" ? ["app=web:v4"] : [])]);
  await podsAre(ns, { v4: 4 });
  expect({ ...(await release.get()).spec, template: 0 }).toEqual({ ...spec, template: 0 });
  expect(fewestReady(await release.states())).toBeGreaterThanOrEqual(3);
});

test("a native DaemonSet's percentage budget rounds up", async ({ ns }) => {
  const release = await Release.start(ns, "DaemonSet", { maxUnavailable: "30%", steps: ["100%"] });
  expect(await release.plannedStep({ tag: "broken" })).toBe(4);
  await release.write("apply", { tag: "broken" });
  await eventually(async () => expect(countOf(await ns.pods(), "broken")).toBe(2));
  await rolloutReaches(ns, { message: expect.stringContaining("CrashLoopBackOff") });
  expect(fewestReady(await release.states())).toBe(2);
});

test("the loss of the stable ReplicaSet is reported as an exception, and its pods are replaced", async ({ ns }) => {
  const release = await Release.start(ns, "Deployment", { steps: [2, "100%"] });
  await release.write("apply", { tag: "v2" });
  await pausedAt(ns, 1);
  const stable = (await ns.list(REPLICA_SETS)).find(({ spec }) => tagOf(spec.template) === "v1");
  await ns.kubectl(["delete", `replicaset/${stable.metadata.name}`]);
  await ns.event("StableRevisionLost", "none can go back");
  await podsAre(ns, { v2: 4 });
  expect(condition(await ns.get(ROLLOUTS, "web"), "HoldException")).toMatchObject({ status: "True" });
});

test("a DaemonSet's changed nodeSelector is warned of, and reported as an exception", async ({ ns }) => {
  const release = await Release.start(ns, "DaemonSet", { form: "client-side" });
  const manifest = release.manifest({ nodeSelector: { [ns.name]: "yes", "topology.kubernetes.io/zone": "zone-a" } });
  const { stderr } = await ns.tryKubectl(["apply", "-f", "-"], manifest);
  if (ns.server.minor >= 19) expect(stderr).toContain("no step can hold back");
  await ns.event("PlacementChanged", "other nodes");
  expect(condition(await ns.get(ROLLOUTS, "web"), "HoldException")).toMatchObject({
    status: "True",
    reason: "PlacementChanged",
  });
});

test("nodes that an Advanced DaemonSet's template leaves out have a pod until the last step is over", async ({
  ns,
}) => {
  const release = await Release.start(ns, "Advanced DaemonSet", { steps: [1, "100%"] });
  const [kept, dropped] = await ns.pods();
  const nodeSelector = { "kubernetes.io/hostname": kept.spec.nodeName };
  await release.write("apply", { tag: "v2", nodeSelector });
  await pausedAt(ns, 1);
  await ns.kubectl(["delete", `pod/${dropped.metadata.name}`]);
  await podsAre(ns, { v1: 3, v2: 1 });
  await approve(ns, 1);
  await podsAre(ns, { v2: 1 });
});

test("Kubernetes' own controllers meet a webhook only during a release, and it fails open", async ({ ns }) => {
  const release = await Release.start(ns, "StatefulSet");
  const entries = async () => {
    const { webhooks = [] } = await ns.client.get(MUTATING_WEBHOOKS, { name: "kruise-mutating-held-workloads" });
    return webhooks.filter((entry) => JSON.stringify(entry.namespaceSelector).includes(ns.name));
  };
  expect(await entries()).toEqual([]);
  await release.write("apply", { tag: "v2" });
  expect(await entries()).toMatchObject([{ failurePolicy: "Ignore" }]);
  await approve(ns, 1);
  await outcome(ns, release.resource);
  await eventually(async () => expect(await entries()).toEqual([]));
});
