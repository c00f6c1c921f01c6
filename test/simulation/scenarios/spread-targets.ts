/** Every kind that a WorkloadSpread can target: what runs it, and its spec at a size. */
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { DEPLOYMENTS, JOBS, PODS, REPLICA_SETS, STATEFUL_SETS } from "#kube/resource";
import { claim, createPod, runController } from "../native/controller.ts";
import { runDeployments } from "../native/deployments.ts";
import { runStatefulSets } from "../native/statefulsets.ts";
import { isActive } from "./pods.ts";

/** A Job that never completes. As the real one does, it heeds no deletion costs. */
function runJobs(world) {
  const client = world.as("job-controller");
  runController(world, JOBS, PODS, async (job) => {
    const pods = claim(world, JOBS, job, PODS).filter(isActive);
    for (const pod of pods.slice(job.spec.parallelism)) await client.delete(PODS, pod);
    const missing = Array.from({ length: Math.max(job.spec.parallelism - pods.length, 0) });
    const tries = await Promise.allSettled(missing.map(() => createPod(client, JOBS, job, job.spec.template)));
    return tries.some(({ reason }) => reason) && { again: 1000 };
  });
}

const pace = (dice) => ({ maxSurge: dice.pick([1, 1, 2, "50%"]), maxUnavailable: dice.pick([0, 0, 1]) });

const cloneSet = (podUpdatePolicy) => ({
  resource: CLONESETS,
  fields: (dice) => ({ updateStrategy: { rollingUpdate: { ...pace(dice), podUpdatePolicy, partition: 0 } } }),
});

const deployment = {
  resource: DEPLOYMENTS,
  run: runDeployments,
  fields: (dice) => ({ strategy: { rollingUpdate: pace(dice) } }),
};

/** `fixedTemplate` kinds never update their pods, and `byOrdinal` ones take no percentages. */
export const TARGETS = [
  cloneSet("ReCreate"),
  cloneSet("InPlaceIfPossible"),
  deployment,
  { resource: REPLICA_SETS, run: runDeployments, fixedTemplate: true },
  { resource: JOBS, run: runJobs, fixedTemplate: true, sizeField: "parallelism" },
  { resource: STATEFUL_SETS, run: runStatefulSets, byOrdinal: true, fields: () => ({ updateStrategy: {} }) },
  { resource: ADVANCED_STATEFUL_SETS, byOrdinal: true, fields: () => ({ podManagementPolicy: "Parallel" }) },
  cloneSet("ReCreate"),
  cloneSet("InPlaceIfPossible"),
  deployment,
];
