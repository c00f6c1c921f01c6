/** Whether a workload's update has ended, from its own status alone. */
import { holdOf } from "#api/rollout/hold";
import type { UnitedDeployment } from "#api/united-deployment/schema";
import { totalOf } from "#api/united-deployment/settings";
import { hasCaughtUp } from "#features/rollout/kinds/kind";
import { type Condition, findCondition } from "#kube/conditions";
import { isTerminating, type KubeObject } from "#kube/objects";
import { DEPLOYMENTS } from "#kube/resource";
import { describeRollback, rollbackOf } from "#workload/status/gates";
import { type Counts, resourceOf } from "./kinds.ts";
import { poll, type Session } from "./poll.ts";
import { ownHistory } from "./revisions.ts";
import { readWorkload, type Target, titleOf } from "./target.ts";

/** What `trimtab rollout status KIND/NAME -o json` prints. It is a subset of what it prints for a Rollout. */
export interface UpdateStatus {
  readonly namespace?: string;
  readonly name: string;
  readonly workload: { readonly kind: string; readonly name: string };
  readonly outcome: "running" | "succeeded" | "failed";
  readonly message: string;
  readonly replicas: { readonly desired: number; readonly updated: number; readonly available: number };
}

type Reporting = KubeObject & {
  readonly status?: { readonly observedGeneration?: number; readonly conditions?: readonly Condition[] };
};
type Verdict = readonly [UpdateStatus["outcome"], string];

const COMPLETE: Verdict = ["succeeded", "the update is complete"];
const PARTITIONED: Verdict = ["succeeded", "the update has gone as far as its partition lets it"];
const PAUSED: Verdict = ["running", "the update is paused"];
const WAITING: Verdict = ["running", "waiting for pods"];
const ON_DELETE: Verdict = [
  "failed",
  "under OnDelete its old pods stay until they are deleted, so there is no end to wait for",
];

/** By the reason of `Ready=True`. Under any other, a release has yet to let the update go on. */
const RESTING: Readonly<Record<string, Verdict>> = {
  Complete: COMPLETE,
  Partitioned: PARTITIONED,
  Paused: PAUSED,
  OnDelete: ON_DELETE,
};

function ofOurs({ status }: Reporting): Verdict {
  const [ready, stalled] = ["Ready", "Stalled"].map((type) => findCondition(status?.conditions, type));
  if (stalled?.status === "True") return ["failed", stalled.message ?? "it has stalled"];
  return ready?.status === "True" ? (RESTING[ready.reason ?? ""] ?? ["running", ready.message ?? ""]) : WAITING;
}

function ofNative({ replicas, pods, updated, available, partition, paused, onDelete }: Counts): Verdict {
  if (updated < pods && onDelete) return ON_DELETE;
  if (updated < replicas - partition || pods !== replicas || available < replicas) return paused ? PAUSED : WAITING;
  return updated < replicas ? PARTITIONED : COMPLETE;
}

function verdictOf({ type }: Target, workload: Reporting): Verdict {
  if (isTerminating(workload)) return ["failed", "it is being deleted"];
  const rollback = rollbackOf(workload);
  if (rollback) return ["failed", describeRollback(rollback).replace(/\.$/, "")];
  if (!hasCaughtUp(workload)) return ["running", "its controller has not seen the latest change yet"];
  const counts = type.counts?.(workload);
  const native = counts && resourceOf(type).group === DEPLOYMENTS.group;
  if (native && holdOf(workload)) return ["running", "a release holds it"];
  const verdict = native ? ofNative(counts) : ofOurs(workload);
  const overdue = findCondition(workload.status?.conditions, "Progressing")?.reason === "ProgressDeadlineExceeded";
  return overdue && verdict[0] === "running" ? ["failed", "the update has passed progressDeadlineSeconds"] : verdict;
}

function replicasOf({ type }: Target, workload: KubeObject): UpdateStatus["replicas"] {
  const counts = type.counts?.(workload);
  if (counts) return { desired: counts.replicas, updated: counts.updated, available: counts.available };
  const { spec, status } = workload as UnitedDeployment;
  return { desired: totalOf(spec), updated: status?.updatedReplicas ?? 0, available: status?.readyReplicas ?? 0 };
}

export function updateStatus(target: Target, workload: Reporting): UpdateStatus {
  const [[outcome, why], replicas] = [verdictOf(target, workload), replicasOf(target, workload)];
  const { namespace, name } = workload.metadata;
  const counted = `${replicas.updated} of ${replicas.desired} pods updated, ${replicas.available} available`;
  const message = `${titleOf(target)}: ${why}${hasCaughtUp(workload) ? ` (${counted})` : ""}.`;
  return { namespace, name, workload: { kind: resourceOf(target.type).kind, name }, outcome, message, replicas };
}

/** Whether the workload's controller is, or may be, taking pods down for an update. */
export function isUpdating({ type }: Target, workload: Reporting): boolean {
  const counts = type.counts?.(workload);
  if (!counts || !hasCaughtUp(workload)) return !hasCaughtUp(workload);
  const rests = findCondition(workload.status?.conditions, "Ready")?.status === "True";
  return counts.pods - counts.updated > counts.partition && !counts.paused && !counts.onDelete && !rests;
}

export interface StatusOptions {
  /** With false, the present state is the result. */
  readonly watch: boolean;
  /** Milliseconds in all. */
  readonly timeout?: number;
  /** Fail once the workload is on any other revision of its history. */
  readonly revision?: number;
}

/** Throws unless the workload is on this revision. False while its controller has yet to record the present template. */
async function isOnRevision(session: Session, target: Target, workload: Reporting, revision: number): Promise<boolean> {
  if (!hasCaughtUp(workload)) return false;
  const all = await ownHistory(session, target, workload);
  // Going back to a template gives its revision the next number, a moment later.
  const present = all.at(-1);
  if (!present?.current) return false;
  if (present.number === revision) return true;
  throw new Error(`${titleOf(target)} is on revision ${present.number}, not ${revision}`);
}

/** Resolves when the update has succeeded or failed. */
export function awaitUpdate(session: Session, target: Target, options: StatusOptions): Promise<UpdateStatus> {
  const { watch, timeout = 0, revision } = options;
  let uid: string | undefined;
  return poll<UpdateStatus>(session, timeout, async () => {
    const workload = await readWorkload(session, target);
    uid ??= workload.metadata.uid;
    if (workload.metadata.uid !== uid) throw new Error(`${titleOf(target)} was deleted and created again`);
    const status = updateStatus(target, workload);
    const confirmed = !revision || (await isOnRevision(session, target, workload, revision));
    if (!watch || (status.outcome !== "running" && confirmed)) return { result: status };
    return { state: confirmed ? status.message : `${titleOf(target)}: its template has no revision yet.` };
  });
}
