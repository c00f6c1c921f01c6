/** Scripted stories in which the steps or the template are edited under a gate's hands. */
import { ROLLOUTS } from "#api/rollout/schema";
import { NODES, PODS } from "#kube/resource";
import { tagOf, WORKLOADS } from "../../support/kinds/release-workloads.ts";
import { WEB } from "../release/outsiders.ts";
import { isReady } from "../scenarios/pods.ts";
import { CHECKS, checksOf } from "./keepers.ts";

const stepsOf = (...sizes) => sizes.map((replicas) => ({ replicas }));

function editSteps(stage, ...sizes) {
  stage.story.steps = stepsOf(...sizes);
  return stage.others.edit(ROLLOUTS, { spec: { strategy: { canary: { steps: stage.story.steps } } } });
}

async function anEditOfTheStepsSkipsNoCheck(stage) {
  stage.providers.trouble = { calendar: { kinds: ["overload"] } };
  await stage.keepers.write({ checks: [{ name: "freeze", steps: [1], ...CHECKS.freeze }] });
  await stage.others.deploy("v2").then(stage.judged);
  await editSteps(stage, 1, 2, "100%");
  await stage.sleep(5);
  stage.expect([stage.status.currentStepIndex, stage.check("freeze").reason], [1, "ProviderError"]);
  stage.providers.trouble = {};
  await stage.succeeds();
}

async function aStepTakesEveryPodOnlyAfterItsVerdict(stage) {
  stage.providers.trouble = { prometheus: { kinds: ["overload"] } };
  await stage.keepers.write({ checks: checksOf("latency") });
  await stage.others.deploy("v2").then(stage.judged);
  await editSteps(stage, 2, "100%");
  await stage.until(() => stage.podsOf("v2").length === 2).then(stage.judged);
  await editSteps(stage, "100%", "100%");
  await stage.sleep(5);
  stage.expect([stage.podsOf("v2").length, /edit of step 1/.test(stage.status.message)], [2, true]);
  stage.providers.trouble = {};
  await stage.succeeds();
}

async function aStepThatTakesEveryPodKeepsItsComparison(stage) {
  await stage.keepers.write({ checks: checksOf("errors") });
  await stage.others.deploy("v2").then(stage.judged);
  await editSteps(stage, "100%", "100%");
  await stage.until(() => stage.podsOf("v1").length === 0);
  await stage.pausedAt(1);
}

async function aWaitingEditHoldsUpNoJumpBack(stage) {
  await stage.keepers.write({ mode: "Hold", checks: [{ name: "latency", steps: [2], ...CHECKS.latency }] });
  await stage.release("slow");
  await stage.others.approve();
  await stage.until(() => stage.run.phase === "Failed");
  stage.story.steps = stage.story.steps.with(1, { replicas: 2, traffic: "50%" });
  await stage.others.edit(ROLLOUTS, { spec: { strategy: { canary: { steps: stage.story.steps } } } });
  await stage.until(() => /edit of step 2/.test(stage.status.message));
  stage.expect(stage.weight, 20);
  await stage.jump(1);
  await stage.sleep(3);
  stage.expect([stage.weight, stage.status.currentStepIndex, stage.status.canaryStatus.nextStepIndex], [10, 1, 2]);
}

async function aCheckBeyondTheLastStepRunsInTheLast(stage) {
  await stage.keepers.write({ checks: [{ name: "freeze", steps: [3], ...CHECKS.freeze }] });
  await stage.release("frozen");
  await stage.others.approve();
  await stage.rollsBack("Refused", [0, 2]);
}

async function abortWithEveryPodNew(stage) {
  await stage.keepers.write({ duration: "5s" });
  await stage.release("v2", 2);
  await stage.keepers.abort();
  await stage.until(() => stage.rejection);
}

async function aFixLeavesNoRejectedPod(stage) {
  const { world } = stage;
  await abortWithEveryPodNew(stage);
  // The kubelet lags until the fix is stored, or a quick rollback would leave it too few pods to deal with.
  const { runPod } = world;
  world.runPod = ({ status }, { now }) => ({ status, wakeAt: now + 50 });
  await stage.others.deploy("v3");
  world.runPod = runPod;
  stage.expect(stage.podsOf("v2").length >= 2, true);
  await stage.until(() => stage.podsOf("v2").length === 0 && stage.status.currentStepState === "StepPaused");
  await stage.sleep(1);
  stage.expect(
    ["v1", "v2", "v3"].map((tag) => stage.podsOf(tag).length),
    [2, 0, 1],
  );
  await stage.succeeds();
}

async function leftoversGoBackInPlace(stage) {
  const pods = () => stage.store.list(PODS).map(({ metadata }) => metadata.uid);
  const before = pods();
  await aFixLeavesNoRejectedPod(stage);
  stage.expect(pods(), before);
}

async function onlyRejectedPodsGoBack(stage) {
  await abortWithEveryPodNew(stage);
  await stage.others.deploy("v3");
  await stage.until(() => stage.podsOf("v2").length === 0 && stage.status.currentStepState === "StepPaused");
  await stage.others.approve();
  await stage.pausedAt(2);
  await stage.others.deploy("v4");
  await stage.sleep(2);
  stage.expect(
    ["v1", "v3", "v4"].map((tag) => stage.podsOf(tag).length),
    [1, 3, 1],
  );
}

async function aFixGetsPastAStableVersionThatCannotStart(stage) {
  await abortWithEveryPodNew(stage);
  stage.versions.spread((pod) => tagOf(pod) === "v1" && "Error");
  await stage.others.deploy("v3");
  await stage.succeeds();
}

/** A replaced pod comes last in the cache, so that its order is not that of the ordinals. */
async function aFixGetsPastThemInAnyOrder(stage) {
  await stage.keepers.write({ duration: "5s" });
  await stage.release("v2", 2);
  await stage.world.as("accident").delete(PODS, stage.store.get(PODS, { ...WEB, name: "web-2" }));
  await stage.sleep(1);
  await stage.keepers.abort();
  await stage.until(() => stage.rejection);
  stage.versions.spread((pod) => tagOf(pod) === "v1" && "Error");
  await stage.sleep(1);
  await stage.others.deploy("v3");
  await stage.succeeds();
}

/** The nodes that the fix leaves out keep a daemon until its last step is over. */
async function aFixForFewerNodesEmptiesNone(stage) {
  const { store, world } = stage;
  const pool = { pool: "a" };
  const nodes = store.list(NODES);
  for (const { metadata } of nodes.slice(-2)) await world.user.patch(NODES, metadata, { metadata: { labels: pool } });
  await abortWithEveryPodNew(stage);
  stage.story.options.nodeSelector = pool;
  await stage.others.deploy("v3");
  await stage.pausedAt(1);
  const spared = () => store.list(PODS).filter(({ spec }) => spec.nodeName === nodes[0].metadata.name);
  await world.as("accident").delete(PODS, spared()[0]);
  await stage.sleep(1);
  stage.expect([store.list(PODS).filter(isReady).length, spared().map(tagOf)], [nodes.length, ["v1"]]);
}

const noEditRoutesEveryRequest = (tag, trouble) => async (stage) => {
  stage.providers.trouble = trouble;
  await stage.keepers.write({ mode: "Hold", checks: checksOf("latency") });
  await stage.others.deploy(tag).then(stage.judged);
  await stage.sleep(5);
  const steps = stage.story.steps.with(0, { ...stage.story.steps[0], traffic: trouble.prometheus ? "100%" : "50%" });
  await stage.others.edit(ROLLOUTS, { spec: { strategy: { canary: { steps } } } });
  await stage.sleep(1);
  stage.expect(stage.weight, 10);
};

async function aPromotionGivesItsChecksTheirOwnTimeout(stage) {
  stage.providers.trouble = { prometheus: { kinds: ["overload"] } };
  const checks = [...checksOf("latency"), { name: "freeze", steps: [2], ...CHECKS.freeze }];
  await stage.keepers.write({ onInconclusive: "Pass", timeout: "5m", checks });
  await stage.release("frozen");
  await stage.others.promote();
  await stage.rollsBack("Refused", [0, 1]);
}

async function aStepThatHasPassedGetsItsWholeTimeoutAgain(stage) {
  await stage.keepers.write({ onInconclusive: "Fail", duration: "5m", timeout: "5m", checks: checksOf("latency") });
  await stage.release("v2");
  stage.providers.trouble = { prometheus: { kinds: ["overload"] } };
  await stage.rollsBack("Inconclusive", [5, 6.5]);
}

const ROUTED = {
  ...{ style: "canary", router: "gateway", grace: 3 },
  steps: [
    { replicas: 1, traffic: "10%" },
    { replicas: 2, traffic: "100%" },
  ],
};
const ALL_AT_STEP_2 = { size: 3, steps: stepsOf(1, 3) };
const IN_PLACE = {
  type: "RollingUpdate",
  rollingUpdate: { podUpdatePolicy: "InPlaceOnly", inPlaceUpdateStrategy: { gracePeriodSeconds: 2 } },
};
const DAEMON_IN_PLACE = {
  updateStrategy: {
    type: "RollingUpdate",
    rollingUpdate: { rollingUpdateType: "InPlaceIfPossible", maxUnavailable: 1 },
  },
};
const addReadinessGate = ({ spec }) =>
  Object.assign(spec, { readinessGates: [{ conditionType: "InPlaceUpdateReady" }] });
const SURGE = { maxSurge: 1, maxUnavailable: 0 };

export const EDIT_CASES = [
  [anEditOfTheStepsSkipsNoCheck, { steps: stepsOf(2, 3, "100%") }],
  [aStepTakesEveryPodOnlyAfterItsVerdict],
  [aStepThatTakesEveryPodKeepsItsComparison],
  [aWaitingEditHoldsUpNoJumpBack, { ...ROUTED, steps: ROUTED.steps.toSpliced(1, 0, { replicas: 2, traffic: "20%" }) }],
  [
    aFixGetsPastThemInAnyOrder,
    { kind: "StatefulSet", steps: stepsOf(1, 4), pace: { podManagementPolicy: "Parallel" } },
  ],
  [aCheckBeyondTheLastStepRunsInTheLast],
  [noEditRoutesEveryRequest("slow", {}), ROUTED],
  [noEditRoutesEveryRequest("v2", { prometheus: { kinds: ["overload"] } }), ROUTED],
  [aPromotionGivesItsChecksTheirOwnTimeout],
  [aStepThatHasPassedGetsItsWholeTimeoutAgain],
  ...["Deployment", "CloneSet", "StatefulSet"].map((kind) => [
    onlyRejectedPodsGoBack,
    { kind, size: 5, steps: stepsOf(1, 4, "100%") },
  ]),
  ...["Deployment", "CloneSet", "Advanced StatefulSet"].map((kind) => [
    aFixGetsPastAStableVersionThatCannotStart,
    { kind, steps: stepsOf(1, 4) },
  ]),
  [aFixForFewerNodesEmptiesNone, { kind: "Advanced DaemonSet", size: 6, steps: stepsOf(1, 6) }],
  [aFixForFewerNodesEmptiesNone, { kind: "Advanced DaemonSet", size: 6, steps: stepsOf(1, 6), pace: SURGE }],
  [leftoversGoBackInPlace, { kind: "CloneSet", ...ALL_AT_STEP_2 }],
  [leftoversGoBackInPlace, { kind: "Advanced DaemonSet", ...ALL_AT_STEP_2, pace: { more: DAEMON_IN_PLACE } }],
  [
    leftoversGoBackInPlace,
    {
      kind: "Advanced StatefulSet",
      ...ALL_AT_STEP_2,
      amend: addReadinessGate,
      pace: { more: { updateStrategy: IN_PLACE } },
    },
  ],
  ...Object.keys(WORKLOADS).map((kind) => [aFixLeavesNoRejectedPod, { kind, ...ALL_AT_STEP_2 }]),
  ...["Deployment", "CloneSet", "Advanced DaemonSet"].map((kind) => [
    aFixLeavesNoRejectedPod,
    { kind, ...ALL_AT_STEP_2, pace: SURGE },
  ]),
];
