/** The user's ordering strategies for pods that wait for an update. Both keep the incoming order among equals. */
import type { PriorityStrategy, ScatterStrategy } from "#api/workload";
import { entry, type KubeObject } from "#kube/objects";
import { matches } from "#kube/selector";

export function byPriority<P extends KubeObject>(
  pods: readonly P[],
  strategy: PriorityStrategy | undefined,
): readonly P[] {
  const { weightPriority = [], orderPriority = [] } = strategy ?? {};
  if (weightPriority.length + orderPriority.length === 0) return pods;
  const ranked = pods.map((pod) => {
    const { labels } = pod.metadata;
    const weight = weightPriority.reduce(
      (sum, term) => sum + (matches(term.matchSelector, labels) ? term.weight : 0),
      0,
    );
    // A pod with none of the keys gets group -1, and so goes first.
    const group = orderPriority.findIndex(({ orderedKey }) => entry(labels, orderedKey) !== undefined);
    const number = Number(/\d*$/.exec(entry(labels, orderPriority[group]?.orderedKey ?? "") ?? "")?.[0]);
    return { pod, weight, group, number };
  });
  return ranked.sort((a, b) => b.weight - a.weight || a.group - b.group || b.number - a.number).map(({ pod }) => pod);
}

function runLengths(marked: number, others: number): [number, number] {
  const rounds = Math.min(marked, others);
  return [Math.round(marked / rounds), Math.round(others / rounds)];
}

function scatterTerm<P>(waiting: readonly P[], all: readonly P[], isMarked: (pod: P) => boolean): readonly P[] {
  const [marked, others] = [waiting.filter(isMarked), waiting.filter((pod) => !isMarked(pod))];
  if (marked.length < 2 || others.length < 2) return waiting;
  const last = marked.splice(-1);
  const allMarked = all.filter(isMarked).length;
  const allOthers = all.length - allMarked;
  // In mid-rollout, keep the spacing that the rollout began with.
  const scarcer = marked.length * allOthers < (allMarked - 1) * others.length;
  const [markedRun, otherRun] = scarcer
    ? runLengths(allMarked - 1, allOthers)
    : runLengths(marked.length, others.length);
  const rounds = scarcer
    ? Math.floor(Math.min(marked.length / markedRun, others.length / otherRun))
    : Math.min(marked.length, others.length);
  const lead = scarcer ? others.length - rounds * otherRun : 0;
  const runs = Array.from({ length: rounds }, (_, round) => [
    ...marked.slice(round * markedRun, (round + 1) * markedRun),
    ...others.slice(lead + round * otherRun, lead + (round + 1) * otherRun),
  ]);
  return [
    others.slice(0, lead),
    ...runs,
    marked.slice(rounds * markedRun),
    others.slice(lead + rounds * otherRun),
    last,
  ].flat(1) as P[];
}

/** `all` is every pod of the workload, waiting or not. */
export function scattered<P extends KubeObject>(
  waiting: readonly P[],
  all: readonly P[],
  terms: ScatterStrategy = [],
): readonly P[] {
  return terms
    .map(
      ({ key, value }) =>
        (pod: P): boolean =>
          pod.metadata.labels?.[key] === value,
    )
    .map((isMarked) => ({ isMarked, count: waiting.filter(isMarked).length }))
    .sort((a, b) => b.count - a.count)
    .reduce((order, { isMarked }) => scatterTerm(order, all, isMarked), waiting);
}
