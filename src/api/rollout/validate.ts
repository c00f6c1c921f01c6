/** The rules that need only the objects. Which kinds can be released is for the feature's admission to say. */
import { type IntOrPercent, intOrPercentProblems, scaled } from "#kube/int-or-percent";
import { jsonEqual } from "#kube/json";
import { controllerOf, isLabelValue } from "#kube/objects";
import type { Problem } from "#kube/problem";
import { forbidden, ifNegative, invalid, noEffect, problemsOf, required, unbuilt, unlessOneOf } from "#kube/problem";
import { type BatchRelease, targetOf } from "./batch-release.ts";
import { ROLLOUT_ANNOTATION } from "./keys.ts";
import { type CanaryStep, type Rollout, stepsOf } from "./schema.ts";

const CANARY = "spec.strategy.canary";
const MOST_STEPS = 50;
const NO_ROUTING = "traffic routing is not built";
const PARTITION_ONLY = "this kind of workload is always released in the partition style";

function unbuiltIf(present: unknown, field: string, why: string): Problem[] {
  return (Array.isArray(present) ? present.length > 0 : present) ? [unbuilt(field, why)] : [];
}

/** Fields that ask for something that is not built. The controller checks this too: an object may predate our admission. */
export function unbuiltProblems(rollout: Rollout): Problem[] {
  const { metadata, spec } = rollout;
  const { canary, blueGreen } = spec.strategy;
  const needsCopy = canary?.enableExtraWorkloadForCanary && spec.workloadRef.kind === "Deployment";
  return [
    ...unbuiltIf(blueGreen, "spec.strategy.blueGreen", "blue-green releases are not built"),
    ...unbuiltIf(
      needsCopy,
      `${CANARY}.enableExtraWorkloadForCanary`,
      "the canary style, with a second Deployment, is not built; use the partition style",
    ),
    ...unbuiltIf(
      canary?.patchPodTemplateMetadata,
      `${CANARY}.patchPodTemplateMetadata`,
      "it belongs to the canary style, which is not built",
    ),
    ...unbuiltIf(canary?.trafficRoutings, `${CANARY}.trafficRoutings`, NO_ROUTING),
    ...unbuiltIf(
      canary?.trafficRoutingRef || metadata.annotations?.[ROLLOUT_ANNOTATION.trafficRouting],
      `${CANARY}.trafficRoutingRef`,
      NO_ROUTING,
    ),
    ...unbuiltIf(canary?.disableGenerateCanaryService, `${CANARY}.disableGenerateCanaryService`, NO_ROUTING),
    ...stepsOf(rollout).flatMap((step, i) => [
      ...unbuiltIf(step.matches, `${CANARY}.steps[${i}].matches`, NO_ROUTING),
      ...unbuiltIf(step.requestHeaderModifier, `${CANARY}.steps[${i}].requestHeaderModifier`, NO_ROUTING),
    ]),
  ];
}

function sizeProblems(field: string, size: IntOrPercent | undefined, previous: IntOrPercent | undefined): Problem[] {
  if (size === undefined) return [required(field)];
  const [value, before] = [size, previous].map((each) => scaled(each, 100, "up"));
  if (value === undefined || value < 1 || (typeof size === "string" && value > 100)) {
    return [invalid(field, size, "must be a positive integer, or a percentage from 1% to 100%")];
  }
  return typeof size === typeof previous && value < (before ?? 0)
    ? [invalid(field, size, "must not be less than in the step before")]
    : [];
}

/** v1alpha1's `weight` is stored as `traffic`, and is honoured where it only stands for `replicas`. */
function trafficProblems(field: string, { traffic, replicas }: CanaryStep, weightLimit: number | undefined): Problem[] {
  if (traffic === undefined) return [];
  if (weightLimit === undefined || traffic !== replicas) return [unbuilt(field, NO_ROUTING)];
  const weight = Number.parseInt(traffic, 10);
  return weight > weightLimit
    ? [invalid(field, weight, `may be at most ${weightLimit} in the partition style; use replicas`)]
    : [];
}

function frozenProblems(rollout: Rollout, old: Rollout | undefined): Problem[] {
  if (!old || !["Progressing", "Disabling", "Terminating"].includes(old.status?.phase ?? "")) return [];
  const style = ({ spec }: Rollout): boolean => !!spec.strategy.canary?.enableExtraWorkloadForCanary;
  const why = "cannot change during a release";
  return problemsOf(
    !jsonEqual(rollout.spec.workloadRef, old.spec.workloadRef) && forbidden("spec.workloadRef", why),
    style(rollout) !== style(old) && forbidden(`${CANARY}.enableExtraWorkloadForCanary`, why),
    stepsOf(rollout).length !== stepsOf(old).length && forbidden(`${CANARY}.steps`, `the number of steps ${why}`),
  );
}

/** `partitionPercentLimit` is given for a write in v1alpha1, the only version that has `weight`. */
export function rolloutProblems(rollout: Rollout, old: Rollout | undefined, partitionPercentLimit?: number): Problem[] {
  const { canary, blueGreen } = rollout.spec.strategy;
  const steps = stepsOf(rollout);
  const style = rollout.metadata.annotations?.[ROLLOUT_ANNOTATION.rollingStyle];
  const weightLimit =
    partitionPercentLimit !== undefined && canary?.enableExtraWorkloadForCanary ? 100 : partitionPercentLimit;
  const stepProblems = (step: CanaryStep, i: number): Problem[] => [
    ...sizeProblems(`${CANARY}.steps[${i}].replicas`, step.replicas, steps[i - 1]?.replicas),
    ...(old && stepsOf(old)[i]?.traffic === step.traffic
      ? []
      : trafficProblems(`${CANARY}.steps[${i}].traffic`, step, weightLimit)),
    ...ifNegative(`${CANARY}.steps[${i}].pause.duration`, step.pause?.duration),
  ];
  return problemsOf(
    unbuiltProblems(rollout),
    !(canary || blueGreen) && required(CANARY),
    canary &&
      (steps.length === 0 || steps.length > MOST_STEPS) &&
      invalid(`${CANARY}.steps`, steps.length, `there must be 1 to ${MOST_STEPS} steps`),
    steps.slice(0, MOST_STEPS).flatMap(stepProblems),
    intOrPercentProblems(`${CANARY}.failureThreshold`, canary?.failureThreshold),
    unlessOneOf(`metadata.annotations[${ROLLOUT_ANNOTATION.rollingStyle}]`, style?.toLowerCase() || undefined, [
      "canary",
      "partition",
    ]),
    frozenProblems(rollout, old),
  );
}

/** No warning in v1alpha1: the canary style is its default, so the user may never have asked for it. */
export function rolloutWarnings({ spec }: Rollout, version: string): Problem[] {
  const asked = version !== "v1alpha1" && spec.strategy.canary?.enableExtraWorkloadForCanary;
  return noEffect(`${CANARY}.enableExtraWorkloadForCanary`, asked, PARTITION_ONLY);
}

export function batchReleaseProblems(release: BatchRelease): Problem[] {
  const {
    rollingStyle,
    enableExtraWorkloadForCanary,
    patchPodTemplateMetadata,
    batches = [],
    ...plan
  } = release.spec.releasePlan;
  const field = "spec.releasePlan";
  const isDeployment = targetOf(release).kind === "Deployment";
  const unbuiltStyle = rollingStyle === "BlueGreen" || (rollingStyle === "Canary" && isDeployment);
  return problemsOf(
    unlessOneOf(`${field}.rollingStyle`, rollingStyle || undefined, ["Partition", "Canary", "BlueGreen"]),
    unbuiltIf(unbuiltStyle, `${field}.rollingStyle`, `the ${rollingStyle} style is not built`),
    unbuiltIf(
      !rollingStyle && enableExtraWorkloadForCanary && isDeployment,
      `${field}.enableExtraWorkloadForCanary`,
      "the Canary style is not built",
    ),
    unbuiltIf(
      patchPodTemplateMetadata,
      `${field}.patchPodTemplateMetadata`,
      "it belongs to the Canary style, which is not built",
    ),
    batches.length === 0 && plan.batchPartition !== undefined && required(`${field}.batches`),
    batches.flatMap(({ canaryReplicas }, i) =>
      intOrPercentProblems(`${field}.batches[${i}].canaryReplicas`, canaryReplicas),
    ),
    ifNegative(`${field}.batchPartition`, plan.batchPartition),
    intOrPercentProblems(`${field}.failureThreshold`, plan.failureThreshold),
    !isLabelValue(plan.rolloutID ?? "") && invalid(`${field}.rolloutID`, plan.rolloutID, "not a valid label value"),
  );
}

/** For a BatchRelease that has no problems. One that a Rollout wrote gets none, since nobody would read them. */
export function batchReleaseWarnings(release: BatchRelease): Problem[] {
  if (controllerOf(release)) return [];
  const { rollingStyle, enableExtraWorkloadForCanary, finalizingPolicy } = release.spec.releasePlan;
  const field = "spec.releasePlan";
  const neverWaits = "only the Canary style, which is not built, waits for the workload before it completes";
  return [
    ...noEffect(`${field}.rollingStyle`, rollingStyle === "Canary", PARTITION_ONLY),
    ...noEffect(`${field}.enableExtraWorkloadForCanary`, enableExtraWorkloadForCanary, "no second workload is made"),
    ...noEffect(`${field}.finalizingPolicy`, finalizingPolicy && finalizingPolicy !== "Immediate", neverWaits),
  ];
}
