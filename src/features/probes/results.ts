/** What probes' results do to a pod. */
import { ANNOTATION } from "#api/keys";
import type { MarkerPolicy, MarkerProbe, ProbeState } from "#api/probes/schema";
import { findCondition } from "#kube/conditions";
import { compact, compareText } from "#kube/json";
import { entry } from "#kube/objects";
import { type Action, type ActionType, act } from "#runtime/actions";
import { markerCostKey } from "#workload/pod/deletion-cost";
import { isKeptAnnotation, type Pod, patchPod } from "#workload/pod/pod";

const MARK_POD: ActionType = { what: "mark pod" };

export interface ProbeResult {
  readonly probe: MarkerProbe;
  readonly state: ProbeState;
}

type Side = "labels" | "annotations";

/** Null removes a key. Setting wins over removing, and the first probe over later ones, so two probes never flip it. */
function wanted(results: readonly ProbeResult[], side: Side): Map<string, string | null> {
  const values = new Map<string, string | null>();
  for (const { probe, state } of results) {
    const policies = probe.markerPolicy ?? [];
    const other = policies.findLast((policy: MarkerPolicy) => policy.state !== state.state);
    for (const key of Object.keys(other?.[side] ?? {})) if (!values.has(key)) values.set(key, null);
    const own = policies.find((policy) => policy.state === state.state);
    for (const [key, value] of Object.entries(own?.[side] ?? {})) values.set(key, values.get(key) ?? value);
  }
  return values;
}

function changes(pod: Pod, side: Side, values: Iterable<[string, string | null]>): Record<string, string | null> {
  return Object.fromEntries([...values].filter(([key, value]) => (entry(pod.metadata[side], key) ?? null) !== value));
}

/** The cache drops unknown annotations, so the pod lists those that probes set. Until then we cannot compare them. */
function annotationChanges(pod: Pod, results: readonly ProbeResult[]): Record<string, string | null> {
  const keyFor = (key: string): string => (key === ANNOTATION.deletionCost ? markerCostKey(pod) : key);
  const values = new Map([...wanted(results, "annotations")].map(([key, value]) => [keyFor(key), value]));
  const listed = pod.metadata.annotations?.[ANNOTATION.probeAnnotations]?.split(",") ?? [];
  const unseen = [...values].filter(([key]) => !isKeptAnnotation(key) && !listed.includes(key));
  const list = [...listed, ...unseen.map(([key]) => key)].sort(compareText).join(",");
  return {
    ...changes(pod, "annotations", values),
    ...(unseen.length > 0 && { ...Object.fromEntries(unseen), [ANNOTATION.probeAnnotations]: list }),
  };
}

function conditionChanges(pod: Pod, results: readonly ProbeResult[]): object[] {
  return results.flatMap(({ probe: { podConditionType: type }, state }, i) => {
    if (!type || results.findIndex(({ probe }) => probe.podConditionType === type) !== i) return [];
    const status = state.state === "Succeeded" ? "True" : "False";
    const old = findCondition(pod.status.conditions, type);
    if (old?.status === status && (old.message ?? "") === (state.message ?? "")) return [];
    const { lastProbeTime, lastTransitionTime } = state;
    return [{ type, status, message: state.message || null, lastProbeTime, lastTransitionTime }];
  });
}

/** On a virtual node the provider runs the probes and writes the conditions. */
export function resultsInConditions(pod: Pod, probes: readonly MarkerProbe[]): ProbeResult[] {
  return probes.flatMap((probe) => {
    const { status, message } = findCondition(pod.status.conditions, probe.podConditionType ?? "") ?? {};
    if (status !== "True" && status !== "False") return [];
    return [{ probe, state: { name: probe.name, state: status === "True" ? "Succeeded" : "Failed", message } }];
  });
}

/** One write to `pods/status` carries the metadata too. */
export function markPod(pod: Pod, results: readonly ProbeResult[]): Action[] {
  const metadata = compact({
    labels: compact(changes(pod, "labels", wanted(results, "labels"))),
    annotations: compact(annotationChanges(pod, results)),
  });
  const conditions = conditionChanges(pod, results);
  if (!metadata && conditions.length === 0) return [];
  const body = { metadata, status: conditions.length > 0 ? { conditions } : undefined };
  return [
    act(
      MARK_POD,
      pod.metadata.name,
      results.map(({ state }) => `probe ${state.name} is ${state.state}`).join(", "),
      patchPod(pod, body, metadata?.annotations?.[markerCostKey(pod)] === undefined ? "uid" : "version", "status"),
    ),
  ];
}
