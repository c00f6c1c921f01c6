/** Taking over what an earlier set of the same name left: after `kubectl delete --cascade=orphan`, or from a backup. */
import { CLONESETS, type CloneSet } from "#api/cloneset/schema";
import { byAge, controllerOf, isControlledBy, isTerminating, type KubeObject } from "#kube/objects";
import { CLAIMS } from "#kube/resource";
import { matches } from "#kube/selector";
import { type Action, type ActionType, act } from "#runtime/actions";
import { type Wait, waitReason } from "#runtime/plan";
import { byNamespace, byOwnerUid, type Index, type Source, type View } from "#runtime/view";
import { adopting, adoptRevisions, claimPods, mayAdopt, type Ownership, orphansFor } from "#workload/owners/adoption";
import { isActive, type Pod, podSource } from "#workload/pod/pod";
import { isRestored } from "#workload/revisions/allowance";
import { type History, hashOf } from "#workload/revisions/revisions";
import { claimSource, revisionSource } from "#workload/sources";
import { instanceIdOf, podNameFor, podWithId } from "./instances.ts";
import type { CloneSetPolicy } from "./policy.ts";

const ADOPT_CLAIM: ActionType = { what: "adopt claim", failed: "FailedChangeOwner" };

const NOT_ADOPTED = waitReason(
  "NotAdopted",
  "delete each such pod, or to keep it, change one of the labels that the set selects",
);

interface Orphans {
  readonly pods: readonly Pod[];
  readonly claims: readonly KubeObject[];
}

const idOf = (object: KubeObject): string => instanceIdOf(object) ?? "";

const orphanedClaims: Index<KubeObject> = (claim) =>
  instanceIdOf(claim) !== undefined && !controllerOf(claim) ? byNamespace(claim) : [];

function isRevisionOf(set: CloneSet, { metadata: { name } }: KubeObject): boolean {
  return name === `${set.metadata.name.slice(0, 223)}-${hashOf(name)}`;
}

/** Only a set that has not reported yet adopts: what someone takes from a set, by removing its owner, must stay theirs. */
function isNew({ status }: CloneSet): boolean {
  return !status?.observedGeneration;
}

/** If a new set had a predecessor, a late watch could still show its pods as owned, and we would create a second lot. */
function catchUp(set: CloneSet, view: View): void {
  const { namespace = "" } = set.metadata;
  const near = view.find(revisionSource, byNamespace, namespace);
  if (near.some((revision) => isRevisionOf(set, revision) && !isControlledBy(revision, set)))
    for (const source of [podSource, claimSource]) view.relist(source, namespace);
}

/** The claims that nobody controls and that are named after a pod of the set. */
function orphanedClaimsOf(set: CloneSet, view: View): KubeObject[] {
  const selector = { matchLabels: set.spec.selector.matchLabels };
  return view.find(claimSource, orphanedClaims, set.metadata.namespace ?? "").filter((claim) => {
    const { name, labels } = claim.metadata;
    return name.endsWith(`-${podNameFor(set, idOf(claim))}`) && matches(selector, labels) && !isTerminating(claim);
  });
}

/**
 * The instance ids that the set has or has room for. With more it would scale in, and delete claims that were not its
 * to delete. The newest go first, since a pod that was taken or left behind is older than its replacement.
 */
function instancesWithin(set: CloneSet, policy: CloneSetPolicy, orphans: Orphans, view: View): Set<string> {
  const newestFirst = (objects: readonly KubeObject[]): KubeObject[] => objects.toSorted(byAge).reverse();
  const owned = <T extends KubeObject>(source: Source<T>): T[] =>
    view.find(source, byOwnerUid, set.metadata.uid).filter((each) => isControlledBy(each, set));
  const ids = new Set(owned(podSource).filter(isActive).map(idOf));
  // A claim with no running pod is of use only if the next pod takes it.
  const reusable = (claim: KubeObject): boolean => {
    const pod = podWithId(view, set, idOf(claim));
    return !pod || isControlledBy(pod, set) || orphans.pods.includes(pod);
  };
  const candidates = [
    ...newestFirst(orphans.pods.filter(isActive)),
    ...(policy.reuseClaims ? [...owned(claimSource), ...newestFirst(orphans.claims)].filter(reusable) : []),
  ];
  for (const candidate of candidates) if (ids.size < policy.replicas) ids.add(idOf(candidate));
  return ids;
}

function adoptClaims(set: CloneSet, claims: readonly KubeObject[], view: View): Action[] {
  if (claims.length === 0 || isTerminating(set) || !mayAdopt(view, CLONESETS, set)) return [];
  const reason = "it is named after a pod of the set";
  return claims.map((claim) => act(ADOPT_CLAIM, claim.metadata.name, reason, adopting(CLONESETS, set, CLAIMS, claim)));
}

/** A CloneSet adopts only pods with the name and instance id that it would have given them. */
function orphanedPodsOf(set: CloneSet, view: View): Pod[] {
  return orphansFor(view, set).filter((pod) => pod.metadata.name === podNameFor(set, idOf(pod)) && !isTerminating(pod));
}

export function ownershipOf(set: CloneSet, policy: CloneSetPolicy, view: View): Ownership {
  if (!isNew(set) && !isRestored(set)) return claimPods(view, CLONESETS, set);
  if (isNew(set)) catchUp(set, view);
  const orphans = { pods: orphanedPodsOf(set, view), claims: isNew(set) ? orphanedClaimsOf(set, view) : [] };
  const ids = instancesWithin(set, policy, orphans, view);
  const fits = (object: KubeObject): boolean => ids.has(idOf(object));
  // A backup's pods may arrive late, and in mid-release new pods beside them would exceed the step.
  const takesAll = isRestored(set) && !set.spec.volumeClaimTemplates?.length;
  const ownership = claimPods(view, CLONESETS, set, takesAll ? orphans.pods : orphans.pods.filter(fits));
  return { ...ownership, adoptions: [...adoptClaims(set, orphans.claims.filter(fits), view), ...ownership.adoptions] };
}

/** Pods that the set leaves alone still take its traffic, so it names them. */
export function unadoptedWaits(set: CloneSet, view: View): Wait[] {
  const [first, ...others] = orphanedPodsOf(set, view).filter(isActive).toSorted(byAge);
  if (!first) return [];
  const pods = `pod ${first.metadata.name}${others.length > 0 ? ` and ${others.length} more` : ""}`;
  const message = `the set does not adopt ${pods}: only a new set adopts pods with no owner, and only up to its replicas`;
  return [{ reason: NOT_ADOPTED, message, event: "Warning", passive: true }];
}

export function adoptOwnRevisions(set: CloneSet, { stored }: History, view: View): Action[] {
  return adoptRevisions(view, CLONESETS, set, { stored: stored.filter((revision) => isRevisionOf(set, revision)) });
}
