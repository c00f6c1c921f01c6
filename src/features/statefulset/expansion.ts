/** Whether claims agree with their templates, and growing those that do not. */
import { ANNOTATION } from "#api/keys";
import { isTrue } from "#kube/conditions";
import { jsonEqual } from "#kube/json";
import { type Claim, type ClaimTemplate, isSubdomain, isTerminating, type KubeObject } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { parseQuantity } from "#kube/quantity";
import { CLAIMS, resource } from "#kube/resource";
import { type Action, type ActionType, act, patch } from "#runtime/actions";
import { type Wait, waitReason } from "#runtime/plan";
import { readLive, type View } from "#runtime/view";
import type { OrdinalSlot, Snapshot } from "./snapshot.ts";

const EXPAND_CLAIM: ActionType = { what: "expand claim", done: "SuccessfulResize", failed: "FailedResize" };
const FAILED_UPDATE_PVC = waitReason(
  "FailedUpdatePVC",
  "undo the edit of the claim template, or do what the message says",
);

export interface StorageClass extends KubeObject {
  readonly allowVolumeExpansion?: boolean;
}

export const STORAGE_CLASSES = resource<StorageClass>("storage.k8s.io/v1", "StorageClass", "storageclasses", "Cluster");

type Spec = ClaimTemplate["spec"];

export interface TemplatedClaim {
  readonly template: ClaimTemplate;
  readonly claim: Claim;
}

function bytes(text: string | undefined): bigint {
  return parseQuantity(text ?? "0")?.nanos ?? 0n;
}

export function sizeOf(spec: Spec): bigint {
  return bytes(spec?.resources?.requests?.storage);
}

/** The field in which they differ, of those that cannot change in a claim. */
export function fixedDifference(a: Spec, b: Spec): "accessModes" | "storageClassName" | undefined {
  if (!jsonEqual(a?.accessModes ?? [], b?.accessModes ?? [])) return "accessModes";
  const classes = [a?.storageClassName, b?.storageClassName].filter((name) => typeof name === "string");
  return new Set(classes).size > 1 ? "storageClassName" : undefined;
}

/** Missing and terminating claims are left out of every check. */
export function heldClaims({ storage }: OrdinalSlot): TemplatedClaim[] {
  return storage.flatMap(({ template, claim }) => (claim && !isTerminating(claim) ? [{ template, claim }] : []));
}

export function matchesTemplate({ claim, template }: TemplatedClaim): boolean {
  return !fixedDifference(claim.spec, template.spec) && sizeOf(claim.spec) >= sizeOf(template.spec);
}

export function isSettled({ claim }: TemplatedClaim): boolean {
  return bytes(claim.status?.capacity?.storage) >= sizeOf(claim.spec);
}

/** The volume has grown, and its file system will when a pod next mounts it. */
export function awaitsMount({ claim }: TemplatedClaim): boolean {
  return isTrue(claim.status?.conditions, "FileSystemResizePending");
}

export function readClass(view: View, name: string): StorageClass | undefined {
  return isSubdomain(name) ? readLive(view, STORAGE_CLASSES, { name }) : undefined;
}

function obstacleTo({ claim, template }: TemplatedClaim, view: View): string | undefined {
  const field = fixedDifference(claim.spec, template.spec);
  if (field) return `its ${field} differs from the template's; delete the claim and its pod to go on`;
  const name = claim.spec?.storageClassName ?? "";
  return readClass(view, name)?.allowVolumeExpansion
    ? undefined
    : `storage class "${name}" does not allow volume expansion`;
}

/** Grows all of the claims, or says why one cannot. */
export function expand(
  { set, context }: Snapshot,
  small: readonly TemplatedClaim[],
): { actions: Action[]; impossible?: Wait } {
  for (const held of small) {
    const subject = held.claim.metadata.name;
    const why = obstacleTo(held, context.view);
    const message = `claim ${subject} cannot follow its template: ${why}`;
    if (why) return { actions: [], impossible: { reason: FAILED_UPDATE_PVC, subject, message, event: "Warning" } };
  }
  const metadata = { annotations: { [ANNOTATION.expandedBy]: set.metadata.name } };
  const actions = small.map(({ claim, template }) =>
    act(
      EXPAND_CLAIM,
      claim.metadata.name,
      `its template asks for ${template.spec?.resources?.requests?.storage}`,
      patch(CLAIMS, claim, {
        metadata,
        spec: { resources: mergeDiff(claim.spec?.resources, template.spec?.resources) },
      }),
    ),
  );
  return { actions };
}
