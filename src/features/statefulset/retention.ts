/** Claims are never deleted here. The retention policy only sets their owners, and the garbage collector does the rest. */
import { ordinalIn } from "#api/statefulset/ordinals";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { type Claim, isTerminating, type KubeObject, type OwnerReference } from "#kube/objects";
import { apiVersionOf, CLAIMS, PODS, type Resource, splitApiVersion } from "#kube/resource";
import { type Action, type ActionType, act, type Patch, patch } from "#runtime/actions";
import { byOwnerUid } from "#runtime/view";
import type { PodAction } from "#workload/budget/spend";
import { DELETE_POD, retirePod } from "#workload/lifecycle/pod-actions";
import type { Pod } from "#workload/pod/pod";
import { claimSource } from "#workload/sources";
import type { OrdinalSlot, Snapshot, StatefulPod } from "./snapshot.ts";

const RELEASE_CLAIM: ActionType = { what: "release claim" };
export const SET_OWNERS: ActionType = { what: "set the owners of the claims of pod", failed: "FailedUpdate" };

function referenceTo(resource: Resource, { metadata: { name, uid } }: KubeObject): OwnerReference {
  return { apiVersion: apiVersionOf(resource), kind: resource.kind, name, uid };
}

function refersTo(owner: OwnerReference, { kind, group }: Resource, name: string): boolean {
  return owner.kind === kind && owner.name === name && splitApiVersion(owner.apiVersion).group === group;
}

function deletes({ set, context }: Snapshot, when: "whenDeleted" | "whenScaled"): boolean {
  return context.gates.StatefulSetAutoDeletePVC && set.spec.persistentVolumeClaimRetentionPolicy?.[when] === "Delete";
}

/** The owners that an ordinal's claims should have. */
export function ownersFor(snapshot: Snapshot, { rank, pod }: OrdinalSlot & { readonly pod?: Pod }): OwnerReference[] {
  if (pod && rank === undefined && deletes(snapshot, "whenScaled")) return [referenceTo(PODS, pod)];
  return deletes(snapshot, "whenDeleted") ? [referenceTo(ADVANCED_STATEFUL_SETS, snapshot.set)] : [];
}

/** Replaces the references that are `ours`, and keeps all others. */
function reown(claim: Claim, ours: (owner: OwnerReference) => boolean, wanted: readonly OwnerReference[]): Patch[] {
  const present = claim.metadata.ownerReferences ?? [];
  const uids = (owners: readonly OwnerReference[]): string => owners.map(({ uid }) => uid).join();
  if (isTerminating(claim) || uids(present.filter(ours)) === uids(wanted)) return [];
  return [
    patch(CLAIMS, claim, { metadata: { ownerReferences: [...present.filter((owner) => !ours(owner)), ...wanted] } }),
  ];
}

/** The writes that give an ordinal's existing claims the owners that the policy asks for. */
export function ownerWrites(snapshot: Snapshot, place: OrdinalSlot & { readonly pod?: Pod }): Patch[] {
  const { set, context } = snapshot;
  if (!context.gates.StatefulSetAutoDeletePVC) return [];
  const isPod = (owner: OwnerReference): boolean => refersTo(owner, PODS, place.name);
  const ours = (owner: OwnerReference): boolean =>
    isPod(owner) || refersTo(owner, ADVANCED_STATEFUL_SETS, set.metadata.name);
  const owners = ownersFor(snapshot, place);
  // A claim whose template has been removed is still mounted, and must not go with a pod that is wanted again.
  const formerNames = place.pod?.spec.claims.filter(
    (name) => name.endsWith(`-${place.name}`) && !place.storage.some((each) => each.name === name),
  );
  const former = owners.some(isPod)
    ? []
    : (formerNames ?? []).map((name) => context.view.get(claimSource, { namespace: set.metadata.namespace, name }));
  return [
    ...place.storage.flatMap(({ claim }) => (claim ? reown(claim, ours, owners) : [])),
    ...former.flatMap((claim) => (claim ? reown(claim, (owner) => isPod(owner) && !owner.controller, []) : [])),
  ];
}

/** For an ordinal with no pod: a claim that is being deleted, or that the garbage collector is about to delete. */
export function doomedClaim(snapshot: Snapshot, place: OrdinalSlot): string | undefined {
  const { name, uid } = snapshot.set.metadata;
  const isGone = (owner: OwnerReference): boolean =>
    (deletes(snapshot, "whenScaled") && refersTo(owner, PODS, place.name)) ||
    (refersTo(owner, ADVANCED_STATEFUL_SETS, name) && owner.uid !== uid);
  return place.storage.find(
    ({ claim }) => claim && (isTerminating(claim) || claim.metadata.ownerReferences?.some(isGone)),
  )?.name;
}

/** Every deletion goes through here, so a pod's claims have the right owners before it goes. */
export function retireMember(snapshot: Snapshot, member: StatefulPod, reason: string): PodAction[] {
  if (isTerminating(member.pod)) return [];
  const retirement = { reason, lifecycle: snapshot.set.spec.lifecycle, down: !member.available };
  return retirePod(member.pod, retirement, snapshot.context.now).map((action) =>
    action.type === DELETE_POD ? { ...action, writes: [...ownerWrites(snapshot, member), ...action.writes] } : action,
  );
}

/** Claims that outlived their pod under `whenDeleted: Delete` must not go with the set once it says `Retain`. */
function spareLeftClaims(snapshot: Snapshot): Action[] {
  const { set, members, context } = snapshot;
  const { name: setName, namespace, uid } = set.metadata;
  if (!context.gates.StatefulSetAutoDeletePVC || deletes(snapshot, "whenDeleted")) return [];
  const inUse = new Set(members.flatMap(({ storage }) => storage.map(({ name }) => name)));
  return context.view.find(claimSource, byOwnerUid, uid).flatMap((claim) => {
    const { name } = claim.metadata;
    const left = ordinalIn(setName, name.slice(name.lastIndexOf(`-${setName}-`) + 1)) !== undefined && !inUse.has(name);
    const writes = left && claim.metadata.namespace === namespace ? reown(claim, (owner) => owner.uid === uid, []) : [];
    return writes.length > 0 ? [act(RELEASE_CLAIM, name, "whenDeleted is Retain", ...writes)] : [];
  });
}

/** `deleted` names the pods that this pass deletes. Their deletion sets their claims' owners itself. */
export function planRetention(snapshot: Snapshot, deleted: ReadonlySet<string>): Action[] {
  const ofMembers = snapshot.members.flatMap((member) => {
    const writes = deleted.has(member.name) ? [] : ownerWrites(snapshot, member);
    return writes.length > 0 ? [act(SET_OWNERS, member.name, "they differ from the retention policy", ...writes)] : [];
  });
  return [...ofMembers, ...spareLeftClaims(snapshot)];
}
