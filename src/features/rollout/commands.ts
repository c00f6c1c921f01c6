/**
 * The commands that steer a release, for the CLI and for anything else that steers. Each says what it did. Those that take a
 * `Release` are one attempt, which fails with 409 if what it writes has changed since it was read.
 */
import { ADOPTED, holdOf, isGoingBack } from "#api/rollout/hold";
import { ROLLED_BACK, ROLLOUT_ANNOTATION, ROLLOUT_LABEL } from "#api/rollout/keys";
import { type CanaryStatus, progressOf, ROLLOUTS, type Rollout, restsRolledBack, steering } from "#api/rollout/schema";
import { type Access, changeObject, patchObject, retryingConflicts, type Written } from "#kube/client/change";
import { type Client, FIELD_MANAGER } from "#kube/client/client";
import { findCondition } from "#kube/conditions";
import { hasCode } from "#kube/errors";
import { digest } from "#kube/hash";
import { type KubeObject } from "#kube/objects";
import { apiVersionOf, type Resource } from "#kube/resource";
import { decideWith } from "#runtime/cache/cache-view";
import { askingView } from "#runtime/cache/live-view";
import { templateIdOf } from "#workload/native/deployment";
import { hashOf } from "#workload/revisions/revisions";
import { namesRevision } from "./gates/attempt.ts";
import { rolloutHint } from "./hints.ts";
import type { PastRevision, ReleaseTarget, WorkloadKind } from "./kinds/kind.ts";
import { kindFor, WORKLOAD_KINDS } from "./kinds/kinds.ts";
import { isInRelease } from "./markers.ts";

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

export function noWorkload({ spec: { workloadRef } }: Rollout): string {
  return `${workloadRef.kind} ${workloadRef.name} was not found`;
}

async function read(access: Access, name: string): Promise<Release> {
  const rollout = await readRollout(access, name);
  const ref = rollout.spec.workloadRef;
  const kind = kindFor(ref);
  const workload = kind && (await access.client.get(kind.resource, { namespace: access.namespace, name: ref.name }));
  if (!kind || !workload) throw new Error(noWorkload(rollout));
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
export async function readHeld(access: Access, name: string): Promise<Release> {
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
async function steer(access: Access, before: Rollout, change: Partial<CanaryStatus>, message: string): Promise<Change> {
  const patch = { status: steering(before, change) };
  const written = await patchObject(access, ROLLOUTS, { before, patch, subresource: "status" }, FIELD_MANAGER);
  return { ...written, resource: ROLLOUTS, message };
}

async function annotate(access: Access, before: Rollout, annotations: object, message: string): Promise<Change> {
  const written = await patchObject(access, ROLLOUTS, { before, patch: { metadata: { annotations } } }, FIELD_MANAGER);
  return { ...written, resource: ROLLOUTS, message };
}

/** Why a command has nothing to do. */
export interface Objection {
  readonly message: string;
  /** What it asks for holds already, which is no failure. */
  readonly already?: true;
}

export function declined(resource: Resource, object: KubeObject, { message, already }: Objection): Change {
  if (!already) throw new Error(message);
  return { resource, object, changed: false, warnings: [], message };
}

/** Reads the release anew for each attempt. */
async function attempting(
  access: Access,
  name: string,
  attempt: (release: Release) => Promise<Change>,
): Promise<string> {
  return (await retryingConflicts(async () => attempt(await read(access, name)))).message;
}

function hasNo({ metadata, status }: Rollout, wanted: string, why = status?.message ?? "it has no status"): Objection {
  return { message: `Rollout ${metadata.name} has no ${wanted}: ${why}` };
}

function whyNotRunning({ rollout, workload }: Release, states: RegExp, wanted: string): Objection | undefined {
  const running = states.test(findCondition(rollout.status?.conditions, "Progressing")?.reason ?? "");
  const progress = progressOf(rollout.status);
  if (!running || !progress) return hasNo(rollout, wanted);
  if (!isCurrent(rollout, workload))
    return hasNo(rollout, wanted, "the template has changed, and the release starts over");
  return progress.outdated ? hasNo(rollout, wanted) : undefined;
}

export interface Expected {
  readonly step?: number;
  /** `canaryRevision`, or the revision label of the new pods. */
  readonly revision?: string;
}

export function whyNotApprove(release: Release, { step, revision }: Expected = {}): Objection | undefined {
  const { rollout } = release;
  const [{ name }, wanted, progress] = [rollout.metadata, "step waiting for approval", progressOf(rollout.status)];
  const idle = whyNotRunning(release, /^(InRolling|Paused)$/, wanted);
  if (idle || !progress) return idle;
  const { currentStepIndex, currentStepState, canaryRevision } = progress;
  if (revision !== undefined && !namesRevision(progress, revision))
    return {
      message: `Rollout ${name} is releasing revision ${canaryRevision}, not ${revision}; nothing was approved`,
    };
  if (step !== undefined && step !== currentStepIndex)
    return { message: `Rollout ${name} is at step ${currentStepIndex}, not ${step}; nothing was approved` };
  if (currentStepState === APPROVAL.currentStepState)
    return { message: `Step ${currentStepIndex} of Rollout ${name} is approved already.`, already: true };
  return currentStepState === "StepPaused" ? undefined : hasNo(rollout, wanted);
}

export async function approveRelease(access: Access, release: Release, expected: Expected = {}): Promise<Change> {
  const [{ rollout }, objection] = [release, whyNotApprove(release, expected)];
  if (objection) return declined(ROLLOUTS, rollout, objection);
  const step = `Step ${progressOf(rollout.status)?.currentStepIndex} of Rollout ${rollout.metadata.name}`;
  return steer(access, rollout, APPROVAL, `${step} is approved.${whatRemains(rollout)}`);
}

export function approve(access: Access, name: string, expected: Expected): Promise<string> {
  return attempting(access, name, (release) => approveRelease(access, release, expected));
}

function whatRemains(rollout: Rollout): string {
  if (rollout.spec.strategy.paused) return ` It goes on after ${rolloutHint("resume", rollout)}.`;
  const { canaryReplicas = 0, canaryReadyReplicas = 0 } = progressOf(rollout.status) ?? {};
  return canaryReadyReplicas < canaryReplicas ? " It goes on once enough of the new pods are ready." : "";
}

export function whyNotPromote(release: Release): Objection | undefined {
  return whyNotRunning(release, /^(Initializing|InRolling|Paused)$/, "steps left to skip");
}

export async function promoteRelease(access: Access, release: Release): Promise<Change> {
  const [{ rollout }, objection] = [release, whyNotPromote(release)];
  if (objection) return declined(ROLLOUTS, rollout, objection);
  const message = `Rollout ${rollout.metadata.name} skips its remaining steps, once any gates have passed.`;
  return steer(access, rollout, { promoteFull: true }, message + whatRemains(rollout));
}

export function promote(access: Access, name: string): Promise<string> {
  return attempting(access, name, (release) => promoteRelease(access, release));
}

/** Without `all` of the revisions, it takes the stable one to exist. */
export function whyNotAbort({ rollout, workload }: Release, all?: readonly HistoryEntry[]): Objection | undefined {
  const [{ name }, hold, progress] = [rollout.metadata, holdOf(workload), progressOf(rollout.status)];
  if (hold?.rejected)
    return { message: `Rollout ${name} is rolled back already: ${hold.rejected.message}.`, already: true };
  const reason = findCondition(rollout.status?.conditions, "Progressing")?.reason ?? "";
  if (!hold || !progress || !/^(Initializing|InRolling|Paused|Finalising)$/.test(reason))
    return hasNo(rollout, "release to abort");
  if (!isCurrent(rollout, workload))
    return { message: `Rollout ${name} has yet to begin the release of the present template; try again in a moment` };
  if (hold.unchanged || progress.podTemplateHash === hold.stable)
    return hasNo(rollout, "release to abort", "the workload has its stable template");
  if (all && !all.some(({ stable }) => stable))
    return { message: `the stable revision of Rollout ${name} no longer exists; apply a template that works` };
  return undefined;
}

export async function abortRelease(access: Access, release: Release): Promise<Change> {
  const { rollout } = release;
  const objection = whyNotAbort(release) ?? whyNotAbort(release, await historyOf(access, release));
  if (objection) return declined(ROLLOUTS, rollout, objection);
  const message = `Rollout ${rollout.metadata.name} is being rolled back. The workload keeps its template, and stays held.`;
  return steer(access, rollout, { abort: true }, message);
}

export function abort(access: Access, name: string): Promise<string> {
  return attempting(access, name, (release) => abortRelease(access, release));
}

/** A value that the annotation has never had. */
function nextRetry({ metadata }: Rollout): object {
  return { [ROLLOUT_ANNOTATION.retry]: digest([metadata.uid, metadata.resourceVersion]) };
}

export function whyNotRetry({ rollout, workload }: Release): Objection | undefined {
  return !holdOf(workload)?.rejected || rollout.spec.disabled ? hasNo(rollout, "rolled-back release") : undefined;
}

export async function retryRelease(access: Access, release: Release): Promise<Change> {
  const [{ rollout }, objection] = [release, whyNotRetry(release)];
  if (objection) return declined(ROLLOUTS, rollout, objection);
  const when = restsRolledBack(rollout) ? "" : ", once its pods are back";
  return annotate(
    access,
    rollout,
    nextRetry(rollout),
    `Rollout ${rollout.metadata.name} starts the same revision again${when}.`,
  );
}

export function retry(access: Access, name: string): Promise<string> {
  return attempting(access, name, (release) => retryRelease(access, release));
}

export function override(access: Access, name: string, { revision }: Pick<Expected, "revision"> = {}): Promise<string> {
  return attempting(access, name, async ({ rollout, workload }) => {
    const [hold, progress] = [holdOf(workload), progressOf(rollout.status)];
    if (!hold || !progress || !isCurrent(rollout, workload) || isGoingBack(hold))
      throw new Error(hasNo(rollout, "release to override").message);
    const { canaryRevision } = progress;
    if (revision !== undefined && !namesRevision(progress, revision))
      throw new Error(
        `Rollout ${name} is releasing revision ${canaryRevision}, not ${revision}; nothing was overridden`,
      );
    // An override starts a rolled-back revision once. After an abort, it takes a retry.
    const again = hold.rejected && nextRetry(rollout);
    const message = `The gates of Rollout ${name} only observe revision ${canaryRevision}${again ? ", which starts again" : ""}.`;
    return annotate(access, rollout, { [ROLLOUT_ANNOTATION.override]: canaryRevision, ...again }, message);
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
