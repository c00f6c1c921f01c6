/** The commands that steer a release, for the CLI and for anything else that steers. Each says what it did. */
import { ADOPTED, holdOf, isGoingBack } from "#api/rollout/hold";
import { RETURN_TO, ROLLED_BACK, ROLLOUT_ANNOTATION, ROLLOUT_LABEL, UNDO_FIELD_MANAGER } from "#api/rollout/keys";
import {
  type CanaryStatus,
  progressOf,
  ROLLOUTS,
  type Rollout,
  restsRolledBack,
  steering,
  wasRolledBack,
} from "#api/rollout/schema";
import { type Access, changeObject, retryingConflicts, type Written } from "#kube/client/change";
import { type Client, FIELD_MANAGER } from "#kube/client/client";
import { findCondition } from "#kube/conditions";
import { hasCode } from "#kube/errors";
import { digest } from "#kube/hash";
import { annotated, type KubeObject } from "#kube/objects";
import { apiVersionOf, type Resource } from "#kube/resource";
import { decideWith } from "#runtime/cache/cache-view";
import { askingView } from "#runtime/cache/live-view";
import { templateIdOf } from "#workload/native/deployment";
import { hashOf } from "#workload/revisions/revisions";
import { namesRevision } from "./gates/attempt.ts";
import { rolloutHint } from "./hints.ts";
import type { PastRevision, ReleaseTarget, WorkloadKind } from "./kinds/kind.ts";
import { kindFor, WORKLOAD_KINDS } from "./kinds/kinds.ts";
import { annotationOf, isInRelease } from "./markers.ts";

export interface Release {
  readonly rollout: Rollout;
  readonly kind: WorkloadKind;
  readonly workload: ReleaseTarget;
}

/** What a command did to one object. */
export interface Change extends Written<KubeObject> {
  readonly resource: Resource;
  readonly message: string;
}

async function readRollout({ client, namespace }: Access, name: string): Promise<Rollout> {
  const rollout = await client.get(ROLLOUTS, { namespace, name });
  if (!rollout) throw new Error(`Rollout "${name}" not found in namespace "${namespace}"`);
  return rollout;
}

async function read(access: Access, name: string): Promise<Release> {
  const rollout = await readRollout(access, name);
  const ref = rollout.spec.workloadRef;
  const kind = kindFor(ref);
  const workload = kind && (await access.client.get(kind.resource, { namespace: access.namespace, name: ref.name }));
  if (!kind || !workload) throw new Error(`${ref.kind} ${ref.name} was not found`);
  return { rollout, kind, workload };
}

/** For a workload that stays rolled back although its Rollout has gone. A disabled one stands in for that. */
export function orphanedRelease(kind: WorkloadKind, workload: ReleaseTarget, name: string): Release {
  const { metadata } = workload;
  const workloadRef = { apiVersion: apiVersionOf(kind.resource), kind: kind.resource.kind, name: metadata.name };
  const rollout = { metadata: { ...metadata, name }, spec: { workloadRef, strategy: {}, disabled: true } };
  return { kind, workload, rollout };
}

/** As `read`, or else a workload that stays rolled back although the Rollout of that name has gone. */
async function readHeld(access: Access, name: string): Promise<Release> {
  const { client, namespace } = access;
  const gone = !(await client.get(ROLLOUTS, { namespace, name }));
  for (const kind of gone ? WORKLOAD_KINDS : []) {
    const held = await client.list(kind.resource, { namespace, labelSelector: ROLLED_BACK }).catch((error: unknown) => {
      if (hasCode(error, 403, 404)) return [];
      throw error;
    });
    const workload = held.find((each) => holdOf(each)?.rollout === name);
    if (workload) return orphanedRelease(kind, workload, name);
  }
  return read(access, name);
}

/** Whether the Rollout's status is about the template that the workload has now. */
export function isCurrent({ status }: Rollout, workload: ReleaseTarget): boolean {
  const current = (holdOf(workload)?.id ?? ADOPTED) === (progressOf(status)?.holdID ?? ADOPTED);
  return current && isInRelease(workload) && status?.phase === "Progressing";
}

export const APPROVAL: Partial<CanaryStatus> = { currentStepState: "StepReady" };

/** The write is guarded by version, so it can only act on the step that was seen. */
async function steer({ client }: Access, rollout: Rollout, change: Partial<CanaryStatus>): Promise<void> {
  const { metadata } = rollout;
  const body = { metadata: { resourceVersion: metadata.resourceVersion }, status: steering(rollout, change) };
  await client.patch(ROLLOUTS, metadata, body, { subresource: "status" });
}

function runningStep({ rollout, workload }: Release, states: RegExp, wanted: string): CanaryStatus {
  const { metadata, status } = rollout;
  const running = states.test(findCondition(status?.conditions, "Progressing")?.reason ?? "");
  const progress = progressOf(status);
  if (!running || !progress)
    throw new Error(`Rollout ${metadata.name} has no ${wanted}: ${status?.message ?? "it has no status"}`);
  if (!isCurrent(rollout, workload))
    throw new Error(`Rollout ${metadata.name} has no ${wanted}: the template has changed, and the release starts over`);
  if (progress.outdated) throw new Error(`Rollout ${metadata.name} has no ${wanted}: ${status?.message}`);
  return progress;
}

export interface Expected {
  readonly step?: number;
  /** `canaryRevision`, or the revision label of the new pods. */
  readonly revision?: string;
}

export function approve(access: Access, name: string, { step, revision }: Expected): Promise<string> {
  const wanted = "step waiting for approval";
  return retryingConflicts(async () => {
    const release = await read(access, name);
    const { rollout } = release;
    const progress = runningStep(release, /^(InRolling|Paused)$/, wanted);
    const { currentStepIndex, currentStepState, canaryRevision } = progress;
    if (revision !== undefined && !namesRevision(progress, revision))
      throw new Error(`Rollout ${name} is releasing revision ${canaryRevision}, not ${revision}; nothing was approved`);
    if (step !== undefined && step !== currentStepIndex)
      throw new Error(`Rollout ${name} is at step ${currentStepIndex}, not ${step}; nothing was approved`);
    if (currentStepState === APPROVAL.currentStepState)
      return `Step ${currentStepIndex} of Rollout ${name} is approved already.`;
    if (currentStepState !== "StepPaused")
      throw new Error(`Rollout ${name} has no ${wanted}: ${rollout.status?.message}`);
    await steer(access, rollout, APPROVAL);
    return `Step ${currentStepIndex} of Rollout ${name} is approved.${whatRemains(rollout, progress)}`;
  });
}

function whatRemains(rollout: Rollout, { canaryReplicas, canaryReadyReplicas }: CanaryStatus): string {
  if (rollout.spec.strategy.paused) return ` It goes on after ${rolloutHint("resume", rollout)}.`;
  return canaryReadyReplicas < canaryReplicas ? " It goes on once enough of the new pods are ready." : "";
}

export function promote(access: Access, name: string): Promise<string> {
  return retryingConflicts(async () => {
    const release = await read(access, name);
    const progress = runningStep(release, /^(Initializing|InRolling|Paused)$/, "steps left to skip");
    await steer(access, release.rollout, { promoteFull: true });
    return `Rollout ${name} skips its remaining steps, once any gates have passed.${whatRemains(release.rollout, progress)}`;
  });
}

export function abort(access: Access, name: string): Promise<string> {
  return retryingConflicts(async () => {
    const release = await read(access, name);
    const { rollout, workload } = release;
    const hold = holdOf(workload);
    if (hold?.rejected) return `Rollout ${name} is rolled back already: ${hold.rejected.message}.`;
    const progress = progressOf(rollout.status);
    const reason = findCondition(rollout.status?.conditions, "Progressing")?.reason ?? "";
    if (!hold || !progress || !/^(Initializing|InRolling|Paused|Finalising)$/.test(reason))
      throw new Error(`Rollout ${name} has no release to abort: ${rollout.status?.message ?? "it has no status"}`);
    if (!isCurrent(rollout, workload))
      throw new Error(`Rollout ${name} has yet to begin the release of the present template; try again in a moment`);
    if (hold.unchanged || progress.podTemplateHash === hold.stable)
      throw new Error(`Rollout ${name} has no release to abort: the workload has its stable template`);
    if (!(await historyOf(access, release)).some(({ stable }) => stable))
      throw new Error(`the stable revision of Rollout ${name} no longer exists; apply a template that works`);
    await steer(access, rollout, { abort: true });
    return `Rollout ${name} is being rolled back. The workload keeps its template, and stays held.`;
  });
}

async function annotate({ client }: Access, { metadata }: Rollout, annotations: object): Promise<void> {
  await client.patch(ROLLOUTS, metadata, { metadata: { resourceVersion: metadata.resourceVersion, annotations } });
}

/** A value that the annotation has never had. */
function nextRetry({ metadata }: Rollout): object {
  return { [ROLLOUT_ANNOTATION.retry]: digest([metadata.uid, metadata.resourceVersion]) };
}

export function retry(access: Access, name: string): Promise<string> {
  return retryingConflicts(async () => {
    const { rollout, workload } = await read(access, name);
    if (!holdOf(workload)?.rejected || rollout.spec.disabled)
      throw new Error(`Rollout ${name} has no rolled-back release: ${rollout.status?.message ?? "it has no status"}`);
    await annotate(access, rollout, nextRetry(rollout));
    return `Rollout ${name} starts the same revision again${restsRolledBack(rollout) ? "" : ", once its pods are back"}.`;
  });
}

export function override(access: Access, name: string, { revision }: Pick<Expected, "revision"> = {}): Promise<string> {
  return retryingConflicts(async () => {
    const { rollout, workload } = await read(access, name);
    const [hold, progress] = [holdOf(workload), progressOf(rollout.status)];
    if (!hold || !progress || !isCurrent(rollout, workload) || isGoingBack(hold))
      throw new Error(`Rollout ${name} has no release to override: ${rollout.status?.message ?? "it has no status"}`);
    const { canaryRevision } = progress;
    if (revision !== undefined && !namesRevision(progress, revision))
      throw new Error(
        `Rollout ${name} is releasing revision ${canaryRevision}, not ${revision}; nothing was overridden`,
      );
    // An override starts a rolled-back revision once. After an abort, it takes a retry.
    const again = hold.rejected && nextRetry(rollout);
    await annotate(access, rollout, { [ROLLOUT_ANNOTATION.override]: canaryRevision, ...again });
    return `The gates of Rollout ${name} only observe revision ${canaryRevision}${again ? ", which starts again" : ""}.`;
  });
}

export async function pauseRollout(access: Access, before: Rollout, paused: boolean): Promise<Change> {
  const after = { ...before, spec: { ...before.spec, strategy: { ...before.spec.strategy, paused } } };
  const written = await changeObject(access, ROLLOUTS, { before, after }, FIELD_MANAGER);
  const message = `Rollout ${before.metadata.name} is ${paused ? "paused" : "resumed"}.`;
  return { ...written, resource: ROLLOUTS, message };
}

export function setPaused(access: Access, name: string, paused: boolean): Promise<Change> {
  return retryingConflicts(async () => pauseRollout(access, await readRollout(access, name), paused));
}

export interface HistoryEntry extends PastRevision {
  /** The workload has this template. */
  readonly current: boolean;
  /** A release that is under way would go back to it. */
  readonly stable: boolean;
}

export async function revisionsOf(
  client: Client,
  kind: WorkloadKind,
  workload: ReleaseTarget,
  stable?: string,
): Promise<HistoryEntry[]> {
  const view = askingView(client, workload.metadata.namespace);
  const present = templateIdOf(workload.spec.template);
  return (await decideWith(() => kind.history(workload, view))).map((revision) => ({
    ...revision,
    current: templateIdOf(revision.template) === present,
    stable: stable !== undefined && hashOf(revision.label) === hashOf(stable),
  }));
}

export function historyOf({ client }: Access, { rollout, kind, workload }: Release): Promise<HistoryEntry[]> {
  const recorded = rollout.status?.phase === "Progressing" ? progressOf(rollout.status)?.stableRevision : undefined;
  const hold = holdOf(workload);
  const stable = hold?.former ?? hold?.stable ?? recorded ?? workload.metadata.labels?.[ROLLOUT_LABEL.stableRevision];
  return revisionsOf(client, kind, workload, isInRelease(workload) ? stable : undefined);
}

/** Oldest first. */
export async function history(access: Access, name: string): Promise<HistoryEntry[]> {
  return historyOf(access, await readHeld(access, name));
}

export interface UndoOptions {
  readonly toRevision?: number;
  /** With no steps. */
  readonly now?: boolean;
}

/** The revision to go back to. After an undo it is the present one: the revision before that is the rejected one. */
function destination(
  { rollout, workload }: Release,
  all: readonly HistoryEntry[],
  toRevision?: number,
): HistoryEntry | undefined {
  if (toRevision !== undefined) return all.find(({ number }) => number === toRevision);
  const present = all.findLast(({ current }) => current);
  if (isInRelease(workload))
    return (holdOf(workload)?.undone && !holdOf(workload)?.rejected && present) || all.find(({ stable }) => stable);
  const { stableRevision = "", podTemplateHash = "", undone, outdated } = progressOf(rollout.status) ?? {};
  const isPresent = (label: string): boolean => label !== "" && hashOf(present?.label ?? "") === hashOf(label);
  if (wasRolledBack(rollout) ? isPresent(stableRevision) : undone && isPresent(podTemplateHash)) return present;
  // Revisions between the last release's stable one and its result were superseded, and never finished their steps.
  const released = !outdated && isPresent(podTemplateHash) && stableRevision !== "" && !isPresent(stableRevision);
  return all.findLast(({ label, current }) => (released ? hashOf(label) === hashOf(stableRevision) : !current));
}

function alreadyThere({ rollout, workload }: Release, { number, stable }: HistoryEntry, named: boolean): string {
  if (!isInRelease(workload) || stable)
    return named ? `Already on revision ${number}.` : "Already on the stable template.";
  const { ending, returning, undone, rejected } = holdOf(workload) ?? {};
  if (rejected)
    return `Revision ${number} is the one that was rolled back. To release it, run ${rolloutHint("retry", rollout)}.`;
  const going = `Already going to revision ${number}`;
  if (ending || returning)
    return `${going}. For another, pass --to-revision with one from ${rolloutHint("history", rollout)}.`;
  const skip = undone
    ? rolloutHint("undo", rollout, ` --to-revision ${number} --now`)
    : rolloutHint("promote", rollout, " --full");
  return `${going}, in steps. To skip them, run ${skip}.`;
}

/** One attempt, which fails with 409 if the workload has changed since it was read. */
export async function undoRelease(access: Access, release: Release, { toRevision, now }: UndoOptions): Promise<Change> {
  const { rollout, kind, workload } = release;
  const { resource } = kind;
  const subject = `${resource.kind} ${workload.metadata.name}`;
  const to = destination(release, await historyOf(access, release), toRevision);
  const missing = toRevision === undefined ? "earlier revision to go back to" : `revision ${toRevision}`;
  if (!to) throw new Error(`${subject} has no ${missing}; see ${rolloutHint("history", rollout)}`);
  const hold = holdOf(workload);
  const hurries = now && isInRelease(workload) && !(hold && isGoingBack(hold));
  if (to.current && !hurries) {
    const message = alreadyThere(release, to, toRevision !== undefined);
    return { resource, object: workload, changed: false, warnings: [], message };
  }
  // If the workload has a rollout-id, only a new id starts a release. Undo keeps the id, so it runs with no steps.
  const atOnce = now || (!isInRelease(workload) && annotationOf(workload, ROLLOUT_LABEL.rolloutId) !== undefined);
  const returned = { ...workload, spec: { ...workload.spec, template: to.template } };
  const after = !rollout.spec.disabled && atOnce ? annotated(returned, { [RETURN_TO]: to.label }) : returned;
  const written = await changeObject(access, resource, { before: workload, after }, UNDO_FIELD_MANAGER);
  // Only admission knows for certain, and a dry run on the client does not reach it.
  const staged =
    access.dryRun === "client"
      ? !rollout.spec.disabled && !kind.exemption?.(after, workload)
      : isInRelease(written.object);
  const how = staged && !atOnce ? "as a new release" : "and rolls out with no steps";
  const message = to.stable
    ? `${subject} is going back to its stable template.`
    : `${subject} has the template of revision ${to.number}, ${how}.`;
  return { ...written, resource, message };
}

export function undoRollout(access: Access, name: string, options: UndoOptions): Promise<Change> {
  return retryingConflicts(async () => undoRelease(access, await readHeld(access, name), options));
}

export async function undo(access: Access, name: string, options: UndoOptions): Promise<string> {
  return (await undoRollout(access, name, options)).message;
}
