/** Pods and claims that are named as the set's own would be, and have no controller. */
import { CLONESETS, type CloneSet } from "#api/cloneset/schema";
import { LABEL } from "#api/keys";
import { byAge, controllerOf, isTerminating, type KubeObject } from "#kube/objects";
import { CLAIMS, PODS, type Resource } from "#kube/resource";
import { matches } from "#kube/selector";
import { type Action, type ActionType, act, patch } from "#runtime/actions";
import { type Wait, waitReason } from "#runtime/plan";
import { byNamespace, type Index, type View } from "#runtime/view";
import { mayAdopt, orphansFor } from "#workload/owners/adoption";
import { isActive, type Pod } from "#workload/pod/pod";
import { claimSource } from "#workload/sources";
import { instanceIdOf, podNameFor } from "./instances.ts";

const EXCLUDE: ActionType = { what: "exclude from adoption" };
const NOT_ADOPTED = waitReason(
  "NotAdopted",
  "change a label of the pod that the set selects, or delete the pod if you need neither it nor its data",
);

export interface Orphans {
  readonly pods: readonly Pod[];
  readonly claims: readonly KubeObject[];
}

const orphanedClaims: Index<KubeObject> = (claim) =>
  instanceIdOf(claim) !== undefined && !controllerOf(claim) ? byNamespace(claim) : [];

export function orphansOf(set: CloneSet, view: View): Orphans {
  const selector = { matchLabels: set.spec.selector.matchLabels };
  const podName = (object: KubeObject): string => podNameFor(set, instanceIdOf(object) ?? "");
  const near = view.find(claimSource, orphanedClaims, set.metadata.namespace ?? "");
  return {
    pods: orphansFor(view, set).filter((pod) => pod.metadata.name === podName(pod) && !isTerminating(pod)),
    claims: near.filter((claim) => {
      const { name, labels } = claim.metadata;
      return name.endsWith(`-${podName(claim)}`) && matches(selector, labels) && !isTerminating(claim);
    }),
  };
}

export function adoptable({ pods, claims }: Orphans): Orphans {
  const isFree = ({ metadata }: KubeObject): boolean => metadata.labels?.[LABEL.neverAdopt] === undefined;
  return { pods: pods.filter(isFree), claims: claims.filter(isFree) };
}

/** Once the set is gone, nothing else would tell these from its own, and its successor would delete their claims. */
export function excludeFromAdoption(set: CloneSet, orphans: Orphans, view: View): Action[] {
  const { pods, claims } = adoptable(orphans);
  // Ask the server: our cache may show the pods of a set that is being deleted as orphans before it shows the deletion.
  if (pods.length + claims.length === 0 || !mayAdopt(view, CLONESETS, set)) return [];
  const exclude = (resource: Resource, orphan: KubeObject): Action => {
    const write = patch(resource, orphan, { metadata: { labels: { [LABEL.neverAdopt]: "true" } } });
    return act(EXCLUDE, orphan.metadata.name, "it has no owner, and the set goes on without it", write);
  };
  return [...claims.map((claim) => exclude(CLAIMS, claim)), ...pods.map((pod) => exclude(PODS, pod))];
}

/** Pods that the set leaves alone still take its traffic, so it names them. */
export function unadoptedWaits({ pods }: Orphans): Wait[] {
  const [first, ...others] = pods.filter(isActive).toSorted(byAge);
  if (!first) return [];
  const named = `pod ${first.metadata.name}${others.length > 0 ? ` and ${others.length} more` : ""}`;
  const message = `the set does not adopt ${named}: only a new set adopts pods with no owner, and only up to its size`;
  return [{ reason: NOT_ADOPTED, message, event: "Warning", passive: true }];
}
