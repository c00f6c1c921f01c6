/** Provisions, expands and deletes volumes that hold no data. The real controller manager binds them. */
import type { Claim, Volume } from "#kube/objects";
import { sameQuantity } from "#kube/quantity";
import { CLAIMS, VOLUMES } from "#kube/resource";
import { type ActionType, act, create, patch, remove, type Write } from "#runtime/actions";
import { type Controller, forObject, on } from "#runtime/feature";
import type { Plan, PlanContext } from "#runtime/plan";
import { source } from "#runtime/view";
import { PROVISIONER } from "./manifests.ts";

const PROVISIONED_BY = "pv.kubernetes.io/provisioned-by";
const PROVISION: ActionType = { what: "provision volume" };
const EXPAND: ActionType = { what: "expand volume" };
const RECLAIM: ActionType = { what: "delete volume" };
const claims = source(CLAIMS);
const volumes = source(VOLUMES);

function doing(type: ActionType, subject: string, writes: readonly Write[]): Plan {
  return { actions: [act(type, subject, "its claim changed", ...writes)] };
}

function planClaim(claim: Claim, { view }: PlanContext): Plan {
  const { metadata, spec, status } = claim;
  if (
    metadata.annotations?.["volume.beta.kubernetes.io/storage-provisioner"] !== PROVISIONER ||
    metadata.deletionTimestamp
  )
    return {};
  const name = `pvc-${metadata.uid}`;
  const capacity = { storage: spec?.resources?.requests?.storage };
  const volume = view.get(volumes, { name });
  if (volume) {
    if (status?.phase !== "Bound" || sameQuantity(status.capacity?.storage, capacity.storage)) return {};
    const report = patch(CLAIMS, claim, { status: { capacity } }, { subresource: "status" });
    return doing(EXPAND, name, [patch(VOLUMES, volume, { spec: { capacity } }), report]);
  }
  const object = {
    metadata: { name, annotations: { [PROVISIONED_BY]: PROVISIONER } },
    spec: {
      capacity,
      accessModes: spec?.accessModes,
      volumeMode: spec?.volumeMode,
      storageClassName: spec?.storageClassName,
      persistentVolumeReclaimPolicy: "Delete",
      claimRef: {
        apiVersion: "v1",
        kind: CLAIMS.kind,
        namespace: metadata.namespace,
        name: metadata.name,
        uid: metadata.uid,
      },
      // A source that no controller tries to attach, and that the controller manager leaves to us to delete.
      nfs: { server: "simulated.invalid", path: `/${name}` },
    },
  };
  return spec?.volumeName ? {} : doing(PROVISION, name, [create(VOLUMES, object)]);
}

function planVolume(volume: Volume): Plan {
  const { metadata, spec, status } = volume;
  const ours = metadata.annotations?.[PROVISIONED_BY] === PROVISIONER && !metadata.deletionTimestamp;
  const reclaim = ours && status?.phase === "Released" && spec?.persistentVolumeReclaimPolicy === "Delete";
  return reclaim ? doing(RECLAIM, metadata.name, [remove(VOLUMES, volume)]) : {};
}

export const volumeControllers: readonly Controller[] = [
  { name: "simulated-provisioner", for: on(claims), plan: forObject(claims, planClaim) },
  { name: "simulated-reclaimer", for: on(volumes), plan: forObject(volumes, planVolume) },
];
