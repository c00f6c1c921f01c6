/** Routed releases in which one particular thing happens, each with its right outcome. The seed picks the case. */

import { ROLLOUTS } from "#api/rollout/schema";
import { HTTP_ROUTES } from "#features/rollout/traffic/objects";
import { undoRollout } from "#features/rollout/undo";
import { PODS, SERVICES } from "#kube/resource";
import { WORKLOADS } from "../../support/kinds/release-workloads.ts";
import { setUp } from "../release/play.ts";
import { Stage } from "../release/stage.ts";
import { isReady } from "./pods.ts";

const STEPS = {
  partition: [{ replicas: 1, traffic: "20%" }, { replicas: "90%" }, { replicas: "100%" }],
  canary: [
    { replicas: 1, traffic: "20%" },
    { replicas: 2, traffic: "50%" },
  ],
  blueGreen: ["0%", "50%", "100%"].map((traffic) => ({ replicas: "100%", traffic })),
};

async function jumpBackFromSickPods(stage, third) {
  await stage.release("v2", 3);
  stage.crash(stage.podsOf("v2").slice(1));
  if (third) await stage.others.deploy("v3").then(() => stage.until(() => /two versions/.test(stage.status.message)));
  await stage.until(() => stage.podsOf("v2").filter(isReady).length === 1);
  await stage.jump(1);
  await stage.until(() => stage.weight === 0);
}

async function thirdTemplateInCleanup(stage) {
  await stage.release("v2");
  await stage.others.promote();
  await stage.until(() => stage.podsOf("v1").length <= 2);
  const { length } = stage.podsOf("v1");
  await stage.release("v3");
  stage.expect([stage.serving, stage.podsOf("v1").length <= length], [["v2"], true]);
}

async function undoToAnotherRevision(stage) {
  await stage.release("v2");
  await stage.others.promote().then(stage.ends);
  await stage.release("v3");
  stage.world.onChange(undefined, () => stage.expect(stage.serving.includes("v3"), false));
  // Going back with no steps is the user's own word, so exposure is not judged.
  stage.story.abandoned = true;
  await stage.others.command(undoRollout, { now: true, toRevision: 1 });
  await stage.until(() => stage.status.phase === "Healthy" && stage.podsOf("v1").length === stage.story.size);
}

/** Just after the last approval the routes still change, and both versions run. */
async function thirdTemplateBeforeTheOldPodsGo(stage, back) {
  await stage.release("v2", 3);
  await stage.others.approve();
  await stage.until(() => stage.status.traffic.stableRevision === undefined);
  await stage.others.deploy("v3");
  await stage.until(() => /two versions/.test(stage.status.message));
  await stage.world.clock.sleep(60_000);
  stage.expect([stage.weight, stage.podsOf("v2").length, stage.podsOf("v3").length], [100, 10, 0]);
  await stage.others.deploy(back).then(stage.ends);
  stage.expect(stage.serving, [back]);
}

async function jumpBackUnderAThirdTemplate(stage) {
  await stage.release("v2", 3);
  await stage.others.deploy("v3");
  await stage.until(() => /two versions/.test(stage.status.message));
  await stage.jump(2);
  await stage.until(() => stage.weight === undefined && stage.serving.length === 2);
  await stage.jump(1);
  await stage.until(() => stage.weight === 0);
  stage.expect(stage.serving, ["v1"]);
}

/** One commit has the stable template and the plain routes, and no grace period comes between them and the pods. */
async function rollbackWithTheRoutes(stage, network) {
  await stage.release("v2", 2);
  await stage.others.deploy("v1");
  // So that the manager learns of both at once.
  await Promise.all([stage.world.outage(1000), network.reapply()]);
  stage.world.onChange(HTTP_ROUTES, () => stage.expect(stage.weight, undefined));
  await stage.ends();
}

/** The second template has both pods, and the three that are added are stable. A step of three could take just those. */
async function thirdTemplateAndAScaleOut(stage) {
  await stage.release("v2", 3);
  await stage.others.deploy("v3");
  await stage.others.scale(5);
  await stage.until(() => stage.podsOf("v3").length > 0);
  await stage.pausedAt(1);
  await stage.others.approve().then(() => stage.pausedAt(2));
  stage.expect([stage.podsOf("v3").length, stage.weight], [3, 50]);
}

/** The stable pods get the label that the set's priority prefers. */
async function thirdTemplateUnderAPriority(stage) {
  await stage.release("v2", 2);
  await stage.release("v3");
  for (const { metadata } of stage.podsOf("v1"))
    await stage.world.user.patch(PODS, metadata, { metadata: { labels: { first: "yes" } } });
  for (const step of [2, 3]) await stage.others.approve().then(() => stage.pausedAt(step));
  stage.expect([stage.podsOf("v3").length, stage.serving], [4, ["v1"]]);
}

/** One commit takes back the template and the size. With no routes to restore, Kubernetes rolls back by itself. */
async function undoWithAnotherSize(stage, size) {
  await stage.release("v2", 2);
  stage.story.size = size;
  await stage.others.deploy("v1").then(stage.ends);
  stage.expect([stage.podsOf("v1").length, stage.podsOf("v2").length], [size, 0]);
}

const FIRST = { weightPriority: [{ weight: 50, matchSelector: { matchLabels: { first: "yes" } } }] };
const UNORDERED = { maxUnavailable: 1, unorderedUpdate: { priorityStrategy: FIRST } };
const BY_PRIORITY = { more: { updateStrategy: { type: "RollingUpdate", rollingUpdate: UNORDERED } } };
const RECREATE = { maxUnavailable: "100%", more: { strategy: { type: "Recreate" } } };
const UNROUTED = ["25%", "50%", "100%"].map((replicas) => ({ replicas }));
const TWO_SPLITS = [
  { replicas: "25%", traffic: "20%" },
  { replicas: "50%", traffic: "50%" },
  { replicas: 4, traffic: "60%" },
  { replicas: "100%" },
];

const CASES = [
  ...["v1", "v2"].map((back) => ["blueGreen", (stage) => thirdTemplateBeforeTheOldPodsGo(stage, back)]),
  ...["blueGreen", "canary"].map((style) => [style, rollbackWithTheRoutes, STEPS[style], 0]),
  ["blueGreen", jumpBackUnderAThirdTemplate, STEPS.blueGreen.with(1, { replicas: "100%" })],
  ["blueGreen", (stage) => jumpBackFromSickPods(stage, false)],
  ["blueGreen", (stage) => jumpBackFromSickPods(stage, true)],
  ...["canary", "blueGreen", "partition"].flatMap((style) => [
    [style, thirdTemplateInCleanup],
    [style, undoToAnotherRevision],
  ]),
  [
    "partition",
    async function oneStablePodIsNotPinned(stage) {
      await stage.release("v2", 2);
      await stage.jump(1).then(() => stage.pausedAt(1));
      stage.expect([stage.serving, /too few pods are stable/.test(stage.status.message)], [["v1", "v2"], true]);
    },
  ],
  [
    "canary",
    async function rollbackWithoutTheService(stage) {
      await stage.release("v2");
      await stage.remove(SERVICES);
      await stage.others.deploy("v1").then(stage.ends);
    },
  ],
  [
    "canary",
    async function successWithoutTheRoute(stage) {
      await stage.release("v2");
      await stage.remove(HTTP_ROUTES);
      await stage.others.promote().then(stage.ends);
    },
  ],
  [
    "canary",
    async function anEditStartsThePauseOver(stage) {
      await stage.release("v2");
      const steps = STEPS.canary.with(0, { replicas: 1, traffic: "40%" });
      await stage.others.edit(ROLLOUTS, { spec: { strategy: { canary: { steps } } } });
      await stage.until(() => stage.status.currentStepState === "StepTrafficRouting");
      await stage.pausedAt(1);
      stage.expect(stage.weight, 40);
    },
  ],
  [
    "partition",
    async function aServiceForOtherPodsReleasesNone(stage) {
      await stage.others.edit(SERVICES, { spec: { selector: { app: "other" } } });
      await stage.others.deploy("v2");
      await stage.until(() => /selects none of the workload's pods/.test(stage.status.message));
      await stage.world.clock.sleep(60_000);
      stage.expect(stage.podsOf("v2").length, 0);
    },
  ],
  ...Object.keys(WORKLOADS).map((kind) => ["partition", thirdTemplateAndAScaleOut, TWO_SPLITS, 3, { kind, size: 2 }]),
  ["partition", thirdTemplateUnderAPriority, TWO_SPLITS, 3, { kind: "Advanced StatefulSet", size: 5, ...BY_PRIORITY }],
  ...[6, 12].map((size) => [undefined, (stage) => undoWithAnotherSize(stage, size), UNROUTED, 3, RECREATE]),
];

export const trafficCasesScenario = {
  name: "traffic-cases",
  seeds: CASES.length,
  kinds: ["CloneSet", "StatefulSet", "DaemonSet", "Rollout"],
  async play(world) {
    const [style, play, steps = STEPS[style], grace = 3, { kind = "Deployment", size = 10, ...own } = {}] =
      CASES[(world.seed - 1) % CASES.length];
    const options = { maxSurge: 1, maxUnavailable: 0, podManagementPolicy: "Parallel", more: {}, ...own };
    const { resource, daemon } = WORKLOADS[kind];
    const workload = { kind, resource, daemon, options, size, tag: "v1" };
    const routing = { style, steps, router: style && "gateway", grace };
    const story = { ...workload, ...routing, crashed: new Map(), minReady: false, replicas: 1 };
    const { others, network } = await setUp(world, story);
    await play(new Stage(world, story, others), network);
  },
};
