import { broadcastJob } from "../features/broadcast-job/feature.ts";
import { budget } from "../features/budget/feature.ts";
import { cloneSet } from "../features/cloneset/feature.ts";
import { cronJob } from "../features/cron-job/feature.ts";
import { daemonSet } from "../features/daemonset/feature.ts";
import { deletionProtection } from "../features/deletion-protection/feature.ts";
import { flowControl } from "../features/flow-control/feature.ts";
import { generatedBudgets } from "../features/generated-budgets/feature.ts";
import { images } from "../features/images/feature.ts";
import { launchPriority } from "../features/launch-priority/feature.ts";
import { mesh } from "../features/mesh/feature.ts";
import { podReadiness } from "../features/pod-readiness/feature.ts";
import { probes } from "../features/probes/feature.ts";
import { restart } from "../features/restart/feature.ts";
import { rollouts } from "../features/rollout/feature.ts";
import { sidecarSet } from "../features/sidecarset/feature.ts";
import { statefulSet } from "../features/statefulset/feature.ts";
import { unitedDeployment } from "../features/united-deployment/feature.ts";
import { workloadSpread } from "../features/workload-spread/feature.ts";
import type { Feature } from "../runtime/feature.ts";
import { scopedAdmission } from "./scoped-webhooks.ts";

/** Everything that the manager does. Its CRDs, role and webhook entries are generated from this list. */
export const FEATURES: readonly Feature[] = [
  cloneSet,
  statefulSet,
  daemonSet,
  broadcastJob,
  cronJob,
  sidecarSet,
  images,
  probes,
  restart,
  launchPriority,
  podReadiness,
  budget,
  flowControl,
  deletionProtection,
  generatedBudgets,
  workloadSpread,
  unitedDeployment,
  rollouts,
  mesh,
  scopedAdmission,
];
