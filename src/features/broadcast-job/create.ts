import { BROADCAST_JOBS } from "#api/broadcast-job/schema";
import { NO_LIMIT } from "#api/broadcast-job/validate";
import { GATE_CONDITION, LABEL } from "#api/keys";
import { digest } from "#kube/hash";
import { scaled } from "#kube/int-or-percent";
import { type Action, act } from "#runtime/actions";
import type { Flag } from "#runtime/context";
import { type PlanPart, type Wait, waitReason } from "#runtime/plan";
import { nameBase, placedOn } from "#workload/placement/node-pods";
import { CREATE_POD, newPod } from "#workload/pod/new-pod";
import { podSource } from "#workload/pod/pod";
import { withReadinessGates } from "#workload/pod/readiness-gates";
import { SYMPTOM } from "#workload/status/wait-reasons";
import type { Snapshot } from "./snapshot.ts";

const PARALLELISM_LIMITED = waitReason(
  "ParallelismLimited",
  "wait for the active pods to finish, or raise parallelism",
  SYMPTOM,
);
const TOO_MANY_ACTIVE_PODS = waitReason(
  "TooManyActivePods",
  "wait for the active pods to finish, or raise parallelism",
);

export const BY_SCHEDULER: Flag = {
  name: "assign-bcj-pods-by-scheduler",
  description: "leave the binding of BroadcastJobs' pods to the scheduler, instead of setting their nodeName",
  default: true,
};

/** The name follows from the job and the node, so the server refuses a request that would run the node twice. */
function podName({ job, context }: Snapshot, node: string, chosen: Set<string>): string {
  const { uid, namespace } = job.metadata;
  for (let attempt = 0; ; attempt++) {
    const name = nameBase(job) + digest([uid, node, attempt]).slice(0, 5);
    if (chosen.has(name) || context.view.get(podSource, { namespace, name })) continue;
    chosen.add(name);
    return name;
  }
}

function createPod({ job, context }: Snapshot, node: string, name: string): Action {
  const { metadata, spec } = job.spec.template;
  const placed = placedOn(
    withReadinessGates(spec, [GATE_CONDITION.podReady]),
    node,
    context.flags[BY_SCHEDULER.name] !== false,
  );
  const labels = { [LABEL.broadcastJob]: job.metadata.name, [LABEL.broadcastJobUid]: job.metadata.uid };
  const pod = newPod(BROADCAST_JOBS, job, { metadata, spec: placed }, { name, labels });
  return act(CREATE_POD, name, `node ${node} has not run the job`, pod);
}

function held({ pods: { active } }: Snapshot, waiting: number, limit: number): Wait {
  const subject = active[0]?.metadata.name;
  const message = `${waiting} nodes wait for their turn, because parallelism allows ${limit} active pods`;
  if (active.length <= limit) return { reason: PARALLELISM_LIMITED, subject, message };
  return {
    reason: TOO_MANY_ACTIVE_PODS,
    subject,
    message: `more pods are active than parallelism allows (${limit})`,
    event: "Warning",
  };
}

export function fillNodes(snapshot: Snapshot): PlanPart {
  const { job, desired, pods } = snapshot;
  const limit = scaled(job.spec.parallelism ?? NO_LIMIT, desired.length, "up") ?? 0;
  const empty = desired.filter((node) => node.pods.length === 0);
  const due = empty.slice(0, Math.max(limit - pods.active.length, 0));
  const chosen = new Set<string>();
  return {
    actions: due.map(({ name }) => createPod(snapshot, name, podName(snapshot, name, chosen))),
    waits: due.length < empty.length ? [held(snapshot, empty.length - due.length, limit)] : [],
  };
}
