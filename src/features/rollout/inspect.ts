import { BATCH_RELEASES, type BatchRelease, targetOf } from "#api/rollout/batch-release";
import { ROLLOUTS, type Rollout, sharedRoutingOf, steering } from "#api/rollout/schema";
import { TRAFFIC_ROUTINGS } from "#api/rollout/traffic-routing";
import { GATE_RUNS } from "#api/rollout-gates/run";
import { apiVersionOf, DEPLOYMENTS } from "#kube/resource";
import { referenceTo } from "#workload/owners/controllers";
import { rolloutSource } from "#workload/sources";
import { conditionFact, type Fact, type Inspector } from "#workload/status/inspector";
import { HEALTHY } from "./batch/min-ready-report.ts";
import { APPROVAL } from "./commands.ts";
import { GATE_FAILED, isGateWait } from "./gates/verdict.ts";
import { asWritten, releaseOf, releaseUnder } from "./inspect/forecast.ts";
import { afterRollback, clearedRuns, gatesAhead } from "./inspect/gate-forecast.ts";
import { factsOfRun, gateInspectors } from "./inspect/gate-kinds.ts";
import { presentRuns, reportOfRun } from "./inspect/gate-report.ts";
import { nativeInspectors } from "./inspect/native.ts";
import { rolloutViewer } from "./inspect/overview.ts";
import { rolloutReferences } from "./inspect/references.ts";
import { idealNetwork, routingAhead } from "./inspect/route-forecast.ts";
import { trafficRoutingInspector } from "./inspect/traffic.ts";
import { kindFor } from "./kinds/kinds.ts";
import { ROLLED_BACK } from "./machine/rollback.ts";
import { AWAITING_APPROVAL, TIMED_PAUSE } from "./machine/stages.ts";
import { isInRelease } from "./markers.ts";
import { rolloutOf } from "./sources.ts";

const degraded = (object: Rollout | BatchRelease): Fact[] =>
  conditionFact(object, HEALTHY.type, "do what the message says");

const rolloutInspector: Inspector<Rollout> = {
  resource: ROLLOUTS,
  viewer: rolloutViewer,
  listing: { source: rolloutSource },
  children(rollout) {
    const { metadata, spec, status } = rollout;
    const shared = status?.phase === "Healthy" ? undefined : sharedRoutingOf(rollout);
    const routing = shared ? referenceTo(TRAFFIC_ROUTINGS, { name: shared }) : undefined;
    return [spec?.workloadRef, referenceTo(BATCH_RELEASES, metadata), routing];
  },
  references: rolloutReferences,
  facts: degraded,
  behind(rollout, { reason, remedy }, view) {
    const failed = (reason === ROLLED_BACK ? presentRuns(rollout, view) : []).filter(
      ({ status }) => status?.phase === "Failed" && status.mode === "RollBack",
    );
    return failed.flatMap((object) =>
      factsOfRun(object).map((fact) => ({ ...fact, remedy, about: { resource: GATE_RUNS, object } })),
    );
  },
  gates: (rollout, view) => presentRuns(rollout, view).map(reportOfRun),
  release: {
    targetOf: ({ spec }) => kindFor(spec.workloadRef) && spec.workloadRef,
    policyFor: ({ resource, object }, view) => rolloutOf(resource, object.metadata, view),
    isHeld: isInRelease,
    asWritten,
    stepsAhead: releaseOf,
    afterEdit: releaseUnder,
    routingAhead,
    gatesAhead,
    afterRollback,
    judging: { isWait: isGateWait, pass: clearedRuns },
    stops: { failedGate: GATE_FAILED, rolledBack: ROLLED_BACK },
    aftermath: idealNetwork,
    pauses: {
      approval: AWAITING_APPROVAL,
      timed: TIMED_PAUSE,
      approve: (rollout) => ({ status: steering(rollout, APPROVAL) }),
    },
  },
};

const releaseInspector: Inspector<BatchRelease> = {
  resource: BATCH_RELEASES,
  children: (release) => [targetOf(release), { apiVersion: apiVersionOf(DEPLOYMENTS), kind: DEPLOYMENTS.kind }],
  facts: degraded,
};

export const rolloutInspectors: readonly Inspector[] = [
  rolloutInspector,
  releaseInspector,
  trafficRoutingInspector,
  ...gateInspectors,
  ...nativeInspectors,
];
