/** The next write of a migration. All progress is in the two workloads, so any run can carry on from any other. */
import type { CloneSet } from "#api/cloneset/schema";
import { read } from "#api/metadata/reader";
import { MIGRATION, type MigrationRecord } from "#api/metadata/workload";
import { holdOf } from "#api/rollout/hold";
import { hasCaughtUp, type ReleaseTarget, replicasOf } from "#features/rollout/kinds/kind";
import { jsonEqual } from "#kube/json";
import { controllerOf, type Deployment, isTerminating } from "#kube/objects";
import { templateIdOf } from "#workload/native/deployment";
import { DEPLOYMENT, type VerbKind } from "../kinds.ts";
import { isUpdating } from "../status.ts";
import { type Target, titleOf } from "../target.ts";

/** One of the two workloads. Its pods are counted live, since a status lags. */
export interface Side extends Target {
  readonly workload: ReleaseTarget;
  readonly pods: number;
  readonly available: number;
}

export interface Pair {
  readonly source: Side;
  /** Absent until it is created. */
  readonly target?: Side;
  readonly to: VerbKind;
}

export function recordOf(side: Side | undefined): MigrationRecord | undefined {
  const record = side && read(MIGRATION, side.workload.metadata);
  return record && record.total >= 0 ? record : undefined;
}

const sizeOf = (side: Side | undefined): number => (side ? replicasOf(side.workload) : 0);
const templateOf = ({ workload }: Side): string => templateIdOf(workload.spec.template);

/** In either direction. One record proves nothing: `kubectl rollout undo` brings old ones back from ReplicaSets. */
export function isUnderWay({ source, target }: Pair): boolean {
  return [source, target].map(recordOf).every((record) => record && !record.emptied);
}

/** A size of 0 is not enough: the target may be out of date, or someone else's. */
export function isFinished({ source, target, to }: Pair): boolean {
  const record = recordOf(source);
  return target !== undefined && sizeOf(source) === 0 && record?.emptied === true && record.to === to.title;
}

/** How many pods there are to be in the end. */
export function totalOf(pair: Pair): number {
  const { source, target, to } = pair;
  if (isFinished(pair)) return sizeOf(target);
  if (isUnderWay(pair)) return recordOf(target)?.total ?? 0;
  const own = recordOf(source);
  // The target was deleted, and the pods that it had are owed.
  return !target && own?.to === to.title && own.replicas === sizeOf(source) ? own.total : sizeOf(source);
}

function ownObstacles(side: Side): string[] {
  const [title, { workload }] = [titleOf(side), side];
  const owner = controllerOf(workload);
  const hold = holdOf(workload);
  return [
    isTerminating(workload) && `${title} is being deleted`,
    owner && `${title} belongs to ${owner.kind} ${owner.name}, which would scale it back`,
    hold && `a release${hold.rollout ? ` of Rollout ${hold.rollout}` : ""} holds ${title}; finish or undo it`,
    !hold && side.type.counts?.(workload).paused && `${title} is paused; resume it`,
    (workload as CloneSet).spec.volumeClaimTemplates?.length &&
      `${title} has spec.volumeClaimTemplates, which a Deployment lacks, and scaling it in deletes its claims`,
  ].filter((each) => typeof each === "string");
}

/** Other writers' changes in mid-migration, which going on would throw away. */
function driftOf({ source, target, to }: Required<Pair>, resized: boolean): string[] {
  const scaled = resized ? [] : [source, target].filter((side) => recordOf(side)?.replicas !== sizeOf(side));
  const record = recordOf(source);
  const edited = record?.to === to.title && ![record.template, templateOf(target)].includes(templateOf(source));
  return [
    ...scaled.map(
      (side) =>
        `someone has scaled ${titleOf(side)} from ${recordOf(side)?.replicas} to ${sizeOf(side)}; if a GitOps tool did, suspend it; then pass --replicas with the size that you want in the end`,
    ),
    ...(edited
      ? [`someone has changed the template of ${titleOf(source)}; give ${titleOf(target)} the same one, or go back`]
      : []),
  ];
}

function startObstacles({ source, target }: Pair, resized: boolean): string[] {
  const { pods = 0, updated = 0 } = source.type.counts?.(source.workload) ?? {};
  const recreates = source.type === DEPLOYMENT && (source.workload as Deployment).spec.strategy?.type === "Recreate";
  const [from, into] = [titleOf(source), target && titleOf(target)];
  const related = recordOf(source) ?? recordOf(target);
  return [
    updated < pods && `${from} has pods of an earlier template; let its update finish, or undo it`,
    recreates &&
      `${from} has spec.strategy.type Recreate, and a migration runs extra pods; if that is safe, set it to RollingUpdate`,
    sizeOf(target) > 0 &&
      !(related && resized) &&
      `${into} exists and has pods of its own${related ? "; pass --replicas with the size that you want in the end" : ""}`,
    target &&
      !jsonEqual(target.workload.spec.selector, source.workload.spec.selector) &&
      `${into} exists, with another spec.selector`,
    target &&
      !takesTemplate(target) &&
      templateOf(target) !== templateOf(source) &&
      `${into} exists, with another spec.template`,
  ].filter((each) => typeof each === "string");
}

/** An earlier migration has emptied it, so its template is only out of date. */
export function takesTemplate(target: Side): boolean {
  return recordOf(target) !== undefined && sizeOf(target) === 0;
}

/** What the two workloads themselves have against going on. With `resized`, the user has named the total. */
export function obstaclesOf(pair: Pair, resized: boolean): string[] {
  const { source, target, to } = pair;
  if (isFinished(pair)) return [];
  const own = [source, ...(target ? [target] : [])].flatMap(ownObstacles);
  if (target && isUnderWay(pair)) return [...own, ...driftOf({ source, target, to }, resized)];
  return holdOf(source.workload) ? own : [...own, ...startObstacles(pair, resized)];
}

export type Step = { readonly scale: Side; readonly replicas: number } | "wait" | "done";

/**
 * The source gives up a pod only for one of the target that is available, so the ready pods never number fewer than at
 * the start. The target grows only into the room that the source has really left.
 */
export function nextStep({ source, target }: Required<Pair>, total: number, surge: number): Step {
  const [from, into] = [sizeOf(source), sizeOf(target)];
  // A pod that the target is about to remove or update must not be counted on.
  if (!hasCaughtUp(target.workload) || target.pods > into || isUpdating(target, target.workload)) return "wait";
  const needed = Math.max(total - target.available, 0);
  if (needed < from) return { scale: source, replicas: needed };
  const room = Math.min(total, total + surge - Math.max(from, source.pods));
  if (room > into || into > total) return { scale: target, replicas: Math.min(Math.max(room, into), total) };
  return from === 0 && source.pods === 0 && target.available >= total ? "done" : "wait";
}
