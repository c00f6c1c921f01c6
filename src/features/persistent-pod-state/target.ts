/** The workload that a PersistentPodState is about. */
import { type PersistentPodState, POD_STATES } from "#api/persistent-pod-state/schema";
import { object } from "#api/schema";
import { WantedOrdinals } from "#api/statefulset/ordinals";
import type { StatefulSetSpec } from "#api/statefulset/schema";
import { accepted } from "#kube/client/client";
import { byAge, isSubdomain, isTerminating, type KubeObject } from "#kube/objects";
import { pathOf, type Resource } from "#kube/resource";
import type { Context } from "#runtime/context";
import type { Plan } from "#runtime/plan";
import { askOne, type Index, type Source, source, type View } from "#runtime/view";
import { discoverKind, type Reference, referenceKey, statefulSetSource } from "#workload/owners/controllers";
import {
  configurationOf,
  isOfKind,
  KIND_FIELDS,
  type KindList,
  type ListedKind,
  listedKind,
} from "#workload/owners/custom-kinds";
import { advancedStatefulSetSource } from "#workload/sources";

export const stateSource = source(POD_STATES);

export interface StatefulWorkload extends KubeObject {
  readonly spec?: Partial<Pick<StatefulSetSpec, "replicas" | "selector" | "ordinals" | "reserveOrdinals">>;
}

export const BUILT_IN: readonly Source<StatefulWorkload>[] = [statefulSetSource, advancedStatefulSetSource];

export const CUSTOM_KINDS: KindList<ListedKind> = {
  key: "PPS_Watch_Custom_Workload_WhiteList",
  entry: object("", KIND_FIELDS),
};

/** By default the chart lets the manager list other projects' kinds, but not get or watch them. */
export const CUSTOM_POLL = 15_000;

export function builtInSource(reference: Reference): Source<StatefulWorkload> | undefined {
  return BUILT_IN.find(({ resource }) => isOfKind(reference, resource));
}

const byTarget: Index<PersistentPodState> = ({ metadata, spec }) =>
  spec?.targetRef ? [referenceKey(metadata.namespace, spec.targetRef)] : [];

/** Admission allows one. If several were stored all the same, the oldest is in force. */
export function statesFor(view: View, namespace: string | undefined, workload: Reference): PersistentPodState[] {
  return view.find(stateSource, byTarget, referenceKey(namespace, workload)).toSorted(byAge);
}

export interface Target extends Pick<Plan, "follows" | "wakeAt"> {
  /** Absent if it is missing or being deleted. */
  readonly workload?: StatefulWorkload;
  /** Why nobody can say whether it exists. */
  readonly unknown?: string;
}

const present = (workload: StatefulWorkload | undefined): Target =>
  workload && !isTerminating(workload) ? { workload } : {};

export function notReadable({ plural, group }: Resource): string {
  return `the manager may not list ${plural}.${group}; add the group to the chart's installation.roleListGroups`;
}

function readCustom({ metadata: { namespace }, spec: { targetRef } }: PersistentPodState, view: View): Target {
  const { resource } = discoverKind(view, targetRef) ?? {};
  if (!resource) return { unknown: `the cluster does not serve ${targetRef.kind} in ${targetRef.apiVersion}` };
  const query = { fieldSelector: `metadata.name=${targetRef.name}` };
  const response = askOne(view, { method: "GET", path: pathOf(resource, { namespace }), query });
  if (response.code === 403) return { unknown: notReadable(resource) };
  const { items: [found] = [] } = accepted(response) as { readonly items?: readonly StatefulWorkload[] };
  // Its other fields may mean anything.
  const replicas = Number.isInteger(found?.spec?.replicas) ? found?.spec?.replicas : 0;
  return present(found && { metadata: found.metadata, spec: { replicas } });
}

function customTarget(state: PersistentPodState, context: Context): Target {
  const follows = [configurationOf(context)];
  const listed = listedKind(CUSTOM_KINDS, state.spec.targetRef, context);
  return typeof listed === "string"
    ? { unknown: listed, follows }
    : { ...readCustom(state, context.view), follows, wakeAt: context.now + CUSTOM_POLL };
}

export function targetOf(state: PersistentPodState, context: Context): Target {
  const { metadata, spec } = state;
  if (!isSubdomain(spec.targetRef.name)) return {};
  const builtIn = builtInSource(spec.targetRef);
  return builtIn
    ? present(context.view.get(builtIn, { namespace: metadata.namespace, name: spec.targetRef.name }))
    : customTarget(state, context);
}

/** Whether the workload wants a pod of this name. One with no ordinal is never scaled away. */
export function wantedBy(
  { spec: { targetRef } }: PersistentPodState,
  { spec = {} }: StatefulWorkload,
  { gates }: Context,
): (name: string) => boolean {
  // Our gate has no say in where a native StatefulSet starts.
  const isOurs = builtInSource(targetRef) === advancedStatefulSetSource;
  const wanted = new WantedOrdinals(spec, isOurs ? gates : { StatefulSetStartOrdinal: true });
  return (name) => {
    const digits = /-(\d{1,15})$/.exec(name)?.[1];
    return digits === undefined || wanted.rankOf(Number(digits)) !== undefined;
  };
}
