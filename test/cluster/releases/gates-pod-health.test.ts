/** The gate that needs no metrics, and the commands around a rollback. `rollout-rollback` has every kind and style. */
import { expect } from "vitest";
import { ROLLOUTS } from "#api/rollout/schema";
import { ROLLOUT_GATES } from "#api/rollout-gates/gate";
import { GATE_RUNS } from "#api/rollout-gates/run";
import { abort, override, retry } from "#features/rollout/commands";
import { rollouts } from "#features/rollout/feature";
import { undoRollout } from "#features/rollout/undo";
import { PODS, REPLICA_SETS } from "#kube/resource";
import { workUnderWay } from "#manager/uninstall/objects";
import { clusterTest, eventually, uids } from "../../support/cluster.ts";
import { rolledBack, runReaches } from "../../support/kinds/gates.ts";
import { accessTo, outliveRollout, playRollbacks, startRow } from "../../support/kinds/rollback-rows.ts";
import {
  approve,
  cli,
  markersOn,
  outcome,
  pausedAt,
  podsAre,
  rolloutReaches,
  steer,
} from "../../support/kinds/rollout.ts";

const test = clusterTest.concurrent;
const phases = async (ns) => (await ns.list(GATE_RUNS)).map(({ status }) => status?.phase).sort();
const phasesAre = (ns, expected) => eventually(async () => expect(await phases(ns)).toEqual(expected));

test("a Deployment under MinReadySeconds returns from bad versions", ({ ns }) => playRollbacks(ns, "Deployment"));

test("retry runs a revision again, override lets it through, and the next one is gated again", async ({ ns }) => {
  const release = await startRow(ns, "CloneSet");
  const annotate = (value) => ns.patch(ROLLOUTS, "web", { metadata: { annotations: { "trimtab.io/retry": value } } });
  await annotate("in Git");
  await release.write("apply", { tag: "missing" });
  await rolledBack(ns, "CannotStart");
  await retry(accessTo(ns), "web");
  await phasesAre(ns, ["Failed", "Failed"]);
  const { status } = await rolledBack(ns, "CannotStart");

  // A tool puts the old value back, and someone takes the annotation off the workload. Neither starts anything.
  await annotate("in Git");
  const removal = await ns.tryKubectl(["annotate", "cloneset/web", "trimtab.io/rolled-back-"]);
  if (ns.server.minor >= 19) expect(removal.stderr).toContain("trimtab rollout retry web");
  await ns.patch(ROLLOUTS, "web", { spec: { strategy: { canary: { steps: [{ replicas: 1 }] } } } });
  await rolloutReaches(ns, { canaryStatus: { holdID: status.canaryStatus.holdID, currentStepState: "Completed" } });

  await release.write("apply", { tag: "v2" });
  await pausedAt(ns, 1);
  await abort(accessTo(ns), "web");
  await rolledBack(ns, "Aborted");
  await ns.patch(ROLLOUT_GATES, "default", { spec: { checks: [{ name: "absent", http: {}, provider: "nowhere" }] } });
  await override(accessTo(ns), "web");
  await approve(ns, 1);
  expect(await outcome(ns, release.resource)).toBe(true);
  await podsAre(ns, { v2: 3 });
  await phasesAre(ns, ["Failed", "Failed", "Overridden", "Superseded"]);

  await release.write("apply", { tag: "v3" });
  await runReaches(ns, { phase: "Running", reason: "ProviderError", waitedSeconds: expect.any(Number) });
  await rolloutReaches(ns, {
    currentStepState: "StepMetricsAnalysis",
    message: expect.stringContaining("check absent"),
  });
});

test("neither a promotion nor a jump skips a check, not even that of a later step", async ({ ns }) => {
  const checks = [{ name: "absent", http: {}, provider: "nowhere", steps: [2] }];
  const release = await startRow(ns, "CloneSet", { checks, timeout: "2s" });
  await release.write("apply", { tag: "v2" });
  await pausedAt(ns, 1);
  await steer(ns, { promoteFull: true });
  await runReaches(ns, { phase: "Inconclusive", step: 1, throughStep: 2 });
  await rolloutReaches(ns, { currentStepIndex: 1, message: expect.stringContaining("check absent") });
  await podsAre(ns, { v1: 2, v2: 1 });
  await ns.client.delete(ROLLOUT_GATES, await ns.get(ROLLOUT_GATES, "default"));
  expect(await outcome(ns, release.resource)).toBe(true);
});

test("under Hold a failure stops the steps and moves no pod", async ({ ns }) => {
  const release = await startRow(ns, "CloneSet", { mode: "Hold" });
  await release.write("apply", { tag: "missing" });
  await runReaches(ns, { phase: "Failed", reason: "CannotStart" });
  const stalled = expect.arrayContaining([expect.objectContaining({ type: "Stalled", reason: "GateFailed" })]);
  await rolloutReaches(ns, { currentStepIndex: 1, conditions: stalled });
  expect(markersOn(await release.get())).not.toContain("trimtab.io/rolled-back");
  await abort(accessTo(ns), "web");
  await rolledBack(ns, "Aborted");
  await podsAre(ns, { v1: 3 });
});

test("a good update in place passes, although its pods have old restarts and an old OOM kill", async ({ ns }) => {
  const release = await startRow(ns, "CloneSet");
  const before = await ns.pods();
  const terminated = {
    reason: "OOMKilled",
    exitCode: 137,
    startedAt: "2020-01-01T00:00:00Z",
    finishedAt: "2020-01-02T00:00:00Z",
  };
  for (const { metadata, status } of before) {
    const containerStatuses = [{ ...status.containerStatuses[0], restartCount: 7, lastState: { terminated } }];
    await ns.patch(PODS, metadata.name, { status: { containerStatuses } }, { subresource: "status" });
  }
  await release.write("apply", { tag: "v2" });
  await approve(ns, 1);
  await approve(ns, 2);
  expect(await outcome(ns, release.resource)).toBe(true);
  const after = await podsAre(ns, { v2: 3 });
  expect([uids(after), after.map(({ status }) => status.containerStatuses[0].restartCount)]).toEqual([
    uids(before),
    [8, 8, 8],
  ]);
  await runReaches(ns, { phase: "Passed" });
  await ns.event("GatePassed");
});

test("a Rollout says so if its stable revision is deleted after the rollback", async ({ ns }) => {
  const release = await startRow(ns, "Deployment");
  const [stable] = await ns.list(REPLICA_SETS);
  await release.write("apply", { tag: "missing" });
  await rolledBack(ns, "CannotStart");
  await ns.client.delete(REPLICA_SETS, stable);
  await ns.event("NoStableRevision", "new pods get the rejected template");
  await rolloutReaches(ns, { message: expect.stringContaining("apply a template that works") });
  await release.write("apply", { tag: "v3" });
  await approve(ns, 1);
  await approve(ns, 2);
  await podsAre(ns, { v3: 3 });
});

test("uninstall, hand-back and repair name undo, which works with the Rollout gone", async ({ ns }) => {
  const release = await outliveRollout(ns, "Deployment");
  const hint = `\`trimtab rollout undo web -n ${ns.name}\``;
  expect(await workUnderWay(ns.client, [rollouts])).toContainEqual(
    expect.stringMatching(/^Deployment .* was rolled back/),
  );
  expect(await cli(ns, "repair", "web")).toMatchObject({ code: 1, stderr: expect.stringContaining(hint) });
  const stable = uids(await ns.pods());
  await undoRollout(accessTo(ns), "web", {});
  await eventually(async () => expect((await release.get()).spec).toEqual(release.spec));
  expect(uids(await podsAre(ns, { v1: 3 }))).toEqual(stable);
});

test("with its Rollout disabled the workload stays held, until the annotation is removed", async ({ ns }) => {
  const release = await startRow(ns, "CloneSet");
  await release.write("apply", { tag: "v2" });
  await pausedAt(ns, 1);
  await abort(accessTo(ns), "web");
  await ns.patch(ROLLOUTS, "web", { spec: { disabled: true } });
  await rolloutReaches(ns, { phase: "Disabled", message: expect.stringContaining("stays held") });
  await release.write("replace");
  await podsAre(ns, { v1: 3 });
  await ns.kubectl(["annotate", "cloneset/web", "trimtab.io/rolled-back-"]);
  await podsAre(ns, { v2: 3 });
  expect(markersOn(await release.get())).toEqual([]);
});
