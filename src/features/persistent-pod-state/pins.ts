/** What a record does to a pod. */
import { type PersistentPodState, type PodRecord, STATE_ANNOTATION } from "#api/persistent-pod-state/schema";
import { isWeight } from "#api/persistent-pod-state/validate";
import { compact, jsonEqual } from "#kube/json";
import { annotated, entry, isLabelKey, isLabelValue, type PodSpec, type StringMap, type WholePod } from "#kube/objects";
import { matches } from "#kube/selector";

/** The entries of a map that have one of these keys. */
export function picked(map: StringMap | undefined, keys: readonly string[]): StringMap | undefined {
  return compact(Object.fromEntries(keys.map((key) => [key, entry(map, key)]))) as StringMap | undefined;
}

export function recordOf({ status }: PersistentPodState, pod: string): PodRecord | undefined {
  return entry(status?.podStates, pod);
}

export const requiredKeys = ({ spec }: PersistentPodState): readonly string[] =>
  spec.requiredPersistentTopology?.keys ?? [];

export function describeLabels(labels: StringMap): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(", ");
}

/** People edit the status too, and a label that the server would refuse must not keep the pod from being created. */
function usable(record: PodRecord, keys: readonly string[]): [string, string][] {
  return Object.entries(picked(record.nodeTopologyLabels, keys) ?? {}).filter(
    ([key, value]) => isLabelKey(key) && isLabelValue(value),
  );
}

/** Whether the pod itself names the label's value, or rules this one out. Either is how a template moves a pod. */
function decides({ nodeSelector, affinity }: PodSpec, key: string, value: string): boolean {
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const rulesOut = ({ matchExpressions }: (typeof terms)[number]): boolean =>
    (matchExpressions ?? []).some(
      (each) =>
        each.key === key &&
        !["Gt", "Lt"].includes(each.operator) &&
        !matches({ matchExpressions: [each] }, { [key]: value }),
    );
  return entry(nodeSelector, key) !== undefined || (terms.length > 0 && terms.every(rulesOut));
}

/** The pod with the record's required labels in its `nodeSelector`, and the preferred ones in its affinity. */
export function pinned(pod: WholePod, state: PersistentPodState): WholePod {
  const record = recordOf(state, pod.metadata.name);
  if (!record || !compact({ ...record.nodeTopologyLabels })) return pod;
  const { nodeSelector, affinity } = pod.spec;
  const required = usable(record, requiredKeys(state)).filter(([key, value]) => !decides(pod.spec, key, value));
  const own = affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  const preferred = (state.spec.preferredPersistentTopology ?? [])
    .map(({ weight, preference }) => {
      const matchExpressions = usable(record, preference.keys).map(([key, value]) => ({
        key,
        operator: "In",
        values: [value],
      }));
      return { weight, preference: { matchExpressions } };
    })
    .filter((term) => isWeight(term.weight) && term.preference.matchExpressions.length > 0)
    // A pod can be reviewed twice.
    .filter((term) => !own.some((each) => jsonEqual(each, term)));
  const nodeAffinity = {
    ...affinity?.nodeAffinity,
    preferredDuringSchedulingIgnoredDuringExecution: [...own, ...preferred],
  };
  const spec = {
    ...pod.spec,
    ...(required.length > 0 && { nodeSelector: { ...nodeSelector, ...Object.fromEntries(required) } }),
    ...(preferred.length > 0 && { affinity: { ...affinity, nodeAffinity } }),
  };
  return annotated({ ...pod, spec }, { [STATE_ANNOTATION.injected]: state.metadata.name });
}

/** The required labels that admission has put on this pod from a record, which may have been forgotten since. */
export function pinsOn({ metadata, spec }: WholePod, state: PersistentPodState): StringMap | undefined {
  if (metadata.annotations?.[STATE_ANNOTATION.injected] !== state.metadata.name) return undefined;
  const recorded = recordOf(state, metadata.name)?.nodeTopologyLabels;
  const keys = requiredKeys(state).filter((key) => !recorded || entry(recorded, key) === entry(spec.nodeSelector, key));
  return picked(spec.nodeSelector, keys);
}
