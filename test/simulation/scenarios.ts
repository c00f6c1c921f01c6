import { isolationScenario } from "./isolation/isolation.ts";
import { outageScenario } from "./isolation/outages.ts";
import { silenceScenario } from "./isolation/silence.ts";
import { cloneSetScenario } from "./scenarios/cloneset.ts";
import { daemonSetScenario } from "./scenarios/daemonset.ts";
import { ephemeralJobScenario } from "./scenarios/ephemeral-job.ts";
import { gateCasesScenario } from "./scenarios/gate-cases.ts";
import { gatesScenario, gateWritesScenario } from "./scenarios/gates.ts";
import { broadcastJobScenario, cronJobScenario, lateWriteScenario } from "./scenarios/jobs.ts";
import { livenessScenario } from "./scenarios/liveness.ts";
import { meshScenario } from "./scenarios/mesh.ts";
import { nativeSidecarScenario } from "./scenarios/native-sidecars.ts";
import { nodeAgentScenario } from "./scenarios/node-agent.ts";
import { podStateScenario } from "./scenarios/persistent-pod-state.ts";
import { platformScenario } from "./scenarios/platform.ts";
import { budgetScenario, flowControlScenario } from "./scenarios/protection.ts";
import { resizeScenario } from "./scenarios/resize.ts";
import { distributionScenario } from "./scenarios/resource-distribution.ts";
import { everyWriteScenario, rolloutScenario, trafficScenario } from "./scenarios/rollout.ts";
import { rolloutHistoryScenario } from "./scenarios/rollout-history.ts";
import { scaleInScenario } from "./scenarios/rollout-scale-in.ts";
import { sharedBudgetScenario, sidecarSetScenario } from "./scenarios/sidecarset.ts";
import { statefulSetScenario } from "./scenarios/statefulset.ts";
import { trafficCasesScenario } from "./scenarios/traffic-cases.ts";
import { unitedDeploymentScenario } from "./scenarios/united-deployment.ts";
import { spreadShapeScenario, workloadSpreadScenario } from "./scenarios/workload-spread.ts";

/**
 * A scenario is `{ name, seeds, kinds, play(world) }`. `seeds` is how many the tests play, and `quick` how many of them
 * `npm test` does. Features that serve none of its `kinds` are left out, for speed, unless `--all-features` is given;
 * features with no kind always run.
 */
export const SCENARIOS = [
  cloneSetScenario,
  statefulSetScenario,
  podStateScenario,
  daemonSetScenario,
  resizeScenario,
  broadcastJobScenario,
  cronJobScenario,
  ephemeralJobScenario,
  lateWriteScenario,
  budgetScenario,
  flowControlScenario,
  sidecarSetScenario,
  sharedBudgetScenario,
  workloadSpreadScenario,
  spreadShapeScenario,
  unitedDeploymentScenario,
  rolloutScenario,
  scaleInScenario,
  rolloutHistoryScenario,
  trafficScenario,
  everyWriteScenario,
  trafficCasesScenario,
  gatesScenario,
  gateWritesScenario,
  gateCasesScenario,
  nodeAgentScenario,
  livenessScenario,
  nativeSidecarScenario,
  meshScenario,
  distributionScenario,
  platformScenario,
  isolationScenario,
  silenceScenario,
  outageScenario,
];
