import { asks, specAskedBy } from "#api/persistent-pod-state/annotations";
import { podStateKind } from "#api/persistent-pod-state/kind";
import { type PersistentPodState, POD_STATES, STATE_ANNOTATION } from "#api/persistent-pod-state/schema";
import { count, some } from "#kube/lists";
import { keyOf } from "#kube/objects";
import type { Context } from "#runtime/context";
import type { View } from "#runtime/view";
import { isActive, type Pod, readySince } from "#workload/pod/pod";
import { nodeSource } from "#workload/sources";
import type { Inspector } from "#workload/status/inspector";
import { bad, busy, describePod, good, type Overview, UNSEEN, viewerOf } from "#workload/status/overview";
import { describeLabels, picked, recordOf, requiredKeys } from "./pins.ts";
import { podsOf, unpinnedWaits } from "./plan.ts";
import { obstacleAt, strandedWait } from "./stranded.ts";
import { BUILT_IN, stateSource } from "./target.ts";

const targetName = ({ spec }: PersistentPodState): string => `${spec?.targetRef?.kind} ${spec?.targetRef?.name}`;

function keyLists(state: PersistentPodState): string[] {
  const preferred = (state.spec.preferredPersistentTopology ?? []).flatMap(({ preference }) => preference.keys);
  return Object.entries({ required: requiredKeys(state), preferred }).flatMap(([sort, keys]) =>
    keys.length > 0 ? `${sort} ${keys.join(" and ")}` : [],
  );
}

function overview(state: PersistentPodState, view: View, now: number): Overview | undefined {
  const { metadata, spec, status } = state;
  if (!spec?.targetRef) return undefined;
  const pods = podsOf(state, view);
  const records = Object.entries(status?.podStates ?? {}).map(([name, { nodeName = "-", nodeTopologyLabels }]) => {
    const required = picked(nodeTopologyLabels, requiredKeys(state));
    const obstacle = required && obstacleAt(required, view);
    const place = `${required ? describeLabels(required) : "-"}${obstacle ? ` (${obstacle})` : ""}`;
    return { cells: [name, nodeName, place], health: obstacle ? "bad" : "good" } as const;
  });
  const active = pods.filter(isActive);
  const done = count(active, (pod) => recordOf(state, pod.metadata.name));
  const [trouble] = [
    ...pods.flatMap((pod) => strandedWait(state, pod, view) ?? []),
    ...unpinnedWaits(state, status?.podStates),
  ];
  const usual =
    active.length === 0
      ? busy(`${targetName(state)} has no pods.`)
      : done < active.length
        ? busy("A pod is recorded once it is ready.")
        : good("Every pod has a record.");
  return {
    facts: [targetName(state), ...keyLists(state)],
    progress: { done, total: active.length, label: "recorded" },
    verdict: trouble
      ? bad(`${trouble.reason.name}: ${trouble.message}. To go on, ${trouble.remedy ?? trouble.reason.remedy}.`)
      : status?.observedGeneration === metadata.generation
        ? usual
        : UNSEEN,
    table: { headings: ["RECORD", "LAST NODE", "MUST RETURN TO"], rows: records },
    revisions: [],
    pods: pods.map((pod) => ({ pod, revision: "", updated: false, ...describePod(pod, 0, now) })),
  };
}

function effects(state: PersistentPodState, _: unknown, view: View): string[] {
  const ready = podsOf(state, view).filter((pod) => isActive(pod) && readySince(pod) !== undefined);
  const places = ready.flatMap(({ metadata, spec }) => {
    const required = picked(view.get(nodeSource, { name: spec.nodeName ?? "" })?.metadata.labels, requiredKeys(state));
    return required ? `${metadata.name} (${describeLabels(required)})` : [];
  });
  const nodes = view.all(nodeSource);
  const unknown = requiredKeys(state).filter(
    (key) => nodes.length > 0 && !nodes.some(({ metadata }) => picked(metadata.labels, [key])),
  );
  return [
    `Restarts no pod. Each pod of ${targetName(state)} is recorded once it is ready, with ${keyLists(state).join(", ") || "no label"}`,
    ...(places.length > 0 ? [`The next pods of these names must return: ${some(places)}`] : []),
    ...unknown.map((key) => `No node has the label ${key}, so it pins nothing`),
  ];
}

function unschedulable(pod: Pod, view: View): ReturnType<NonNullable<Inspector["unschedulable"]>> {
  const { namespace, annotations } = pod.metadata;
  const name = annotations?.[STATE_ANNOTATION.injected];
  const object = name ? view.get(stateSource, { namespace, name }) : undefined;
  const wait = object?.spec && strandedWait(object, pod, view);
  return wait ? [{ ...wait, since: pod.metadata.creationTimestamp, about: { resource: POD_STATES, object } }] : [];
}

function askers({ view }: Context): string[] {
  return BUILT_IN.flatMap((source) => {
    const found = view.all(source).filter((each) => asks(each) && typeof specAskedBy(each) !== "string");
    const names = some(found.map(({ metadata }) => keyOf(metadata)));
    const { kind, group } = source.resource;
    return names
      ? `${kind}.${group} ${names} asks for a PersistentPodState, so its new pods will return to where they ran`
      : [];
  });
}

export const podStateInspector: Inspector<PersistentPodState> = {
  resource: POD_STATES,
  viewer: viewerOf(podStateKind, stateSource, overview),
  effects,
  unschedulable,
  dormancy: { wakes: () => "sends the new pods of its workload to where they were last ready", others: askers },
};
