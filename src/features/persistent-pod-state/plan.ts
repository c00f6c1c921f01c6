/** Keeps the records of one PersistentPodState. */
import type { PersistentPodState, PodRecord } from "#api/persistent-pod-state/schema";
import { compact, compareText } from "#kube/json";
import { some } from "#kube/lists";
import { isTerminating, type StringMap } from "#kube/objects";
import { required } from "#kube/problem";
import { PODS } from "#kube/resource";
import { selectorText } from "#kube/selector";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { type Plan, type Wait, waitReason } from "#runtime/plan";
import { listLive, type View } from "#runtime/view";
import { byController, referenceKey } from "#workload/owners/controllers";
import { isActive, type Pod, podSource, readySince } from "#workload/pod/pod";
import { nodeSource } from "#workload/sources";
import { HALTS, invalidSpec } from "#workload/status/wait-reasons";
import { picked, recordOf, requiredKeys } from "./pins.ts";
import { strandedWait } from "./stranded.ts";
import { type StatefulWorkload, statesFor, targetOf, wantedBy } from "./target.ts";

const TARGET_UNKNOWN = waitReason(
  "TargetUnknown",
  "list the kind and let the manager read it; the records are kept meanwhile",
);
const LABEL_MISSING = waitReason("TopologyLabelMissing", "correct the key, or give the nodes that label");
const DUPLICATE = waitReason("DuplicateTarget", "delete one of the two", HALTS);

type Records = Readonly<Record<string, PodRecord>>;

export function podsOf({ metadata, spec }: PersistentPodState, view: View): readonly Pod[] {
  return view.find(podSource, byController, referenceKey(metadata.namespace, spec?.targetRef ?? {}));
}

/** By the pod's UID. The cache has only Trimtab's own annotations, so these are read from the server. */
function savedAnnotations(
  { metadata, spec }: PersistentPodState,
  workload: StatefulWorkload,
  view: View,
): Map<string, StringMap | undefined> | undefined {
  const keys = spec.persistentPodAnnotations?.map(({ key }) => key) ?? [];
  if (keys.length === 0) return undefined;
  const labelSelector = workload.spec?.selector && selectorText(workload.spec.selector);
  const pods = listLive(view, PODS, metadata.namespace, { labelSelector });
  return new Map(pods.map((pod) => [pod.metadata.uid, picked(pod.metadata.annotations, keys)]));
}

/** The places of the pods that are ready now. */
function freshRecords(state: PersistentPodState, workload: StatefulWorkload, view: View): Records {
  const keys = [
    ...requiredKeys(state),
    ...(state.spec.preferredPersistentTopology ?? []).flatMap(({ preference }) => preference.keys),
  ];
  const ready = podsOf(state, view).filter((pod) => isActive(pod) && readySince(pod) !== undefined);
  const saved = ready.length > 0 ? savedAnnotations(state, workload, view) : undefined;
  const records = ready.flatMap(({ metadata: { name, uid }, spec: { nodeName } }): [string, PodRecord][] => {
    const node = nodeName && view.get(nodeSource, { name: nodeName });
    // With its node or the pod itself gone, what was recorded earlier is the better record.
    if (!node || saved?.has(uid) === false) return [];
    // A node that registers again lacks its labels for a while, and the pod has not moved.
    const earlier = recordOf(state, name);
    const labels = { ...(earlier?.nodeName === nodeName && earlier?.nodeTopologyLabels), ...node.metadata.labels };
    return [[name, { nodeName, nodeTopologyLabels: picked(labels, keys), annotations: saved?.get(uid) }]];
  });
  return Object.fromEntries(records);
}

/** The names of the stored records that are due to be dropped. */
function expired(state: PersistentPodState, context: Context): string[] {
  const names = Object.keys(state.status?.podStates ?? {});
  const { workload, unknown } = targetOf(state, context);
  if (!workload) return unknown ? [] : names;
  if (state.spec.persistentPodStateRetentionPolicy === "WhenDeleted") return [];
  const isWanted = wantedBy(state, workload, context);
  const unwanted = names.filter((name) => !isWanted(name));
  const active = unwanted.length > 0 ? podsOf(state, context.view).filter(isActive) : [];
  const running = new Set(active.map(({ metadata }) => metadata.name));
  return unwanted.filter((name) => !running.has(name));
}

function keptRecords(state: PersistentPodState, context: Context): Records {
  const stored = state.status?.podStates ?? {};
  const due = new Set(expired(state, context));
  if (due.size === 0) return stored;
  // A dropped record cannot be had back, so the cache alone does not decide it.
  const confirmed = new Set(expired(state, { ...context, view: liveView(context.view, state.metadata.namespace) }));
  return Object.fromEntries(Object.entries(stored).filter(([name]) => !(due.has(name) && confirmed.has(name))));
}

/** One for each required label that some record lacks. */
export function unpinnedWaits(state: PersistentPodState, records: Records = {}): Wait[] {
  return requiredKeys(state).flatMap((key): Wait[] => {
    const pods = Object.keys(records).filter((name) => !picked(records[name]?.nodeTopologyLabels, [key]));
    const message = `the label ${key} does not pin ${some(pods.sort(compareText))}, whose node had no such label`;
    return pods.length > 0 ? [{ reason: LABEL_MISSING, message, event: "Warning", passive: true }] : [];
  });
}

export function planState(state: PersistentPodState, context: Context): Plan {
  const { metadata, spec } = state;
  const { view } = context;
  if (!spec?.targetRef) return { waits: [invalidSpec(required("spec.targetRef"))] };
  if (isTerminating(state)) return {};
  const [first] = statesFor(view, metadata.namespace, spec.targetRef);
  if (first && first.metadata.uid !== metadata.uid) {
    const message = `PersistentPodState ${first.metadata.name} has the same target, and is the one in force`;
    return { waits: [{ reason: DUPLICATE, message, event: "Warning", passive: true }] };
  }
  const { workload, unknown, follows, wakeAt } = targetOf(state, context);
  const podStates = compact({ ...keptRecords(state, context), ...(workload && freshRecords(state, workload, view)) });
  const stranded = podsOf(state, view).flatMap((pod) => strandedWait(state, pod, view) ?? []);
  return {
    status: { observedGeneration: metadata.generation, podStates },
    waits: [
      ...(unknown ? [{ reason: TARGET_UNKNOWN, message: unknown, event: "Warning", passive: true } as const] : []),
      ...stranded,
      ...unpinnedWaits(state, podStates),
    ],
    follows,
    wakeAt,
    urgent: true,
  };
}
