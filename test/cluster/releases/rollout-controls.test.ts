/** Health, and the commands that steer a release. */

import { readFile, writeFile } from "node:fs/promises";
import { expect } from "vitest";
import { parse } from "yaml";
import { ROLLOUTS } from "#api/rollout/schema";
import { PODS } from "#kube/resource";
import { condition, eventually, isReady } from "../../support/cluster.ts";
import { casesOf, countOf, Release } from "../../support/kinds/release.ts";
import { tagOf } from "../../support/kinds/release-workloads.ts";
import {
  approve,
  cli,
  outcome,
  pausedAt,
  podsAre,
  releaseTest,
  rollout,
  rolloutReaches,
  steer,
} from "../../support/kinds/rollout.ts";
import { succeeds, trimtab } from "../../support/run.ts";

const test = releaseTest().concurrent;
const ID = "rollouts.kruise.io/rollout-id";
const report = async (ns, ...flags) => JSON.parse((await cli(ns, "status", "web", "-o=json", ...flags)).stdout);
const runImage = (ns, { metadata }, image) =>
  ns.patch(PODS, metadata.name, [{ op: "replace", path: "/spec/containers/0/image", value: image }], { type: "json" });

test.for([
  ["its timer", { replicas: "25%", pause: { duration: 12 } }, () => undefined],
  ["an approval", "25%", (ns) => succeeds(cli(ns, "approve", "web"))],
  ["a jump", "25%", (ns) => steer(ns, { nextStepIndex: 3 })],
  ["a full promotion", "25%", (ns) => succeeds(cli(ns, "promote", "web", "--full"))],
])(
  "a step whose pod crashes is not left by %s, which is kept until the pod recovers",
  async ([how, step, leave], { ns }) => {
    const release = await Release.start(ns, "Deployment", {
      steps: [step, { replicas: "50%", pause: { duration: 0 } }, "100%"],
    });
    await release.write("apply", { tag: "v2" });
    await pausedAt(ns, 1);
    const canary = (await ns.pods()).find((pod) => tagOf(pod) === "v2");
    await runImage(ns, canary, "web:broken");
    await rolloutReaches(ns, { message: expect.stringContaining(`pod ${canary.metadata.name} is CrashLoopBackOff`) });
    await leave(ns);
    const state = /timer|approval/.test(how) ? "StepReady" : "StepPaused";
    // The controller has answered the request once it no longer asks for an approval.
    await rolloutReaches(ns, {
      currentStepIndex: 1,
      currentStepState: state,
      message: expect.not.stringContaining("rollout approve"),
    });
    const why = await trimtab(["why", "rollout/web", `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name]);
    expect(why.stdout).toContain(`kubectl logs --previous ${canary.metadata.name} -n ${ns.name}`);
    const { release: planned } = await release.plan({ replicas: 3 });
    expect(planned).toMatchObject({ at: 1, unhealthy: expect.stringContaining(canary.metadata.name) });
    expect(await release.most("v2")).toBe(1);
    await runImage(ns, canary, "web:v2");
    expect(await outcome(ns)).toBe(true);
  },
);

test.for(casesOf(["Deployment", "CloneSet", "StatefulSet"]))(
  "after a last step below 100%, a %s succeeds only with every pod available",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { steps: ["25%"] });
    const { release: native, waves } = await release.plan({ tag: "v2" });
    const updated = native
      ? native.steps[0].pods + native.rest
      : waves.flat().filter(({ action }) => action === "create").length;
    expect([await release.plannedStep({ tag: "v2" }), updated]).toEqual([1, 4]);
    const manifest = release.manifest({ tag: "v2" });
    manifest.spec.template.spec.containers[0].readinessProbe = { tcpSocket: { port: 80 }, initialDelaySeconds: 3 };
    await ns.patch(release.resource, "web", manifest);
    await approve(ns, 1);
    await eventually(async () => expect(condition(await ns.get(ROLLOUTS, "web"), "Succeeded")?.status).toBe("True"));
    expect((await ns.pods()).map((pod) => [tagOf(pod), isReady(pod)])).toEqual(Array(4).fill(["v2", true]));
  },
);

test.for(casesOf(["Deployment", "StatefulSet", "Advanced StatefulSet"]))(
  "undo replaces a %s's crashing pod, and a second undo changes nothing",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind);
    await release.write("apply", { tag: "broken" });
    await rolloutReaches(ns, { message: expect.stringContaining(`trimtab rollout undo web -n ${ns.name}`) });
    await eventually(async () => expect(countOf(await ns.pods(), "broken")).toBe(1));
    await release.expectPlannedRollback();
    expect(await succeeds(cli(ns, "undo", "web"))).toContain("going back");
    expect(await succeeds(cli(ns, "undo", "web"))).toContain("Already on the stable template");
    expect(await outcome(ns, release.resource)).toBe(false);
    expect(countOf(await ns.pods(), "broken")).toBe(0);
    expect(await succeeds(cli(ns, "undo", "web"))).toContain("Already on the stable template");
    expect([tagOf((await release.get()).spec.template), (await cli(ns, "status", "web")).code]).toEqual(["v1", 1]);
    expect([(await release.plan({ tag: "v1" })).change, await release.plannedStep()]).toEqual(["none", 1]);
  },
);

test("after an undo under a rollout-id, the rejected manifest starts at step 1", async ({ ns }) => {
  const release = await Release.start(ns, "Deployment", { annotations: { [ID]: "1" } });
  await release.write("apply", { tag: "v2", annotations: { [ID]: "2" } });
  await pausedAt(ns, 1);
  await succeeds(cli(ns, "undo", "web"));
  await outcome(ns);
  await podsAre(ns, { v1: 4 });
  expect(await release.plannedStep()).toBe(1);
  await release.write("apply");
  await pausedAt(ns, 1);
  expect(await release.most("v2")).toBe(1);
  await approve(ns, 1);
  await outcome(ns);
  // A new template under the id of a release that succeeded is the owner's own word.
  await release.write("apply", { tag: "v3" });
  expect(await report(ns)).toMatchObject({ outcome: "unstaged", replicas: { updated: 4 } });
  await release.write("apply", { tag: "v2" });
  expect(await report(ns)).toMatchObject({ outcome: "unstaged", replicas: { updated: 4 } });
});

test.for(casesOf(["Deployment", "CloneSet", "StatefulSet"]))(
  "a %s is promoted, has a history, and goes back with steps or at once",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { replicas: 2, steps: [1, "100%"] });
    for (const tag of ["v2", "v3"]) {
      await release.write("apply", { tag });
      await pausedAt(ns, 1);
      expect(await cli(ns, "promote", "web")).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`promote web -n ${ns.name} --full`),
      });
      await succeeds(cli(ns, "promote", "web", "--full"));
      expect(await outcome(ns, release.resource)).toBe(true);
    }
    expect(await succeeds(cli(ns, "history", "web"))).toMatch(/^1 .*web:v1\s*\n2 .*web:v2\s*\n3 .*current.*web:v3/m);
    expect((await cli(ns, "undo", "web", "--to-revision=9")).stderr).toContain("has no revision 9");
    expect(await succeeds(cli(ns, "undo", "web", "--to-revision=1"))).toContain("as a new release");
    await pausedAt(ns, 1);
    await succeeds(cli(ns, "undo", "web", "--to-revision=2", "--now"));
    expect(await outcome(ns, release.resource)).toBe(false);
    await podsAre(ns, { v2: 2 });
    expect(await succeeds(cli(ns, "undo", "web", "--now"))).toContain("Already on the stable template");
  },
);

test.for(casesOf(["StatefulSet", "Advanced StatefulSet"]))(
  "an ordered %s whose pods all crash after a release is undone, in steps and then at once",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { steps: [1] });
    await release.write("apply", { tag: "v2" });
    await approve(ns, 1);
    await outcome(ns, release.resource);
    for (const pod of await ns.pods()) await runImage(ns, pod, "web:broken");
    await eventually(async () => expect((await ns.pods()).filter(isReady)).toEqual([]));
    await succeeds(cli(ns, "undo", "web"));
    await pausedAt(ns, 1);
    expect(await succeeds(cli(ns, "undo", "web"))).toContain("Already going to revision");
    await succeeds(cli(ns, "undo", "web", "--now"));
    await podsAre(ns, { v1: 4 });
  },
);

test.for(casesOf(["Deployment", "StatefulSet", "DaemonSet", "CloneSet"]))(
  "when a %s's new pods are refused, status and why say so",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { replicas: 3, nodeSelector: undefined });
    await ns.patch(release.resource, "web", { spec: { template: { spec: { serviceAccountName: "absent" } } } });
    await rolloutReaches(ns, { message: expect.stringMatching(/absent.*not found.*trimtab rollout undo/) });
    for (const about of ["rollout/web", `${kind}/web`]) {
      const { stdout } = await trimtab(["why", about, `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name]);
      expect([stdout, /lower the partition|delete the old pods/.test(stdout)]).toEqual([
        expect.stringContaining("absent"),
        false,
      ]);
    }
    if (release.daemon) await ns.event("TemplateRefused", "gets none");
    await succeeds(cli(ns, "undo", "web"));
    expect(await outcome(ns, release.resource)).toBe(false);
  },
);

test.for(casesOf(["Deployment", "CloneSet"]))(
  "undo of a %s skips a version that was fixed forward, and a revision that fails does not become stable",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind, { replicas: 2, steps: [1, "100%"], maxUnavailable: 0 });
    await release.write("apply", { tag: "broken" });
    await rolloutReaches(ns, { message: expect.stringContaining("CrashLoopBackOff") });
    await release.write("apply", { tag: "v3" });
    await approve(ns, 1);
    expect(await outcome(ns, release.resource)).toBe(true);
    expect(await succeeds(cli(ns, "undo", "web", "--now"))).toContain("revision 1,");
    await podsAre(ns, { v1: 2 });
    expect(await outcome(ns, release.resource)).toBe(false);

    await succeeds(cli(ns, "undo", "web", "--to-revision=2", "--now"));
    await rolloutReaches(ns, { message: expect.stringMatching(/CrashLoopBackOff.*trimtab rollout history/) });
    expect(await succeeds(cli(ns, "history", "web"))).toMatch(/stable.*web:v1/);
    expect(await succeeds(cli(ns, "undo", "web"))).toContain("pass --to-revision");
    if (kind === "Deployment") await ns.kubectl(["delete", "deployment/web", "--cascade=orphan"]);
    await release.write("force", { tag: "v4" });
    await pausedAt(ns, 1);
    await release.scale(4);
    await release.rests("v4", 1);
    expect(new Set((await ns.pods()).map(tagOf))).toEqual(new Set(["v1", "v4"]));
  },
);

test.for([
  ["a timer", { replicas: "25%", pause: { duration: 0 } }, "runs only while there are some"],
  ["a promotion", "25%", "were unready"],
])("a scale to 0 does not let %s take a crashing release on", async ([how, step, message], { ns }) => {
  const release = await Release.start(ns, "Deployment", { steps: [step, "100%"] });
  await release.write("apply", { tag: "broken" });
  await rolloutReaches(ns, { message: expect.stringContaining("CrashLoopBackOff") });
  if (how === "a promotion") await succeeds(cli(ns, "promote", "web", "--full"));
  await release.scale(0);
  await rolloutReaches(ns, { currentStepIndex: 1, message: expect.stringContaining(message) });
  await podsAre(ns, {});
  await release.scale(4);
  await rolloutReaches(ns, { currentStepIndex: 1, message: expect.stringContaining("CrashLoopBackOff") });
  await eventually(async () => expect(countOf(await ns.pods(), "v1")).toBeGreaterThanOrEqual(3));
  expect(await release.most("broken")).toBe(1);
});

test.for(casesOf(["StatefulSet", "Advanced StatefulSet"]))(
  "a fix reaches an ordered %s whose first pod never started",
  async (kind, { ns }) => {
    const release = new Release(ns, kind, { tag: "broken" });
    await release.write("apply");
    await ns.create(ROLLOUTS, rollout(["25%", "50%", "100%"], release.resource));
    await rolloutReaches(ns, { phase: "Healthy" });
    await podsAre(ns, { broken: 1 });
    await release.write("apply", { tag: "v2" });
    for (const step of [1, 2]) {
      await pausedAt(ns, step);
      await podsAre(ns, { v2: step, broken: 1 });
      await approve(ns, step);
    }
    expect(await outcome(ns, release.resource)).toBe(true);
  },
);

test.for(casesOf(["Deployment", "CloneSet"]))(
  "plan sees what an edit of the Rollout does to a %s",
  async (kind, { ns }) => {
    const release = await Release.start(ns, kind);
    const planOf = async (steps, more, workload) => {
      const { spec, ...rest } = rollout(steps, release.resource);
      const manifest = {
        apiVersion: "rollouts.kruise.io/v1beta1",
        kind: "Rollout",
        ...rest,
        spec: { ...spec, ...more },
      };
      const flags = ["--fail-on=recreate", `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name];
      return trimtab(["plan", "-f", "-", ...flags], {
        input: [workload, manifest]
          .filter(Boolean)
          .map((each) => JSON.stringify(each))
          .join("\n---\n"),
      });
    };
    expect(await planOf(["75%", "100%"])).toMatchObject({ code: 0, stdout: expect.stringContaining("no pod is") });
    await release.write("apply", { tag: "v2" });
    await pausedAt(ns, 1);
    await release.rests("v2", 1);
    expect([await planOf(["75%", "100%"]), await planOf(["25%", "100%"], { disabled: true })]).toMatchObject([
      { code: 2, stdout: expect.stringMatching(/up to 3 new pods|Held before wave \d: step 1/) },
      { code: 2, stdout: expect.stringMatching(/with no steps: [34] pods|3 pods recreated/) },
    ]);
    const both = await planOf(["75%", "100%"], {}, release.manifest({ replicas: 5 }));
    expect([both.code, both.stdout]).toEqual([2, expect.not.stringContaining("Does not finish")]);
  },
);

test("the workload-type label goes when the Rollout names another workload", async ({ ns }) => {
  const release = await Release.start(ns, "Deployment", { replicas: 1 });
  await ns.patch(ROLLOUTS, "web", { spec: { workloadRef: { name: "other" } } });
  await eventually(async () => expect((await release.get()).metadata.labels).toBeUndefined());
});

test("status is about the latest change, and approve refuses a step or revision that has moved on", async ({ ns }) => {
  const release = await Release.start(ns, "Deployment");
  await release.write("apply", { tag: "v2" });
  const second = await report(ns, "--until-approval");
  expect(second).toMatchObject({
    outcome: "awaiting approval",
    step: 1,
    steps: 2,
    replicas: { desired: 4, updated: 1 },
  });
  expect(second.message).toContain(`trimtab rollout approve web -n ${ns.name}`);
  await release.write("apply", { tag: "v3" });
  const third = await report(ns, "--until-approval");
  expect([third.revision === second.revision, await release.most("v3")]).toEqual([false, 1]);
  for (const flags of [["--step=2"], ["--step=1", `--revision=${second.revision}`]])
    expect(await cli(ns, "approve", "web", ...flags)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nothing was approved"),
    });
  const metrics = await (await fetch(`http://127.0.0.1:${(await ns.layout.ports()).metrics}/metrics`)).text();
  const labels = `namespace="${ns.name}",name="web"`;
  expect(metrics).toContain(`trimtab_rollout_state{${labels},state="StepPaused"} 1`);
  expect(metrics).toContain(`trimtab_replicas_updated{api_version="apps/v1",kind="Deployment",${labels}} 1`);
  await succeeds(cli(ns, "approve", "web", "--step=1", `--revision=${third.revision}`));
  expect(await report(ns)).toMatchObject({ outcome: "succeeded", revision: third.revision });
  await release.write("apply", { tag: "v4" });
  // On a busy machine the first step may be over before the command has started.
  const fourth = await report(ns, "--no-watch");
  expect(["running", "awaiting approval"]).toContain(fourth.outcome);
  expect(fourth.revision).not.toBe(third.revision);
});

test.for([
  ["admin", "may", 0],
  ["edit", "may", 0],
  ["view", "may not", 1],
])("a user with a namespace's role %s %s plan and approve", async ([role, , code], { ns }) => {
  const release = await Release.start(ns, "Deployment", { replicas: 2, steps: [1, "100%"] });
  await ns.kubectl(["create", "rolebinding", role, `--clusterrole=${role}`, "--user=someone"]);
  await eventually(() => ns.kubectl(["get", "rollouts.rollouts.kruise.io", "--as=someone"]));
  const config = parse(await readFile(ns.layout.kubeconfig, "utf8"));
  config.users[0].user.as = "someone";
  const kubeconfig = ns.layout.state(`${ns.name}.kubeconfig`);
  await writeFile(kubeconfig, JSON.stringify(config));
  const asUser = (args, options) => trimtab([...args, `--kubeconfig=${kubeconfig}`, "-n", ns.name], options);

  const planned = await asUser(["plan", "-f", "-"], { input: JSON.stringify(release.manifest({ tag: "v2" })) });
  expect([planned.code, planned.stdout.includes("up to 1 new pod, then it waits")]).toEqual([code, code === 0]);
  await release.write("apply", { tag: "v2" });
  await pausedAt(ns, 1);
  const approved = await asUser(["rollout", "approve", "web"]);
  expect([approved.code, /forbidden/.test(approved.stderr)]).toEqual([code, code === 1]);
  if (code === 0) expect(await outcome(ns)).toBe(true);
});
