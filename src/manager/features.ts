import { broadcastJob } from "#features/broadcast-job/feature";
import { budget } from "#features/budget/feature";
import { cloneSet } from "#features/cloneset/feature";
import { cronJob } from "#features/cron-job/feature";
import { daemonSet } from "#features/daemonset/feature";
import { deletionProtection } from "#features/deletion-protection/feature";
import { ephemeralJob } from "#features/ephemeral-job/feature";
import { flowControl } from "#features/flow-control/feature";
import { generatedBudgets } from "#features/generated-budgets/feature";
import { images } from "#features/images/feature";
import { launchPriority } from "#features/launch-priority/feature";
import { liveness } from "#features/liveness/feature";
import { mesh } from "#features/mesh/feature";
import { persistentPodState } from "#features/persistent-pod-state/feature";
import { podReadiness } from "#features/pod-readiness/feature";
import { probes } from "#features/probes/feature";
import { resourceDistribution } from "#features/resource-distribution/feature";
import { restart } from "#features/restart/feature";
import { rollouts } from "#features/rollout/feature";
import { rolloutGates } from "#features/rollout/gates/feature";
import { rolloutHistory } from "#features/rollout/history/feature";
import { trafficRoutings } from "#features/rollout/traffic/shared/feature";
import { withSafetyRules } from "#features/safety/admission";
import { safety } from "#features/safety/feature";
import { sidecarSet } from "#features/sidecarset/feature";
import { statefulSet } from "#features/statefulset/feature";
import { unitedDeployment } from "#features/united-deployment/feature";
import { workloadSpread } from "#features/workload-spread/feature";
import type { Feature } from "#runtime/feature";
import { scopedAdmission } from "./scoped-webhooks.ts";

/** Everything that the manager does. Its CRDs, role and webhook entries are generated from this list. */
export const FEATURES: readonly Feature[] = [
  cloneSet,
  statefulSet,
  persistentPodState,
  daemonSet,
  broadcastJob,
  cronJob,
  ephemeralJob,
  sidecarSet,
  images,
  probes,
  restart,
  liveness,
  launchPriority,
  podReadiness,
  budget,
  flowControl,
  deletionProtection,
  generatedBudgets,
  workloadSpread,
  unitedDeployment,
  rollouts,
  trafficRoutings,
  rolloutHistory,
  rolloutGates,
  mesh,
  resourceDistribution,
  safety,
  scopedAdmission,
].map(withSafetyRules);
