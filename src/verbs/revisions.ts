/** A workload's history, and going back in it. */
import { UNDO_FIELD_MANAGER } from "#api/rollout/keys";
import type { UnitedDeployment } from "#api/united-deployment/schema";
import type { Change, HistoryEntry, Objection } from "#features/rollout/commands";
import { declined, historyOf, revisionsOf } from "#features/rollout/commands";
import { CHANGE_CAUSE, hasCaughtUp, type ReleaseTarget } from "#features/rollout/kinds/kind";
import type { UndoOptions } from "#features/rollout/undo";
import { undoRelease } from "#features/rollout/undo";
import { readSubsetTemplate, specMeaning, revisionsOf as unitedRevisionsOf } from "#features/united-deployment/history";
import { type SubsetTemplate, subsetTemplateOf } from "#features/united-deployment/workload-kinds";
import { type Access, changeObject, retryingConflicts } from "#kube/client/change";
import { jsonEqual } from "#kube/json";
import { annotated, type KubeObject } from "#kube/objects";
import { decideWith } from "#runtime/cache/cache-view";
import { askingView } from "#runtime/cache/live-view";
import { hashOf } from "#workload/revisions/revisions";
import { withoutUnset } from "#workload/templates/canonical-form";
import { DEPLOYMENT, releaseKindOf, resourceOf } from "./kinds.ts";
import { hint, readToChange, readWorkload, releaseOf, type Target, titleOf } from "./target.ts";

interface Revision extends HistoryEntry {
  /** A UnitedDeployment's revision is a whole workload's template. */
  readonly subsets?: SubsetTemplate;
}

async function unitedHistory({ client, namespace }: Access, united: UnitedDeployment): Promise<Revision[]> {
  const view = askingView(client, namespace);
  const present = subsetTemplateOf(united.spec.template);
  return (await decideWith(() => unitedRevisionsOf(view, united))).flatMap((stored) => {
    const { name, creationTimestamp: created } = stored.metadata;
    const subsets = readSubsetTemplate(stored);
    if (!subsets) return [];
    const current = hasCaughtUp(united)
      ? name === united.status?.updatedRevision
      : subsets.subsetKind === present?.subsetKind &&
        jsonEqual(specMeaning(subsets.template), specMeaning(present.template));
    const { template } = subsets.template.spec;
    return [{ number: stored.revision, label: hashOf(name), created, template, current, stable: false, subsets }];
  });
}

/** Oldest first, and with no regard to a Rollout. */
export async function ownHistory(access: Access, { type }: Target, object: KubeObject): Promise<Revision[]> {
  const kind = releaseKindOf(type);
  if (!kind) return unitedHistory(access, object as UnitedDeployment);
  const workload = object as ReleaseTarget & { readonly status?: { readonly updateRevision?: string } };
  // A revision of OpenKruise's lacks the fields that it does not know, so only the status ties it to the template.
  const named = hasCaughtUp(workload) && workload.status?.updateRevision;
  return (await revisionsOf(access.client, kind, workload)).map((revision) =>
    named && hashOf(named) === hashOf(revision.label) ? { ...revision, current: true } : revision,
  );
}

/** Oldest first. */
export async function workloadHistory(access: Access, target: Target): Promise<HistoryEntry[]> {
  const workload = await readWorkload(access, target);
  const release = await releaseOf(access, target, workload);
  if (release) return historyOf(access, release);
  return (await ownHistory(access, target, workload)).map(({ subsets: _, ...entry }) => entry);
}

function returnedTo({ template, cause, subsets }: Revision, workload: KubeObject): KubeObject {
  if (!subsets) {
    const set = workload as ReleaseTarget;
    // Otherwise the cause of the change that is being undone would be copied to the revision.
    return annotated({ ...set, spec: { ...set.spec, template } }, { [CHANGE_CAUSE]: cause });
  }
  const [united, { key }] = [workload as UnitedDeployment, subsets.subsetKind];
  const returned = { ...united, spec: { ...united.spec, template: { [key]: withoutUnset(subsets.template, key) } } };
  return returned;
}

/** For a workload with no Rollout: the revision that an undo puts back, or why it puts back none. */
export function ownDestination(
  target: Target,
  workload: KubeObject,
  all: readonly Revision[],
  toRevision?: number,
): Revision | Objection {
  const [title, { metadata }] = [titleOf(target), workload];
  // Kubernetes records no revision for a paused Deployment, so its present template would be lost.
  if (target.type.counts?.(workload).paused && target.type === DEPLOYMENT)
    return { message: `${title} is paused; first run ${hint(metadata, "rollout resume", target)}` };
  const to = all.findLast(({ number, current }) => (toRevision ? number === toRevision : !current));
  const missing = toRevision ? `revision ${toRevision}` : "earlier revision to go back to";
  if (!to) return { message: `${title} has no ${missing}; see ${hint(metadata, "rollout history", target)}` };
  if (to.current) return { message: `Already on revision ${to.number}.`, already: true };
  const subsetKind = to.subsets?.subsetKind;
  if (subsetKind && !(workload as UnitedDeployment).spec.template?.[subsetKind.key])
    return {
      message: `revision ${to.number} has a ${subsetKind.title} for each subset, so going back would delete the present workloads and their pods; to do that, apply its manifest`,
    };
  return to;
}

/** One attempt, for a workload with no Rollout. */
export async function returnOwnTo(
  access: Access,
  target: Target,
  before: KubeObject,
  to: Revision | Objection,
): Promise<Change> {
  const resource = resourceOf(target.type);
  if ("message" in to) return declined(resource, before, to);
  const written = await changeObject(access, resource, { before, after: returnedTo(to, before) }, UNDO_FIELD_MANAGER);
  const paused = target.type.counts?.(before).paused ? " Its update is paused." : "";
  return { ...written, resource, message: `${titleOf(target)} has the template of revision ${to.number}.${paused}` };
}

/** Goes to `toRevision` or, as in kubectl, to the revision before the present one if that is absent or 0. */
export function undoWorkload(access: Access, target: Target, options: UndoOptions): Promise<Change> {
  const toRevision = options.toRevision || undefined;
  return retryingConflicts(async () => {
    const before = await readToChange(access, target);
    const release = await releaseOf(access, target, before);
    if (release) return undoRelease(access, release, { ...options, toRevision });
    const to = ownDestination(target, before, await ownHistory(access, target, before), toRevision);
    return returnOwnTo(access, target, before, to);
  });
}
