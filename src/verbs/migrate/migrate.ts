/** Moves a workload's pods to one of the other kind and the same name. It deletes neither workload. */
import { ANNOTATION } from "#api/keys";
import type { MigrationRecord } from "#api/metadata/workload";
import { hasCaughtUp, type ReleaseTarget, replicasOf } from "#features/rollout/kinds/kind";
import { type Access, changeObject, createObject, retryingConflicts } from "#kube/client/change";
import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import { sortedJson } from "#kube/json";
import { count } from "#kube/lists";
import { annotated, type Manifest, type WholePod, withEntries } from "#kube/objects";
import { templateIdOf } from "#workload/native/deployment";
import type { Strategy } from "#workload/owners/controllers";
import { isAvailable, slimPod } from "#workload/pod/pod";
import { CLONESET, DEPLOYMENT, resourceOf, type VerbKind } from "../kinds.ts";
import { podsOf } from "../pods.ts";
import { type Pass, poll, type Session } from "../poll.ts";
import { readWorkload, type Target, titleOf } from "../target.ts";
import { converted, manifestOf } from "./convert.ts";
import type { Pair, Side } from "./plan.ts";
import { isFinished, isUnderWay, nextStep, obstaclesOf, recordOf, takesTemplate, totalOf } from "./plan.ts";
import { autoscalerObstacles, type References, referencesTo, serviceObstacles } from "./references.ts";

const FIELD_MANAGER = "trimtab-migrate";

export const MIGRATING_KINDS = [DEPLOYMENT, CLONESET] as readonly VerbKind[];

export interface MigrateOptions {
  readonly to: VerbKind;
  /** The size in the end. By default the source's when the migration began. */
  readonly replicas?: number;
  /** How many pods may run above that. By default the source's own `maxSurge`. It is at least 1. */
  readonly maxSurge?: IntOrPercent;
  /** Milliseconds that each wait may last. */
  readonly timeout: number;
}

export interface MigrationPreview {
  readonly state: "new" | "under way" | "finished";
  readonly total: number;
  readonly surge: number;
  /** Why it cannot go on. */
  readonly obstacles: readonly string[];
  /** What names the source. */
  readonly references: References;
  /** The target, at its full size. */
  readonly manifest: Manifest;
}

type Goal = Pick<MigrationRecord, "to" | "total" | "emptied">;

interface Snapshot extends Pair {
  readonly sourcePods: readonly WholePod[];
}

/** Both workloads are read before any pod, so that a write guarded by their versions is guarded for the counts too. */
async function readPair(session: Session, from: Target, to: VerbKind): Promise<Snapshot> {
  const { client, namespace, clock } = session;
  const { name } = from;
  const [first, second] = await Promise.all([
    readWorkload(session, from),
    client.get(resourceOf(to), { namespace, name }),
  ]);
  const sideOf = async (type: VerbKind, workload: ReleaseTarget): Promise<[Side, WholePod[]]> => {
    const [pods, seconds] = [await podsOf(session, type, workload), type.counts?.(workload).minReadySeconds ?? 0];
    const available = count(pods, (pod) => isAvailable(slimPod(pod), seconds, clock.now()));
    return [{ type, name, workload, pods: pods.length, available }, pods];
  };
  const [source, sourcePods] = await sideOf(from.type, first as ReleaseTarget);
  const [target] = second ? await sideOf(to, second as ReleaseTarget) : [];
  return { source, target, to, sourcePods };
}

async function allObstacles(access: Access, snapshot: Snapshot, resized: boolean): Promise<string[]> {
  if (isFinished(snapshot)) return [];
  const { source, to, sourcePods } = snapshot;
  const others = await Promise.all([
    autoscalerObstacles(access, [source, { type: to, name: source.name }]),
    serviceObstacles(access, sourcePods),
  ]);
  return [...obstaclesOf(snapshot, resized), ...others.flat()];
}

function surgeOf({ source }: Pair, total: number, wanted: IntOrPercent | undefined): number {
  type Surging = Strategy & { readonly rollingUpdate?: { readonly maxSurge?: IntOrPercent } };
  const { strategy, updateStrategy } = source.workload.spec as { strategy?: Surging; updateStrategy?: Surging };
  return Math.max(scaled(wanted ?? (strategy ?? updateStrategy)?.rollingUpdate?.maxSurge, total, "up") ?? 1, 1);
}

/** The target as it begins. One that an earlier migration emptied gets the template that runs now. */
function begun(pair: Required<Pair>): ReleaseTarget {
  const { workload } = pair.target;
  const { template } = pair.source.workload.spec;
  const stale =
    !isUnderWay(pair) && takesTemplate(pair.target) && templateIdOf(template) !== templateIdOf(workload.spec.template);
  return stale ? { ...workload, spec: { ...workload.spec, template } } : workload;
}

function manifestFor({ source, target, to }: Pair, total: number): Manifest {
  if (!target) return converted(source.workload, to, total);
  return manifestOf(to, isFinished({ source, target, to }) ? target.workload : begun({ source, target, to }), total);
}

function recordText(goal: Goal, { spec }: Pick<ReleaseTarget, "spec">): string {
  const record: MigrationRecord = { ...goal, replicas: spec.replicas ?? 1, template: templateIdOf(spec.template) };
  return sortedJson(record);
}

/** Writes a side together with its record, so that the two never disagree. */
async function store(session: Session, side: Side, next: ReleaseTarget, goal?: Goal): Promise<void> {
  const after = annotated(next, { [ANNOTATION.migration]: goal && recordText(goal, next) });
  await changeObject(session, resourceOf(side.type), { before: side.workload, after }, FIELD_MANAGER);
}

/**
 * Puts the goal on both sides, the target first. A run in the other direction then either sees it and stops, or has its
 * next write refused, so two runs never each count on the other's pods.
 */
async function claim(session: Session, { source, target, to }: Pair, total: number): Promise<void> {
  const goal = { to: to.title, total };
  if (target) await store(session, target, begun({ source, target, to }), goal);
  else {
    const draft = converted(source.workload, to, 0);
    const record = recordText(goal, { spec: { ...source.workload.spec, replicas: 0 } });
    const annotations = withEntries(draft.metadata.annotations, { [ANNOTATION.migration]: record });
    const created = { ...draft, metadata: { ...draft.metadata, annotations } };
    const { warnings } = await createObject(session, resourceOf(to), created, FIELD_MANAGER);
    for (const warning of warnings) session.progress(`warning: ${warning}`);
  }
  await store(session, source, source.workload, goal);
}

function checkKinds({ type }: Target, to: VerbKind): void {
  if (type === to || ![type, to].every((each) => MIGRATING_KINDS.includes(each)))
    throw new Error(
      `a migration goes from a Deployment to a CloneSet or back, not from a ${type.title} to a ${to.title}`,
    );
}

/** What a migration would do. It writes nothing, but in a dry run on the server has the first writes judged. */
export async function previewMigration(
  session: Session,
  from: Target,
  options: MigrateOptions,
): Promise<MigrationPreview> {
  checkKinds(from, options.to);
  return retryingConflicts(async () => {
    const pair = await readPair(session, from, options.to);
    const state = isFinished(pair) ? "finished" : isUnderWay(pair) ? "under way" : "new";
    const total = state === "finished" ? totalOf(pair) : (options.replicas ?? totalOf(pair));
    const obstacles = await allObstacles(session, pair, options.replicas !== undefined);
    if (session.dryRun && state !== "finished" && obstacles.length === 0) await claim(session, pair, total);
    const [surge, references] = [surgeOf(pair, total, options.maxSurge), await referencesTo(session, from)];
    return { state, total, surge, obstacles, references, manifest: manifestFor(pair, total) };
  });
}

function describe({ source, target }: Required<Pair>): string {
  const counts = (side: Side): string =>
    `${titleOf(side)}: ${side.available} of ${replicasOf(side.workload)} available`;
  return `${counts(source)}. ${counts(target)}.`;
}

/** Resolves with the target's manifest once it has every pod. After any failure both workloads stay as they are. */
export function migrate(session: Session, from: Target, options: MigrateOptions): Promise<Manifest> {
  checkKinds(from, options.to);
  if (session.dryRun) throw new Error("a dry run of a migration is its preview");
  const { to } = options;
  let total: number | undefined;
  return poll(session, options.timeout, async (): Promise<Pass<Manifest>> => {
    const pair = await readPair(session, from, to);
    const { source, target } = pair;
    if (target && isFinished(pair)) {
      if (recordOf(source)?.emptied) await store(session, target, target.workload);
      return { result: manifestFor(pair, totalOf(pair)) };
    }
    const agreed = [source, target].map(recordOf).every((record) => record?.to === to.title && record.total === total);
    if (total !== undefined && !agreed)
      throw new Error("someone has turned the migration round, changed its size or deleted its target");
    const obstacles = await allObstacles(session, pair, total === undefined && options.replicas !== undefined);
    if (obstacles.length > 0) throw new Error(obstacles.join("\n"));
    if (total === undefined || !target) {
      // Only then does its status tell whether it has pods of an earlier template.
      if (!isUnderWay(pair) && !hasCaughtUp(source.workload))
        return { state: `Waiting for the controller of ${titleOf(source)}.` };
      const wanted = options.replicas ?? totalOf(pair);
      await claim(session, pair, wanted);
      total = wanted;
      return { advanced: true, state: `Moving ${total} pods from ${titleOf(source)} to ${to.title} ${from.name}.` };
    }
    const step = nextStep({ source, target, to }, total, surgeOf(pair, total, options.maxSurge));
    if (step === "done") {
      // The source keeps its record, by which the way back knows that it may replace its template.
      await store(session, source, source.workload, { to: to.title, total, emptied: true });
      return { advanced: true, state: describe({ source, target, to }) };
    }
    if (step !== "wait") {
      const { workload } = step.scale;
      await store(
        session,
        step.scale,
        { ...workload, spec: { ...workload.spec, replicas: step.replicas } },
        { to: to.title, total },
      );
    }
    return { advanced: step !== "wait", state: describe({ source, target, to }) };
  });
}
