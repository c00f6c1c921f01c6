import { BATCH_RELEASES, type BatchRelease, targetOf } from "#api/rollout/batch-release";
import { ROLLOUTS, type Rollout } from "#api/rollout/schema";
import { referenceTo } from "#workload/owners/controllers";
import { conditionFact, type Fact, type Inspector } from "#workload/status/inspector";
import { HEALTHY } from "./batch/min-ready-report.ts";
import { APPROVAL } from "./commands.ts";
import { asWritten, releaseOf, releaseUnder } from "./inspect/forecast.ts";
import { nativeInspectors } from "./inspect/native.ts";
import { rolloutViewer } from "./inspect/overview.ts";
import { kindFor } from "./kinds/kinds.ts";
import { AWAITING_APPROVAL, TIMED_PAUSE } from "./machine/steps.ts";
import { isInRelease } from "./markers.ts";
import { rolloutOf } from "./sources.ts";

const degraded = (object: Rollout | BatchRelease): Fact[] =>
  conditionFact(object, HEALTHY.type, "do what the message says");

const rolloutInspector: Inspector<Rollout> = {
  resource: ROLLOUTS,
  viewer: rolloutViewer,
  children: ({ metadata: { name }, spec }) => [spec?.workloadRef, referenceTo(BATCH_RELEASES, { name })],
  facts: degraded,
  release: {
    targetOf: ({ spec }) => kindFor(spec.workloadRef) && spec.workloadRef,
    policyFor: ({ resource, object }, view) => rolloutOf(resource, object.metadata, view),
    isHeld: isInRelease,
    asWritten,
    stepsAhead: releaseOf,
    afterEdit: releaseUnder,
    pauses: { approval: AWAITING_APPROVAL, timed: TIMED_PAUSE, approve: { status: { canaryStatus: APPROVAL } } },
  },
};

const releaseInspector: Inspector<BatchRelease> = {
  resource: BATCH_RELEASES,
  children: (release) => [targetOf(release)],
  facts: degraded,
};

export const rolloutInspectors: readonly Inspector[] = [rolloutInspector, releaseInspector, ...nativeInspectors];
