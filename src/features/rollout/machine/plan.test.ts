import { expect, test } from "vitest";
import { BATCH_RELEASES } from "#api/rollout/batch-release";
import { findCondition } from "#kube/conditions";
import { sortedJson } from "#kube/json";
import { mergePatch } from "#kube/patch";
import { controllerReference } from "#kube/resource";
import { LONG_AGO, meta } from "../../../../test/support/unit/plans.ts";
import { ReleaseFixture } from "../../../../test/support/unit/release-plans.ts";
import { planBatchRelease } from "../batch/plan.ts";
import { planCleanup } from "./cleanup.ts";
import { planRollout } from "./plan.ts";
import { rolloutHash } from "./snapshot.ts";

const TYPE = "rollouts.kruise.io/workload-type";

/** A CloneSet at step 1 of 50% and 100%, with a BatchRelease that says the step's pods are ready. */
function atStep(tags, progress, { reason = "InRolling", canary, hold } = {}) {
  const fixture = new ReleaseFixture("CloneSet", tags, {
    hold: { size: "50%", step: 1, ...hold },
    steps: ["50%", "100%"],
  });
  const edited = mergePatch(fixture.rollout, { spec: { strategy: { canary: canary ?? {} } } });
  const canaryStatus = {
    ...{ currentStepIndex: 1, nextStepIndex: 2, canaryRevision: "v2", stableRevision: "v1", lastUpdateTime: LONG_AGO },
    ...{ holdID: fixture.hold.id, rolloutHash: rolloutHash(edited), ...progress },
  };
  fixture.rollout = mergePatch(edited, {
    metadata: {
      finalizers: ["rollouts.kruise.io/rollout"],
      annotations: {
        "rollouts.kruise.io/hash": rolloutHash(edited),
        "trimtab.io/workload": sortedJson(edited.spec.workloadRef),
      },
    },
    status: { phase: "Progressing", canaryStatus, conditions: [{ type: "Progressing", status: "True", reason }] },
  });
  const waiting = mergePatch(fixture.rollout, {
    status: {
      canaryStatus: {
        currentStepState: "StepUpgrade",
        nextStepIndex: 2,
        promoteFull: null,
        rolloutHash: rolloutHash(edited),
      },
    },
  });
  const created = planRollout(waiting, fixture.context()).actions?.[0]?.writes[0].object;
  const status = {
    phase: "Progressing",
    observedGeneration: 1,
    canaryStatus: { currentBatch: 0, batchState: "Ready" },
  };
  fixture.release = created && {
    ...created,
    metadata: { ...meta("web", { uid: "uid-batches" }), ...created.metadata },
    status,
  };
  return fixture;
}

const contextOf = (fixture) => fixture.context([[BATCH_RELEASES, fixture.release ? [fixture.release] : []]]);
const planOf = (fixture) => planRollout(fixture.rollout, contextOf(fixture));
const whereIs = ({ status }) => `${findCondition(status.conditions, "Progressing").reason} ${status.currentStepIndex}`;

test.for([
  [{ currentStepState: "StepReady" }, "InRolling 2"],
  [{ currentStepState: "StepPaused", nextStepIndex: 2, promoteFull: true }, "Finalising 2"],
])("%j leaves a healthy step, and waits in one whose pod is down, within failureThreshold", ([progress, next]) => {
  const unhealthy = planOf(atStep(["v1", "v1", "v2", "v2!"], progress));
  expect([whereIs(unhealthy), unhealthy.status.canaryStatus]).toMatchObject(["InRolling 1", progress]);
  expect(unhealthy.status.message).toMatch(/pod web-3 is NotReady.*trimtab rollout undo web -n shop/);
  expect(whereIs(planOf(atStep(["v1", "v1", "v2", "v2"], progress)))).toBe(next);
  expect(whereIs(planOf(atStep(["v1", "v1", "v2", "v2!"], progress, { canary: { failureThreshold: 1 } })))).toBe(next);
});

test.for([
  [{ currentStepState: "StepReady" }, {}, "InRolling 2"],
  [{ currentStepState: "StepReady", unhealthy: true }, {}, "InRolling 1"],
  [{ currentStepState: "StepPaused", promoteFull: true }, {}, "Finalising 2"],
  [{ currentStepState: "StepPaused", promoteFull: true, unhealthy: true }, {}, "InRolling 1"],
  [{ currentStepState: "StepReady" }, { duration: 5 }, "InRolling 1"],
])("at 0 replicas, %j with the pause %j leads to %s", ([progress, pause, next]) => {
  const canary = { steps: [{ replicas: "50%", pause }, { replicas: "100%" }] };
  const fixture = atStep(["v1", "v2"], progress, { canary });
  Object.assign(fixture, { tags: [], workload: mergePatch(fixture.workload, { spec: { replicas: 0 } }) });
  expect(whereIs(planOf(fixture))).toBe(next);
});

test.for([
  ["arrives at its pause", { currentStepState: "StepMetricsAnalysis" }],
  ["takes in an edit of the steps", { currentStepState: "StepPaused", rolloutHash: "earlier" }],
  ["drops a jump to no step", { currentStepState: "StepPaused", nextStepIndex: 9 }],
])("the status in which a release %s already rests, and names the way on", ([, progress]) => {
  const { status } = planOf(atStep(["v1", "v1", "v2", "v2"], progress));
  expect(status).toMatchObject({
    currentStepState: "StepPaused",
    message: expect.stringContaining("trimtab rollout approve web -n shop"),
  });
  expect(findCondition(status.conditions, "Ready")).toMatchObject({ status: "True", reason: "AwaitingApproval" });
});

test.for([
  { service: "..", ingress: { name: "" } },
  { service: "web", gateway: { httpRouteName: "." } },
  { service: "web", customNetworkRefs: [{ apiVersion: "", kind: "Split", name: "web" }] },
])("a routing that has begun, and is then stored unchecked as %j, is reported with its field", (routing) => {
  const fixture = atStep(["v1", "v1", "v2", "v2"], { currentStepState: "StepPaused" });
  fixture.rollout = mergePatch(fixture.rollout, {
    spec: { strategy: { canary: { trafficRoutings: [routing] } } },
    status: { rollingStyle: "Partition", traffic: { wanted: { weight: 20 } } },
  });
  fixture.rollout.metadata.annotations["rollouts.kruise.io/hash"] = rolloutHash(fixture.rollout);
  expect(planOf(fixture).status.message).toContain("spec.strategy.canary.trafficRoutings[0].");
});

test("a promotion stays kept while the pod that was unready is missing", () => {
  const progress = { currentStepState: "StepPaused", promoteFull: true, unhealthy: true };
  expect(whereIs(planOf(atStep(["v1", "v1", "v1", "v2"], progress)))).toBe("InRolling 1");
  expect(whereIs(planOf(atStep(["v1", "v1", "v2", "v2"], progress)))).toBe("Finalising 2");
});

test("a promotion that waits for its pods is not measured as a pause", () => {
  const stateIn = (progress) =>
    planOf(atStep(["v1", "v1", "v2", "v2!"], { currentStepState: "StepPaused", ...progress })).gauges.at(-1).labels
      .state;
  expect([stateIn({}), stateIn({ promoteFull: true })]).toEqual(["StepPaused", "StepReady"]);
});

test("an approval is for one template: a new one starts over, even if it is the same revision again", () => {
  const { status } = planOf(atStep(["v1", "v1", "v2", "v2"], { currentStepState: "StepReady", holdID: "earlier" }));
  expect([whereIs({ status }), status.currentStepState]).toEqual(["Initializing 1", "BeforeStepUpgrade"]);
});

test("the hold stays on until every pod is updated and available, and only then has the release succeeded", () => {
  const finalising = (tags) => atStep(tags, {}, { reason: "Finalising", hold: { size: "100%", ending: "forward" } });
  const waiting = planOf(finalising(["v2", "v2", "v2", "v2!"]));
  expect([waiting.actions, waiting.status.message]).toEqual([[], expect.stringContaining("3 of 4 pods are updated")]);
  const fixture = finalising(["v2", "v2", "v2", "v2"]);
  fixture.carryOut(planOf(fixture));
  expect([fixture.workload.spec, fixture.hold]).toEqual([fixture.manifest({ tag: "v2" }).spec, undefined]);
  expect(findCondition(planOf(fixture).status.conditions, "Succeeded").status).toBe("True");
});

test("a paused-style Deployment is handed back only once its ReplicaSets have its size on record", () => {
  const fixture = new ReleaseFixture("Deployment", ["v1", "v1", "v1", "v2!"], { hold: { size: "25%" } });
  const cleanUp = () => {
    const [{ rollout, kind, workload, hold }, context] = [fixture, fixture.context()];
    const observed = kind.observe(workload, context);
    return planCleanup({ rollout, kind, workload, hold, observed, context }, {}).actions;
  };
  expect(cleanUp().map(({ what }) => what)).toEqual(["hand back"]);
  fixture.workload = mergePatch(fixture.workload, { spec: { replicas: 3 } });
  const sized = { metadata: { annotations: { "deployment.kubernetes.io/desired-replicas": "3" } } };
  expect(cleanUp().map(({ writes }) => writes[0].patch)).toMatchObject([
    { ...sized, spec: { replicas: 3 } },
    { ...sized, spec: { replicas: 1 } },
  ]);
});

test("an excess is reported in a condition and an event", () => {
  const { status, effects } = planOf(atStep(["v1", "v2", "v2", "v2"], { currentStepState: "StepPaused" }));
  expect([findCondition(status.conditions, "HoldException"), effects[0].event]).toMatchObject([
    { status: "True", reason: "ExcessPods" },
    { type: "Warning", reason: "ExcessPods" },
  ]);
});

/** The workload of a release at step 1 is deleted, and created again with this tag and no hold. */
function recreated(tag) {
  const fixture = atStep(["v1", "v1", "v2", "v2"], { currentStepState: "StepPaused" });
  const advance = () => {
    const plan = planOf(fixture);
    fixture.rollout = { ...fixture.rollout, status: plan.status };
    return plan;
  };
  advance();
  const { labels } = fixture.workload.metadata;
  fixture.workload = {
    ...fixture.manifest({ tag }),
    metadata: meta("web", { uid: "uid-again", labels: { [TYPE]: labels[TYPE] } }),
    status: { ...fixture.workload.status, updateRevision: `web-${tag}` },
  };
  return { fixture, advance };
}

const eventsOf = ({ effects = [] }) => effects.map(({ event }) => event.reason);

test.for([
  ["v2", ["WorkloadDeleted", "WorkloadRecreated"], "True"],
  ["v1", ["WorkloadDeleted"], undefined],
])("a workload that is replaced unseen by an unheld %s is reported once, with %j", ([tag, events, exception]) => {
  const { fixture, advance } = recreated(tag);
  expect([advance(), advance(), advance()].flatMap(eventsOf)).toEqual(events);
  const { phase, conditions } = fixture.rollout.status;
  expect([phase, findCondition(conditions, "HoldException")?.status, findCondition(conditions, "Succeeded")]).toEqual([
    "Healthy",
    exception,
    undefined,
  ]);
});

test.for([
  ["its template changes", { status: { updateRevision: "web-v3" } }],
  ["it is another workload", { metadata: { uid: "uid-other" } }],
])("the report of an unheld workload stands, and ends when %s", ([, change]) => {
  const { fixture, advance } = recreated("v2");
  const [, first, second] = [advance(), advance(), advance()];
  expect([second.status, second.waits[0].remedy]).toEqual([
    first.status,
    expect.stringContaining("web -n shop --full"),
  ]);
  fixture.workload = mergePatch(fixture.workload, change);
  expect(advance().status).toMatchObject({ message: "no release is under way", conditions: [{ type: "Ready" }] });
});

test("an interrupted release is forgotten when its Rollout names another workload", () => {
  const { fixture, advance } = recreated("v2");
  advance();
  fixture.rollout.metadata.annotations["trimtab.io/workload"] = sortedJson({ name: "earlier" });
  expect(planOf(fixture).actions[0].writes).toMatchObject([{ patch: { status: { interruptedRevision: null } } }]);
});

/** Runs the BatchRelease, once it has control, with this size for its batch. */
function runBatch(fixture, canaryReplicas, annotations = {}) {
  const control = JSON.stringify(controllerReference(BATCH_RELEASES, fixture.release));
  fixture.workload.metadata.annotations["batchrelease.rollouts.kruise.io/control-info"] = control;
  fixture.release = mergePatch(fixture.release, {
    metadata: { annotations },
    spec: { releasePlan: { batches: [{ canaryReplicas }], rolloutID: null } },
  });
  const plan = planBatchRelease(fixture.release, contextOf(fixture));
  fixture.carryOut(plan);
  return plan;
}

test("a batch grants its size, and a smaller one leaves the pods that were let through", () => {
  const fixture = atStep(["v1", "v1", "v2", "v2"], {});
  expect([runBatch(fixture, "75%").waits, fixture.hold]).toMatchObject([
    [{ reason: { name: "BatchNotReady" } }],
    { size: "75%" },
  ]);
  expect([runBatch(fixture, 1).status.message, fixture.hold]).toMatchObject([
    expect.stringContaining("asks for 1 pods but 2 are updated"),
    { size: 1, kept: "75%" },
  ]);
});

test("a BatchRelease of an earlier hold grants nothing", () => {
  const fixture = atStep(["v1", "v1", "v2", "v2"], {});
  expect([runBatch(fixture, "100%", { "trimtab.io/hold": "earlier" }).waits, fixture.hold]).toMatchObject([
    [{ reason: { name: "NotItsTurn" } }],
    { size: "50%" },
  ]);
});
