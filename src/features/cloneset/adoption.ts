/** Taking over what an earlier set of the same name left: after `kubectl delete --cascade=orphan`, or from a backup. */
import { CLONESETS, type CloneSet } from "#api/cloneset/schema";
import { controllerOf, isControlledBy, isTerminating, type KubeObject } from "#kube/objects";
import { CLAIMS } from "#kube/resource";
import { matches } from "#kube/selector";
import { type Action, type ActionType, act } from "#runtime/actions";
import { byNamespace, type Index, type View } from "#runtime/view";
import { adopting, adoptRevisions, claimPods, mayAdopt, type Ownership, orphansFor } from "#workload/owners/adoption";
import { podSource } from "#workload/pod/pod";
import { isRestored } from "#workload/revisions/allowance";
import { type History, hashOf } from "#workload/revisions/revisions";
import { claimSource, revisionSource } from "#workload/sources";
import { instanceIdOf, podNameFor, podWithId } from "./instances.ts";
import type { CloneSetPolicy } from "./policy.ts";

const ADOPT_CLAIM: ActionType = { what: "adopt claim", failed: "FailedChangeOwner" };

const orphanedClaims: Index<KubeObject> = (claim) =>
  instanceIdOf(claim) !== undefined && !controllerOf(claim) ? byNamespace(claim) : [];

function isRevisionOf(set: CloneSet, { metadata: { name } }: KubeObject): boolean {
  return name === `${set.metadata.name.slice(0, 223)}-${hashOf(name)}`;
}

/**
 * Only a set that has not reported yet adopts. One that has its pods would be over its size, and would delete some.
 * And what someone takes from a set, by removing the owner reference, must stay theirs.
 */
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

/** An adopted claim is deleted with the set, so one with no pod is adopted only if the set will reuse it. */
function adoptClaims(set: CloneSet, { reuseClaims }: CloneSetPolicy, ownership: Ownership, view: View): Action[] {
  const { namespace = "" } = set.metadata;
  const arriving = new Set(ownership.adoptions.map(({ subject }) => subject));
  const selector = { matchLabels: set.spec.selector.matchLabels };
  const orphans = view.find(claimSource, orphanedClaims, namespace).filter((claim) => {
    const { name, labels } = claim.metadata;
    const id = instanceIdOf(claim) ?? "";
    if (!name.endsWith(`-${podNameFor(set, id)}`) || !matches(selector, labels) || isTerminating(claim)) return false;
    if (arriving.has(podNameFor(set, id))) return true;
    const pod = podWithId(view, set, id);
    return pod ? isControlledBy(pod, set) : reuseClaims;
  });
  if (orphans.length === 0 || isTerminating(set) || !mayAdopt(view, CLONESETS, set)) return [];
  return orphans.map((claim) =>
    act(
      ADOPT_CLAIM,
      claim.metadata.name,
      "it is named after a pod of the set",
      adopting(CLONESETS, set, CLAIMS, claim),
    ),
  );
}

/** A CloneSet adopts only pods with the name and instance id that it would have given them. */
export function ownershipOf(set: CloneSet, policy: CloneSetPolicy, view: View): Ownership {
  if (isNew(set)) catchUp(set, view);
  // A backup's pods may arrive late, and in mid-release new pods beside them would exceed the step.
  const near = isNew(set) || isRestored(set) ? orphansFor(view, set) : [];
  const orphans = near.filter((pod) => pod.metadata.name === podNameFor(set, instanceIdOf(pod) ?? ""));
  const ownership = claimPods(view, CLONESETS, set, orphans);
  const claims = isNew(set) ? adoptClaims(set, policy, ownership, view) : [];
  return { ...ownership, adoptions: [...claims, ...ownership.adoptions] };
}

export function adoptOwnRevisions(set: CloneSet, { stored }: History, view: View): Action[] {
  return adoptRevisions(view, CLONESETS, set, { stored: stored.filter((revision) => isRevisionOf(set, revision)) });
}
