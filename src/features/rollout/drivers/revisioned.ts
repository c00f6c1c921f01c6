/** What the kinds that keep ControllerRevisions, and own their pods directly, have in common. */

import { LABEL } from "../../../api/keys.ts";
import type { IntOrPercent } from "../../../kube/int-or-percent.ts";
import { isControlledBy } from "../../../kube/meta.ts";
import type { KubeObject, PodTemplate } from "../../../kube/types.ts";
import type { Context } from "../../../runtime/feature.ts";
import { byOwnerUid } from "../../../runtime/source.ts";
import type { View } from "../../../runtime/view.ts";
import { isReady } from "../../../workload/availability.ts";
import { isActive, type Pod, podSource } from "../../../workload/pod.ts";
import { hashOf, type Revision, readRevision, revisionHashOf, storedRevisions } from "../../../workload/revisions.ts";
import { defaultTemplate } from "../../../workload/template-admission.ts";
import { meaningOf } from "../../../workload/template-form.ts";
import { type Driver, hasCaughtUp, type Observed, type Target } from "../driver.ts";

/** A partition that holds every pod of a kind whose partition is an integer. */
export const HOLD_ALL = 32_767;

interface Rolling extends Target {
  readonly spec: Target["spec"] & { readonly updateStrategy?: { readonly rollingUpdate?: object } };
}

export function withRolling<Set extends Rolling>(
  set: Set,
  fields: { readonly partition?: IntOrPercent; readonly paused?: boolean },
): Set {
  const { updateStrategy } = set.spec;
  const rollingUpdate = { ...updateStrategy?.rollingUpdate, ...fields };
  return { ...set, spec: { ...set.spec, updateStrategy: { ...updateStrategy, rollingUpdate } } };
}

/** For a kind whose admission writes pod defaults into its template. */
export function sameOnceDefaulted({ spec }: Target, { spec: { template } }: Target, { gates }: Context): boolean {
  return meaningOf(defaultTemplate(spec.template, template, gates)).text === meaningOf(template).text;
}

/** Terminating and finished ones included. */
export function podsOf(view: View, owner: KubeObject): Pod[] {
  return view.find(podSource, byOwnerUid, owner.metadata.uid).filter((pod) => isControlledBy(pod, owner));
}

/** Oldest first. */
export function revisionsOf(view: View, workload: Target): Revision[] {
  return storedRevisions(view, workload).flatMap((stored) => readRevision(stored) ?? []);
}

/** A DaemonSet's status names no current revision, so the one before the update stands in for it. */
export function withPrevious(revisions: readonly Revision[], update: string | undefined): Revisions {
  return { update, current: revisions.findLast(({ hash }) => hash !== hashOf(update ?? ""))?.hash };
}

interface Revisions {
  readonly update?: string;
  readonly current?: string;
}

/** The revisions are given as pods' labels spell them. */
export function observeRevisions(
  view: View,
  workload: Target,
  replicas: number,
  { update = "", current }: Revisions,
): Observed {
  const pods = podsOf(view, workload).filter(isActive);
  const updated = pods.filter((pod) => pod.metadata.labels?.[LABEL.revision] && revisionHashOf(pod) === hashOf(update));
  return {
    replicas,
    settled: hasCaughtUp(workload) && update !== "",
    revision: update,
    podTemplateHash: update,
    stableRevision: current,
    rollingBack: update === current && updated.length < pods.length,
    pods,
    updated,
    ready: updated.filter(isReady).length,
  };
}

export const earlierRevision: Driver["earlierTemplate"] = (
  workload,
  stableRevision,
  { view },
): PodTemplate | undefined => {
  const present = meaningOf(workload.spec.template).text;
  const found = revisionsOf(view, workload).findLast(({ hash, template }) =>
    stableRevision ? hash === hashOf(stableRevision) : meaningOf(template).text !== present,
  );
  return found && { metadata: found.template.metadata, spec: found.template.spec };
};

/** Edits by hand pass, as they do in Kruise Rollouts. But one that lets pods through is rarely meant. */
export function liftWarning(field: string, lifted: boolean): string[] {
  return lifted ? [`${field}: this lets pods through ahead of the Rollout's steps`] : [];
}
