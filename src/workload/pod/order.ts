/** The order in which pods are given up, least useful first. Scale-in follows it, and updates a shorter form of it. */

import { ANNOTATION, LABEL } from "#api/keys";
import { DELETION_COST } from "#api/metadata/pod";
import { compareText } from "#kube/json";
import { type Pod, readySince } from "./pod.ts";

const PHASES = ["Pending", "Unknown", "Running"];

/** Sorts by lists of numbers, lowest first, working each list out once. Names break ties, so the order is total. */
function sortByRank(pods: readonly Pod[], rank: (pod: Pod) => readonly number[]): Pod[] {
  return pods
    .map((pod) => ({ pod, rank: rank(pod) }))
    .sort((a, b) => {
      const at = a.rank.findIndex((value, i) => value !== b.rank[i]);
      return at < 0 ? compareText(a.pod.metadata.name, b.pod.metadata.name) : (a.rank[at] ?? 0) - (b.rank[at] ?? 0);
    })
    .map(({ pod }) => pod);
}

function placement({ spec, status }: Pod): number[] {
  return [Number(!!spec.nodeName), PHASES.indexOf(status.phase)];
}

function seniority(pod: Pod): number[] {
  const restarts = Math.max(0, ...pod.status.containerStatuses.map(({ restartCount }) => restartCount));
  return [-(readySince(pod) ?? 0), -restarts, -Date.parse(pod.metadata.creationTimestamp)];
}

export function deletionCost({ metadata }: Pod): number {
  const text = metadata.annotations?.[ANNOTATION.deletionCost];
  return text === undefined || /^[+0]/.test(text) ? 0 : (DELETION_COST.parse(text) ?? 0);
}

export function inUpdateOrder(pods: readonly Pod[]): Pod[] {
  return sortByRank(pods, (pod) => [...placement(pod), Number(readySince(pod) !== undefined), ...seniority(pod)]);
}

export interface Topology {
  /** The template's spread constraints. With none, pods are spread over nodes. */
  readonly keys: readonly string[];
  domainOf(pod: Pod, key: string): string | undefined;
}

/** For each pod in this order: how many pods, itself included, are left in its zone or node when its turn comes. */
function crowding(
  lineUp: readonly Pod[],
  domainOf: (pod: Pod) => string | undefined,
): { left: Map<Pod, number>; domains: number } {
  const counts = new Map<string, number>();
  const left = new Map<Pod, number>();
  for (const pod of lineUp.toReversed()) {
    const domain = domainOf(pod);
    if (domain === undefined) continue;
    const count = (counts.get(domain) ?? 0) + 1;
    counts.set(domain, count);
    left.set(pod, count);
  }
  return { left, domains: counts.size };
}

export function inDeletionOrder(pods: readonly Pod[], isAvailable: (pod: Pod) => boolean, topology: Topology): Pod[] {
  const lineUp = (score: (pod: Pod) => number): Pod[] =>
    sortByRank(pods, (pod) => [
      ...placement(pod),
      Number(isAvailable(pod)),
      Number(readySince(pod) !== undefined),
      deletionCost(pod),
      -score(pod),
      ...seniority(pod),
    ]);
  const plain = lineUp(() => 0);
  const onNode = crowding(plain, (pod) => pod.spec.nodeName).left;
  const byNode = lineUp((pod) => (onNode.get(pod) ?? 1) - 1);
  if (topology.keys.length === 0) return byNode;
  const scores = topology.keys.map((key) =>
    crowding(key === LABEL.hostname ? plain : byNode, (pod) => topology.domainOf(pod, key)),
  );
  return lineUp((pod) =>
    scores.reduce((sum, { left, domains }) => sum + (left.get(pod) ?? 0) * Math.log(domains + 2), 0),
  );
}
